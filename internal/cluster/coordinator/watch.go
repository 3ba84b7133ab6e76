package coordinator

import (
	"context"
	"maps"
	"slices"
	"time"

	"handoff/internal/cluster/queue"
	"handoff/internal/storage/ledger"
)

// recoveryTime is how long a worker may take, beyond the grace, to find that the store is back and to say so.
const recoveryTime = 2 * time.Second

// watch compares the attempts in flight with what Redis holds. It finds lost tasks, dead or stuck
// workers and missed events, and asks the store only about those.
func (c *coordinator) watch(ctx context.Context, t *tracker) error {
	nodes := slices.Sorted(maps.Keys(t.inFlight))
	probes := make([]queue.Probe, len(nodes))
	for at, i := range nodes {
		probes[at].AttemptID = t.attemptID(i)
		if t.nodes[i].state == queued {
			probes[at].Pools = t.fleet.pools[classOf(t.nodes[i].Job)]
		}
	}
	if err := c.Queue.Probe(ctx, probes); err != nil {
		return err
	}
	var unclear []int
	for at, i := range nodes {
		switch sound, err := c.watchOne(ctx, t, i, probes[at]); {
		case err != nil:
			return err
		case !sound:
			unclear = append(unclear, i)
		}
	}
	return c.examine(ctx, t, unclear)
}

// watchOne reports whether an attempt is on its way, so that the store need not be asked.
func (c *coordinator) watchOne(ctx context.Context, t *tracker, i int, probe queue.Probe) (sound bool, err error) {
	switch f := t.inFlight[i]; {
	case !f.unseen.IsZero(): // it has ended
	case probe.Claimed:
		f.suspected = time.Time{}
		t.setState(i, running)
		return c.watchClaimed(ctx, t, i)
	case probe.Pending || probe.Missing:
		f.suspected = time.Time{}
		return !probe.Missing, nil
	case f.suspected.IsZero():
		f.suspected = time.Now()
	case time.Since(f.suspected) > c.grace:
		return false, c.declareLost(ctx, t, i)
	}
	return false, nil
}

// watchClaimed takes an attempt back from a worker that cannot use the store. It first makes sure
// that it can itself: in an outage for everybody, jobs lose least by staying where they are.
func (c *coordinator) watchClaimed(ctx context.Context, t *tracker, i int) (sound bool, err error) {
	f, job := t.inFlight[i], t.fleet.running[t.attemptID(i)]
	switch {
	case job.Stuck == "":
		f.stuck = time.Time{}
	case f.stuck.IsZero():
		err = c.Ledger.CheckWrites(ctx)
		f.stuck = time.Now()
	case time.Since(f.stuck) > c.grace+recoveryTime:
		if err := c.Queue.Seize(ctx, job.AttemptID); err != nil {
			return false, err
		}
		end := ledger.TakenBack(job.Worker, job.Stuck, t.generations(i))
		c.Log.Warn("took a job back; it will run again", "job", t.nodes[i].Label, "attempt", job.Attempt, "why", end.Error)
		return false, c.close(ctx, t, job.AttemptID, end)
	}
	return true, err
}

// declareLost closes an attempt whose worker has vanished, before or after recording it.
func (c *coordinator) declareLost(ctx context.Context, t *tracker, i int) error {
	id := t.attemptID(i)
	if revoked, err := c.Queue.Revoke(ctx, id); !revoked {
		return err
	}
	saved, err := c.Ledger.SavedStep(ctx, id.Key)
	if err != nil {
		return err
	}
	c.Log.Warn("lost touch with the worker of a job; it will run again", "job", t.nodes[i].Label, "attempt", id.Attempt, "from_step", saved)
	return c.close(ctx, t, id, ledger.End{Outcome: ledger.Lost, Saved: saved})
}

// close ends an attempt in its worker's place. One that was never recorded is voided, because its
// task's ID stays taken in the queue for a minute or two.
func (c *coordinator) close(ctx context.Context, t *tracker, id queue.AttemptID, end ledger.End) error {
	void := ledger.Attempt{Key: id.Key, Number: id.Attempt, Sweep: t.control.ID, Round: t.control.Round}
	if _, err := c.Ledger.Begin(ctx, void); err != nil {
		return err
	}
	return c.Ledger.Finish(ctx, id.Key, id.Attempt, end)
}
