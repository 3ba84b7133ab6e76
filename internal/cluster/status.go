package cluster

import (
	"context"
	"errors"
	"io/fs"
	"slices"
	"strings"
	"time"

	"handoff/internal/cluster/coordinator"
	"handoff/internal/cluster/queue"
	"handoff/internal/jobs/job"
	"handoff/internal/storage"
	"handoff/internal/storage/ledger"
	"handoff/internal/storage/outage"
)

const pollEvery = 300 * time.Millisecond

// Workers lists the connected workers.
func (c *Cluster) Workers(ctx context.Context) (workers []queue.Worker, err error) {
	err = c.withQueue(ctx, func(q *queue.Queue) error {
		workers, err = q.Workers(ctx)
		return err
	})
	return workers, err
}

// HasWorker reports whether a connected worker takes any sweep's jobs for this class of device.
func (c *Cluster) HasWorker(ctx context.Context, device job.Device) (bool, error) {
	workers, err := c.Workers(ctx)
	return slices.ContainsFunc(workers, func(w queue.Worker) bool { return w.Takes("", device) }), err
}

// Warnings names what is unwell among the workers, the coordinators and Redis.
func (c *Cluster) Warnings(ctx context.Context, workers []queue.Worker) []string {
	var problem string
	_ = c.withQueue(ctx, func(q *queue.Queue) (err error) { // listing the workers has just worked
		problem, err = q.Problem(ctx)
		return err
	})
	warnings := []string{problem, c.redisWarning(ctx)}
	for _, w := range workers {
		warnings = append(warnings, w.Warning())
	}
	return slices.DeleteFunc(warnings, func(warning string) bool { return warning == "" })
}

// Curve returns the losses that a job has reported in its latest attempt, within the last hour.
func (c *Cluster) Curve(ctx context.Context, key string) (points []queue.Point, err error) {
	err = c.withQueue(ctx, func(q *queue.Queue) error {
		points, err = q.Curve(ctx, key)
		return err
	})
	return points, err
}

// Ping checks that the store and the queue answer.
func (c *Cluster) Ping(ctx context.Context) error {
	_, err := c.ledger.Standing(ctx, storage.BlobOf(nil).Digest)
	return errors.Join(err, c.withQueue(ctx, func(q *queue.Queue) error { return q.Ping(ctx) }))
}

func (c *Cluster) find(ctx context.Context, idOrName string) (ledger.Sweep, ledger.Control, error) {
	sweep, err := c.ledger.FindSweep(ctx, idOrName)
	if err != nil {
		return ledger.Sweep{}, ledger.Control{}, err
	}
	control, err := c.ledger.Control(ctx, sweep.ID)
	return sweep, control, err
}

// Status returns where a sweep stands.
func (c *Cluster) Status(ctx context.Context, idOrName string) (coordinator.Status, error) {
	sweep, control, err := c.find(ctx, idOrName)
	if err != nil {
		return coordinator.Status{}, err
	}
	status, _, err := c.status(ctx, sweep, control)
	return status, err
}

// status prefers what a coordinator has worked out, which costs the same for a sweep of any size.
// If it has to read the whole sweep from the store instead, it returns the jobs too.
func (c *Cluster) status(ctx context.Context, sweep ledger.Sweep, control ledger.Control) (coordinator.Status, []coordinator.Job, error) {
	if control.Ended && !control.Cancelled {
		if summary, err := c.ledger.Summary(ctx, control); !errors.Is(err, storage.ErrDamaged) {
			return coordinator.Concluded(sweep, control, summary), nil, err
		}
	}
	var status coordinator.Status
	var found bool
	err := c.withQueue(ctx, func(q *queue.Queue) (err error) {
		found, err = q.Status(ctx, sweep.ID, &status)
		return err
	})
	if err != nil || found && control.Active() && status.Round == control.Round {
		return status, nil, err
	}
	status, jobs, err := c.derive(ctx, control)
	if status.State == coordinator.Waiting || status.State == coordinator.Running {
		status.Waiting = strings.TrimSuffix("needs a coordinator; none is advancing this sweep. Also: "+status.Waiting, ". Also: ")
	}
	return status, jobs, err
}

