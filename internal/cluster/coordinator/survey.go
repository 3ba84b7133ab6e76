package coordinator

import (
	"context"
	"errors"
	"io/fs"
	"slices"
	"time"

	"handoff/internal/storage"
	"handoff/internal/storage/ledger"
)

// survey reads the standing of every node from the store.
func (t *tracker) survey(ctx context.Context) error {
	keys := make([]string, len(t.nodes))
	for i, n := range t.nodes {
		keys[i] = n.Key
	}
	standings, err := t.ledger.Survey(ctx, keys)
	if err != nil {
		return err
	}
	var doubtful []int
	for step := range t.nodes {
		i := (t.jobs + step) % len(t.nodes) // uploads first, so that each node follows its inputs
		doubtful = append(doubtful, t.note(i, standings[i])...)
		if t.nodes[i].state == waiting {
			t.settle(i)
		}
	}
	return t.checkFresh(ctx, doubtful)
}

// note takes in a node's standing. It returns the finished nodes that may be stale because of it.
func (t *tracker) note(i int, standing ledger.Standing) (doubtful []int) {
	n := &t.nodes[i]
	wasDone := n.state == done
	if standing.Done == wasDone && (!wasDone || standing.Generation == n.generation) {
		return nil
	}
	if !standing.Done {
		n.cached = false
		t.settle(i)
		t.tellChildren(i, +1)
		return nil
	}
	if n.state == running {
		t.timings[t.workload(i)] = t.timings[t.workload(i)].with(time.Since(t.inFlight[i].started).Seconds())
	}
	t.setState(i, done)
	n.generation = standing.Generation
	if !wasDone {
		t.tellChildren(i, -1)
	}
	if n.rechecked {
		doubtful = append(doubtful, i)
	}
	for _, c := range n.children {
		child := &t.nodes[c]
		child.rechecked = child.rechecked || n.generation > 0
		if child.state == done {
			doubtful = append(doubtful, c)
		}
	}
	return doubtful
}

func (t *tracker) tellChildren(i, change int) {
	for _, c := range t.nodes[i].children {
		t.nodes[c].missing += change
		if state := t.nodes[c].state; state == waiting || state == ready {
			t.settle(c)
		}
	}
}

// learn is note, and a check of the results that it casts doubt on.
func (t *tracker) learn(ctx context.Context, i int, standing ledger.Standing) error {
	return t.checkFresh(ctx, t.note(i, standing))
}

func (t *tracker) lookUp(ctx context.Context, i int) error {
	standing, err := t.ledger.Standing(ctx, t.nodes[i].Key)
	if err != nil {
		return err
	}
	return t.learn(ctx, i, standing)
}

// checkFresh withdraws the results that were computed from other content than their inputs now
// have. Their own descendants are checked in turn once they have been recomputed.
func (t *tracker) checkFresh(ctx context.Context, doubtful []int) error {
	if !t.withdraw {
		return nil
	}
	for _, i := range slices.Compact(slices.Sorted(slices.Values(doubtful))) {
		if t.nodes[i].missing > 0 {
			continue // it is doubted again when its last input is back
		}
		fresh, err := t.ledger.WithdrawIfStale(ctx, t.nodes[i].Key)
		if err != nil && !errors.Is(err, fs.ErrNotExist) && !errors.Is(err, storage.ErrDamaged) {
			return err
		}
		if !fresh {
			t.note(i, ledger.Standing{})
		}
	}
	return nil
}
