package pipeline

import (
	"context"
	"log/slog"
	"time"

	"handoff/internal/cluster"
	"handoff/internal/coordinator"
	"handoff/internal/job"
	"handoff/internal/ledger"
)

// Options says where sweeps are kept and queued.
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

// Status is a sweep at one moment. Its JSON form is what 'handoff status --json' prints.
type Status = coordinator.Status

// Counts says how many of a sweep's jobs are in each state.
type Counts = ledger.Counts

// The values of a Status's State. The last three are final until a retry.
const (
	Uploading = coordinator.Uploading
	Waiting   = coordinator.Waiting
	Running   = coordinator.Running
	Done      = coordinator.Done
	Failed    = coordinator.Failed
	Cancelled = coordinator.Cancelled
)

// Client submits sweeps to one store, and follows them. Wherever a method takes a sweep, that is
// an ID, or a name for the newest sweep of that name.
type Client struct {
	cluster *cluster.Cluster
	ledger  *ledger.Ledger
}

// Connect checks that the store and Redis can be reached. The store is created by the first submission.
func Connect(ctx context.Context, options Options) (*Client, error) {
	c, err := cluster.Open(ctx, cluster.Options(options))
	if err != nil {
		return nil, err
	}
	return &Client{cluster: c, ledger: c.Ledger()}, nil
}

// Close ends the client's connections.
func (c *Client) Close() { c.cluster.Close() }

// Status returns where a sweep stands.
func (c *Client) Status(ctx context.Context, sweep string) (Status, error) {
	return c.cluster.Status(ctx, sweep)
}

// Wait follows a sweep that a coordinator advances, and returns its final status. Failed jobs are
// in that status, and no error. Observe, if not nil, is called a few times a second.
func (c *Client) Wait(ctx context.Context, sweep string, observe func(Status)) (Status, error) {
	return c.cluster.Wait(ctx, sweep, observe)
}

// Advance is Wait with a coordinator of its own, for this sweep alone. The jobs still need workers.
func (c *Client) Advance(ctx context.Context, sweep string, observe func(Status)) (Status, error) {
	return c.cluster.Advance(ctx, sweep, observe)
}

// Cancel stops a sweep, but for the jobs that another one needs.
func (c *Client) Cancel(ctx context.Context, sweep string) (Status, error) {
	return c.cluster.Cancel(ctx, sweep)
}

// Retry lets a sweep's failed jobs run again, or resumes it if it was cancelled.
func (c *Client) Retry(ctx context.Context, sweep string) (Status, error) {
	return c.cluster.Retry(ctx, sweep)
}

// HasCUDAWorker reports whether a worker with a GPU is connected.
func (c *Client) HasCUDAWorker(ctx context.Context) (bool, error) {
	return c.cluster.HasWorker(ctx, job.CUDA)
}

// submit records a sweep, stores its uploads and returns its ID.
func (c *Client) submit(ctx context.Context, g job.Graph) (string, error) {
	return c.cluster.Submit(ctx, g)
}

// cached returns the keys of the graph's jobs and uploads that have a result.
func (c *Client) cached(ctx context.Context, g job.Graph) (map[string]bool, error) {
	return c.cluster.Finished(ctx, ledger.Keys(g))
}

// cachedJobs returns the finished jobs of one kind that any sweep has.
func (c *Client) cachedJobs(ctx context.Context, kind string) ([]job.Node, error) {
	return c.cluster.FinishedJobs(ctx, kind)
}
