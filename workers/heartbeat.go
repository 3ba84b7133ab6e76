package workers

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"time"

	"handoff/internal/cluster/queue"
	"handoff/internal/storage/ledger"
)

// beatsPerClaim is how many heartbeats in a row may fail before a claim lapses.
const beatsPerClaim = 6

// stats returns the worker's slots, running jobs and counters at this moment.
func (w *Worker) stats() queue.Worker {
	fault, problem := w.health.assess()
	w.mu.Lock()
	defer w.mu.Unlock()
	stats := w.info
	stats.Problem = problem
	stats.Counters.Outcomes, stats.Counters.Errors = maps.Clone(stats.Counters.Outcomes), maps.Clone(stats.Counters.Errors)
	stats.Running = []queue.RunningJob{}
	for a := range w.attempts {
		running := a.meter.running()
		running.Stuck = cmp.Or(fault, running.Stuck)
		a.stuck = cmp.Or(running.Stuck, a.stuck)
		stats.Running = append(stats.Running, running)
	}
	slices.SortFunc(stats.Running, func(a, b queue.RunningJob) int {
		return cmp.Or(a.Started.Compare(b.Started), cmp.Compare(a.Key, b.Key))
	})
	return stats
}

func (w *Worker) beatEvery() time.Duration { return min(w.config.ClaimLife/beatsPerClaim, time.Second) }

// heartbeat keeps the worker listed until ctx ends. Once it drains, it is listed with no pools.
func (w *Worker) heartbeat(ctx context.Context, drain <-chan struct{}) {
	ticker := time.NewTicker(w.beatEvery())
	defer ticker.Stop()
	for changed := true; ; {
		err := w.queue.Register(ctx, w.stats(), w.config.ClaimLife)
		if ctx.Err() != nil {
			return
		}
		w.redis.Observe(err)
		if changed {
			w.queue.Announce(ctx, queue.Event{Kind: queue.WorkersChanged})
		}
		select {
		case <-ctx.Done():
			return
		case <-drain:
			w.mu.Lock()
			w.info.Pools = nil
			w.mu.Unlock()
			drain, changed = nil, true
		case <-ticker.C:
			changed = false
		}
	}
}

// leave takes the worker off the list. Whatever fails here expires, or is only a few bytes.
func (w *Worker) leave(ctx context.Context) {
	_ = w.queue.Deregister(ctx, w.id)
	w.queue.Announce(ctx, queue.Event{Kind: queue.WorkersChanged})
	for _, intake := range w.intakes {
		for _, pool := range intake.pools {
			if pool.Sweep != "" {
				_ = w.queue.Discard(ctx, pool)
			}
		}
	}
}

// list adds an attempt to those that the worker says it runs, or takes it off.
func (w *Worker) list(a *attempt, running bool) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if running {
		w.attempts[a], w.info.Dropping = true, ""
	} else {
		delete(w.attempts, a)
	}
}

// count takes an attempt that has ended off the list, and into the counters.
func (w *Worker) count(a *attempt, outcome ledger.Outcome) {
	w.mu.Lock()
	defer w.mu.Unlock()
	delete(w.attempts, a)
	w.info.Counters.Outcomes[string(outcome)]++
	w.info.Counters.BusySeconds += time.Since(a.started).Seconds()
}
