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
	w.mu.Lock()
	defer w.mu.Unlock()
	stats := w.info
	stats.Counters.Outcomes = maps.Clone(stats.Counters.Outcomes)
	stats.Running = []queue.RunningJob{}
	for a := range w.attempts {
		stats.Running = append(stats.Running, a.meter.running())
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

// enter lists an attempt as running until the returned function is told how it ended.
func (w *Worker) enter(a *attempt) (leave func(ledger.Outcome)) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.attempts[a] = true
	return func(outcome ledger.Outcome) {
		w.mu.Lock()
		defer w.mu.Unlock()
		delete(w.attempts, a)
		w.info.Counters.Outcomes[string(outcome)]++
		w.info.Counters.BusySeconds += time.Since(a.started).Seconds()
	}
}
