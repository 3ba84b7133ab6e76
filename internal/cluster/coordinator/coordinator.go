// Package coordinator advances sweeps: it offers workers the jobs that are ready, unfinished and
// unclaimed. All that it knows it can read again from the store, so it may be killed at any
// moment, and several may run at once.
package coordinator

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"log/slog"
	"maps"
	"os"
	"slices"
	"time"

	"handoff/internal/cluster/queue"
	"handoff/internal/storage"
	"handoff/internal/storage/ledger"
	"handoff/internal/storage/outage"
)

const (
	tickEvery = 250 * time.Millisecond
	// rereadEvery is how often the list of sweeps is read, in case an event was missed.
	rereadEvery = 10 * time.Second
	// leastGrace lets workers reconnect to a Redis server that has restarted.
	leastGrace = 2 * time.Second
)

// Config says what a coordinator works on.
type Config struct {
	Ledger    *ledger.Ledger
	Queue     *queue.Queue
	Log       *slog.Logger
	ClaimLife time.Duration // that of the workers; default queue.DefaultClaimLife
	// Observe, if set, is given the status of each active sweep several times a second, and once
	// more when the sweep has ended. It must not block.
	Observe func(Status)
}

type coordinator struct {
	Config
	only  string // the one sweep to advance; empty for all
	redis *outage.Monitor
	story *slog.Logger  // for what Observe also tells, and so need not be logged for one sweep
	grace time.Duration // how long a claim must stay away before its attempt is lost

	trackers   map[string]*tracker
	unreadable map[string]bool
	reread     time.Time // when the list of sweeps is next due
	workers    []queue.Worker
}

// Run advances every sweep of the store until ctx ends.
func Run(ctx context.Context, config Config) error { return run(ctx, config, "") }

// Advance advances one sweep, and returns when it has ended or been cancelled or removed.
func Advance(ctx context.Context, config Config, sweepID string) error {
	return run(ctx, config, sweepID)
}

func run(ctx context.Context, config Config, only string) error {
	ctx, stop := context.WithCancel(ctx)
	defer stop()
	if config.ClaimLife == 0 {
		config.ClaimLife = queue.DefaultClaimLife
	}
	store := outage.NewMonitor("the store", config.Log)
	config.Ledger = config.Ledger.Patient(store)
	go publishProblems(ctx, config.Queue, store)
	c := &coordinator{
		Config: config, only: only,
		redis:    outage.NewMonitor("Redis", config.Log),
		grace:    max(config.ClaimLife/2, leastGrace),
		trackers: map[string]*tracker{}, unreadable: map[string]bool{},
	}
	if c.story = c.Log; only != "" {
		c.story = slog.New(slog.DiscardHandler)
	}
	events := c.Queue.Listen(ctx)
	ticker := time.NewTicker(tickEvery)
	defer ticker.Stop()
	for news, tick := []queue.Event(nil), true; ; {
		if err := c.step(ctx, news, tick); err != nil {
			return err
		}
		if only != "" && len(c.trackers) == 0 {
			return nil
		}
		news, tick = nil, false
		select {
		case <-ctx.Done():
			return ctx.Err()
		case <-ticker.C:
			tick = true
		case event := <-events:
			news = append(news, event)
		}
		for range len(events) {
			news = append(news, <-events)
		}
	}
}

// publishProblems lets 'handoff status' say why a coordinator that waits for the store has fallen silent.
func publishProblems(ctx context.Context, q *queue.Queue, store *outage.Monitor) {
	host, _ := os.Hostname()
	for outage.Sleep(ctx, time.Second) == nil {
		if err := store.Lasting(time.Second); err != nil {
			_ = q.PutProblem(ctx, fmt.Sprintf("the coordinator on %s cannot use the store: %v", host, err)) // its log says so too
		}
	}
}

