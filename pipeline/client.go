package pipeline

import (
	"context"
	"log/slog"
	"time"

	"handoff/internal/cluster"
	"handoff/internal/cluster/coordinator"
	"handoff/internal/cluster/runner"
)

// Options says where sweeps are kept and queued. Unlike the command, it takes no defaults from
// HANDOFF_STORE or HANDOFF_REDIS.
type Options struct {
	// Store is a directory or s3://bucket/prefix. The default is .handoff.
	Store string
	// Redis is a redis:// or rediss:// URL. Without one the queue is embedded, and shared with
	// the other processes on this machine that use the store.
	Redis string
	// Log, if set, is told of uploads, outages and lost workers.
	Log *slog.Logger
	// ClaimLife is the workers' setting of that name. Zero means their default.
	ClaimLife time.Duration
}

// Client submits sweeps to one store, and follows them. Wherever a method takes a sweep, that is
// an ID, or a name for the newest sweep of that name. Once the store exists, its methods may be
// called concurrently.
type Client struct{ cluster *cluster.Cluster }

// Connect checks that the store and Redis can be reached. The store is created by the first submission.
// The caller must Close the client.
func Connect(ctx context.Context, options Options) (*Client, error) {
	if err := runner.RefuseChild(); err != nil {
		return nil, err
	}
	c, err := cluster.Open(ctx, cluster.Options(options))
	if err != nil {
		return nil, err
	}
	return &Client{cluster: c}, nil
}

// Close ends the client's connections.
func (c *Client) Close() { c.cluster.Close() }

// Status returns where a sweep stands.
func (c *Client) Status(ctx context.Context, sweep string) (Status, error) {
	return publish(c.cluster.Status(ctx, sweep))
}

// Jobs is Status with each of the sweep's jobs, which come after their inputs. It costs more, as
// it reads the whole sweep from the store.
func (c *Client) Jobs(ctx context.Context, sweep string) (Status, []Job, error) {
	status, jobs, err := c.cluster.Jobs(ctx, sweep)
	return newStatus(status), convert(jobs, newJob), err
}

// Sweeps returns the status of every sweep in the store, newest first.
func (c *Client) Sweeps(ctx context.Context) ([]Status, error) {
	sweeps, err := c.cluster.Sweeps(ctx)
	return convert(sweeps, newStatus), err
}

// Wait follows a sweep that a coordinator advances, and returns its final status. Failed jobs are
// in that status, and no error. Observe, if not nil, is called a few times a second.
func (c *Client) Wait(ctx context.Context, sweep string, observe func(Status)) (Status, error) {
	return publish(c.cluster.Wait(ctx, sweep, relay(observe)))
}

// Advance is Wait with a coordinator of its own, for this sweep alone. The jobs still need workers.
func (c *Client) Advance(ctx context.Context, sweep string, observe func(Status)) (Status, error) {
	return publish(c.cluster.Advance(ctx, sweep, relay(observe)))
}

// Cancel stops a sweep, but for the jobs that another one needs.
func (c *Client) Cancel(ctx context.Context, sweep string) (Status, error) {
	return publish(c.cluster.Cancel(ctx, sweep))
}

// Retry lets a sweep's failed jobs run again, or resumes it if it was cancelled.
func (c *Client) Retry(ctx context.Context, sweep string) (Status, error) {
	return publish(c.cluster.Retry(ctx, sweep))
}

func publish(status coordinator.Status, err error) (Status, error) { return newStatus(status), err }

func relay(observe func(Status)) func(coordinator.Status) {
	if observe == nil {
		return nil
	}
	return func(status coordinator.Status) { observe(newStatus(status)) }
}