func (c *Cluster) derive(ctx context.Context, control ledger.Control) (coordinator.Status, []coordinator.Job, error) {
	workers, err := c.Workers(ctx)
	if err != nil {
		return coordinator.Status{}, nil, err
	}
	return coordinator.Derive(ctx, c.ledger, control, workers)
}

// Jobs returns a sweep's status, and every job in the graph's order. It lists the store's results
// once, or not at all if the sweep has ended with every job done.
func (c *Cluster) Jobs(ctx context.Context, idOrName string) (coordinator.Status, []coordinator.Job, error) {
	sweep, control, err := c.find(ctx, idOrName)
	if err != nil {
		return coordinator.Status{}, nil, err
	}
	status, jobs, err := c.status(ctx, sweep, control)
	switch {
	case err != nil || jobs != nil:
	case control.Ended && status.State == coordinator.Done:
		jobs, err = coordinator.DoneJobs(ctx, c.ledger, sweep.ID)
	default:
		_, jobs, err = c.derive(ctx, control)
	}
	return status, jobs, err
}

// Sweeps returns the status of every sweep, newest first.
func (c *Cluster) Sweeps(ctx context.Context) ([]coordinator.Status, error) {
	controls, err := c.ledger.Controls(ctx)
	if err != nil {
		return nil, err
	}
	slices.Reverse(controls)
	statuses := make([]coordinator.Status, len(controls))
	err = ledger.Each(ctx, controls, func(ctx context.Context, i int, control ledger.Control) error {
		sweep, err := c.ledger.Sweep(ctx, control.ID)
		if err == nil {
			statuses[i], _, err = c.status(ctx, sweep, control)
		}
		switch {
		case errors.Is(err, fs.ErrNotExist): // it has just been removed
			statuses[i] = coordinator.Status{}
		case errors.Is(err, storage.ErrDamaged):
			statuses[i] = coordinator.Status{ID: control.ID, Name: sweep.Name, State: coordinator.Failed, Waiting: err.Error()}
		default:
			return err
		}
		return nil
	})
	return slices.DeleteFunc(statuses, func(s coordinator.Status) bool { return s.ID == "" }), err
}

// Wait follows a sweep, through any outage, until it ends. Observe may be nil.
func (c *Cluster) Wait(ctx context.Context, idOrName string, observe func(coordinator.Status)) (coordinator.Status, error) {
	sweep, err := c.ledger.FindSweep(ctx, idOrName)
	if err != nil {
		return coordinator.Status{}, err
	}
	return c.follow(ctx, sweep, observe)
}

func (c *Cluster) follow(ctx context.Context, sweep ledger.Sweep, observe func(coordinator.Status)) (coordinator.Status, error) {
	monitor := outage.NewMonitor("the store or Redis", c.options.Log)
	isAnswer := func(err error) bool { return errors.Is(err, fs.ErrNotExist) || errors.Is(err, storage.ErrDamaged) }
	for {
		var status coordinator.Status
		var took time.Duration
		err := monitor.Retry(ctx, outage.Forever, isAnswer, func() error {
			began := time.Now()
			control, err := c.ledger.Control(ctx, sweep.ID)
			if err == nil {
				status, _, err = c.status(ctx, sweep, control)
			}
			took = time.Since(began)
			return err
		})
		if err != nil {
			return coordinator.Status{}, err
		}
		if observe != nil {
			observe(status)
		}
		if status.State.Final() {
			return status, nil
		}
		// With no coordinator, each look at a large sweep lists the store.
		if err := outage.Sleep(ctx, min(pollEvery+3*took, 10*time.Second)); err != nil {
			return status, err
		}
	}
}