// step returns only errors that end the coordinator. The ledger waits out the store's outages,
// and after one of Redis a later tick finds whatever was left undone.
func (c *coordinator) step(ctx context.Context, news []queue.Event, tick bool) error {
	has := func(kind queue.EventKind) bool {
		return slices.ContainsFunc(news, func(e queue.Event) bool { return e.Kind == kind })
	}
	if has(queue.SweepsChanged) || time.Now().After(c.reread) {
		if err := c.readSweeps(ctx); err != nil {
			return err
		}
	}
	tick = tick || has(queue.SweepsChanged) // a new sweep's status is wanted at once
	err := c.advance(ctx, news, tick, has(queue.WorkersChanged))
	if ctx.Err() != nil {
		return ctx.Err()
	}
	if err != nil || tick {
		c.redis.Observe(err)
	}
	if err != nil {
		for _, t := range c.trackers {
			t.forgetSuspicions()
		}
	}
	return nil
}

func (c *coordinator) advance(ctx context.Context, news []queue.Event, tick, recount bool) error {
	if tick || recount {
		workers, err := c.Queue.Workers(ctx)
		if err != nil {
			return err
		}
		c.workers = workers
	}
	for _, id := range slices.Sorted(maps.Keys(c.trackers)) {
		t := c.trackers[id]
		if tick || recount || t.fleet == nil {
			t.fleet = newFleet(c.workers, id)
		}
		if err := c.advanceSweep(ctx, t, news, tick); err != nil {
			return err
		}
	}
	return nil
}

func (c *coordinator) advanceSweep(ctx context.Context, t *tracker, news []queue.Event, tick bool) error {
	if err := c.hear(ctx, t, news); err != nil {
		return err
	}
	if tick {
		t.adopt()
		if err := c.watch(ctx, t); err != nil {
			return err
		}
	}
	if err := c.dispatch(ctx, t); err != nil {
		return err
	}
	if t.idle() {
		return c.conclude(ctx, t)
	}
	if !tick {
		return nil
	}
	status := t.status()
	c.observe(status)
	return c.Queue.PutStatus(ctx, t.sweep.ID, status)
}

func (c *coordinator) observe(status Status) {
	if c.Observe != nil {
		c.Observe(status)
	}
}

// conclude ends a sweep that has nothing left to run, unless a result was withdrawn meanwhile.
func (c *coordinator) conclude(ctx context.Context, t *tracker) error {
	if err := t.survey(ctx); err != nil || !t.idle() {
		return err
	}
	status := t.status()
	summary := ledger.Summary{Jobs: status.Jobs, Failures: status.Failures, Finished: time.Now().UTC()}
	// A record written for a sweep that has just been removed would be left behind.
	if _, err := c.Ledger.Control(ctx, t.sweep.ID); err == nil {
		if err := c.Ledger.Conclude(ctx, t.control, summary); err != nil {
			return err
		}
	}
	delete(c.trackers, t.sweep.ID)
	status = Concluded(t.sweep, t.control, summary)
	c.story.Info("sweep ended", "sweep", t.sweep.ID, "name", t.sweep.Name, "state", status.State)
	c.observe(status)
	return nil
}

// readSweeps starts tracking the sweeps that have become active, and drops those that no longer are.
func (c *coordinator) readSweeps(ctx context.Context) error {
	controls, err := c.readControls(ctx)
	if err != nil {
		return err
	}
	c.reread = time.Now().Add(rereadEvery)
	for id, t := range c.trackers {
		if !slices.Contains(controls, t.control) {
			delete(c.trackers, id)
			c.redis.Observe(c.Queue.MarkStopped(ctx, id, t.control.Round))
		}
	}
	for _, control := range controls {
		if !control.Active() || c.trackers[control.ID] != nil {
			continue
		}
		t, err := load(ctx, c.Ledger, control, true)
		switch {
		case err == nil:
			c.trackers[control.ID] = t
			c.story.Info("advancing a sweep", "sweep", control.ID, "name", t.sweep.Name, "jobs", t.sweep.Jobs)
		case errors.Is(err, fs.ErrNotExist): // it is being removed
		case c.only != "" || !errors.Is(err, storage.ErrDamaged):
			return err
		case !c.unreadable[control.ID]:
			c.unreadable[control.ID] = true
			c.Log.Error("skipping a sweep", "sweep", control.ID, "error", err)
		}
	}
	return nil
}

func (c *coordinator) readControls(ctx context.Context) ([]ledger.Control, error) {
	if c.only == "" {
		return c.Ledger.Controls(ctx)
	}
	control, err := c.Ledger.Control(ctx, c.only)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	}
	return []ledger.Control{control}, err
}
