package coordinator

import (
	"context"
	"slices"
	"time"

	"handoff/internal/cluster/queue"
	"handoff/internal/jobs/job"
	"handoff/internal/storage/ledger"
)

// leastWindow keeps a lone worker fed while the coordinator hears of its last job.
const leastWindow = 2

// dispatch offers ready jobs to workers. A sweep never has more tasks waiting for a class of
// device than there are slots of it, so another sweep's first task waits one turn at the most.
func (c *coordinator) dispatch(ctx context.Context, t *tracker) error {
	for {
		offered := map[job.Device]int{}
		for i := range t.inFlight {
			if t.nodes[i].state == queued {
				offered[t.nodes[i].Job.Device]++
			}
		}
		var batch []int
		for {
			i, ok := t.nextReady(offered)
			if !ok {
				break
			}
			t.setState(i, queued)
			offered[t.nodes[i].Job.Device]++
			batch = append(batch, i)
		}
		if len(batch) == 0 {
			return nil
		}
		if err := c.examine(ctx, t, batch); err != nil {
			return err
		}
	}
}

func (t *tracker) nextReady(offered map[job.Device]int) (first int, found bool) {
	for class := range t.ready {
		if len(t.fleet.pools[class]) == 0 || offered[class.device] >= max(t.fleet.slots[class.device], leastWindow) {
			continue
		}
		if i, ok := t.firstReady(class); ok && (!found || i < first) {
			first, found = i, true
		}
	}
	return first, found
}

// hear acts on what workers have announced.
func (c *coordinator) hear(ctx context.Context, t *tracker, news []queue.Event) error {
	var ended []int
	for _, event := range news {
		switch i, ours := t.index[event.Key]; {
		case !ours:
		case event.Kind == queue.Started:
			t.started(event.AttemptID)
		case event.Kind == queue.Ended:
			ended = append(ended, i)
		}
	}
	slices.Sort(ended)
	ended = slices.Compact(ended)
	keys := make([]string, len(ended))
	for at, i := range ended {
		keys[at] = t.nodes[i].Key
	}
	standings, err := c.Ledger.Survey(ctx, keys)
	if err != nil {
		return err
	}
	for at, i := range ended {
		if err := t.learn(ctx, i, standings[at]); err != nil {
			return err
		}
	}
	return c.examine(ctx, t, slices.DeleteFunc(ended, func(i int) bool { return t.inFlight[i] == nil }))
}

// examine reads what the store says of some nodes in flight, and takes the next step for each.
func (c *coordinator) examine(ctx context.Context, t *tracker, nodes []int) error {
	histories := make([][]ledger.Attempt, len(nodes))
	standings := make([]ledger.Standing, len(nodes))
	err := ledger.Each(ctx, nodes, func(ctx context.Context, at, i int) (err error) {
		// In this order an attempt that is seen to have succeeded always has its result.
		if histories[at], err = c.Ledger.Attempts(ctx, t.nodes[i].Key); err == nil {
			standings[at], err = c.Ledger.Standing(ctx, t.nodes[i].Key)
		}
		return err
	})
	for at := 0; at < len(nodes) && err == nil; at++ {
		if standings[at].Done {
			err = t.learn(ctx, nodes[at], standings[at])
		} else if !t.awaitsResult(nodes[at], histories[at], standings[at]) {
			err = c.proceed(ctx, t, nodes[at], histories[at])
		}
	}
	return err
}

// awaitsResult reports whether the attempt that was running has just succeeded, and its result
// may only be out of this machine's sight. One that was withdrawn would have left its name.
func (t *tracker) awaitsResult(i int, history []ledger.Attempt, standing ledger.Standing) bool {
	n, f := &t.nodes[i], t.inFlight[i]
	succeeded := func(a ledger.Attempt) bool {
		return a.Number == n.attempt && a.End != nil && a.End.Outcome == ledger.Done
	}
	if f == nil || standing.Generation > 0 || !slices.ContainsFunc(history, succeeded) {
		return false
	}
	if f.unseen.IsZero() {
		f.unseen = time.Now()
	}
	return time.Since(f.unseen) < ledger.Lag()
}

// proceed takes the next step for a job that has no result.
func (c *coordinator) proceed(ctx context.Context, t *tracker, i int, history []ledger.Attempt) error {
	last := ledger.Attempt{End: &ledger.End{}}
	if len(history) > 0 {
		last = history[len(history)-1]
	}
	if last.End == nil {
		t.fly(i, running, last.Number)
		return nil
	}
	for _, key := range last.End.Inputs {
		if input, ok := t.index[key]; ok {
			if err := t.lookUp(ctx, input); err != nil {
				return err
			}
		}
	}
	n := &t.nodes[i]
	if n.twin != "" && n.missing == 0 && len(history) == 0 {
		if adopted, err := c.Ledger.Adopt(ctx, n.Node, n.twin); err != nil {
			return err
		} else if adopted {
			return t.learn(ctx, i, ledger.Standing{Done: true})
		}
	}
	verdict := judge(history, t.control)
	pools := t.fleet.pools[classOf(n.Job)]
	switch {
	case verdict.reason != "":
		return c.giveUp(ctx, t, i, verdict)
	case n.missing > 0 || len(pools) == 0:
		n.attempt = last.Number + 1
		t.settle(i)
		return nil
	case n.state != queued || n.attempt != last.Number+1:
		t.fly(i, queued, last.Number+1)
		t.inFlight[i].notBefore = time.Now().Add(verdict.pause)
	}
	if time.Now().Before(t.inFlight[i].notBefore) {
		return nil
	}
	task := queue.Task{
		AttemptID: t.attemptID(i), Sweep: t.control.ID, Round: t.control.Round, Label: n.Label, Job: n.Job, Generations: t.generations(i),
	}
	return c.Queue.Enqueue(ctx, task, pools)
}

func (c *coordinator) giveUp(ctx context.Context, t *tracker, i int, v verdict) error {
	n := &t.nodes[i]
	log, err := c.Ledger.Log(ctx, n.Key, v.blamed)
	if err != nil {
		return err
	}
	failure := ledger.Failure{Key: n.Key, Label: n.Label, Error: v.reason, Attempts: v.attempts, Log: lastLines(string(log))}
	if err := c.Ledger.RecordFailure(ctx, t.control, failure); err != nil {
		return err
	}
	t.fail(i, failure)
	c.story.Error("job failed", "sweep", t.control.ID, "job", n.Label, "error", v.reason)
	return nil
}
