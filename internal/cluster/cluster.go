// Package cluster joins a store's ledger to its queue, and offers all that a command or a
// dashboard does with sweeps: submit, follow and steer them.
package cluster

import (
	"cmp"
	"context"
	"log/slog"
	"sync"
	"time"

	"handoff/internal/cluster/coordinator"
	"handoff/internal/cluster/queue"
	"handoff/internal/jobs/job"
	"handoff/internal/storage"
	"handoff/internal/storage/ledger"
	"handoff/internal/version"
)

// DefaultStore is where a store is if nothing says otherwise.
const DefaultStore = ".handoff"

// Options says where a cluster is.
type Options struct {
	Store     string        // a directory or s3://bucket/prefix
	Redis     string        // a URL; empty for the embedded queue
	Log       *slog.Logger  // optional
	ClaimLife time.Duration // optional
}

// Cluster is a connection to a store and its queue. Once the store exists, its methods may be
// called concurrently.
type Cluster struct {
	options Options
	ledger  *ledger.Ledger

	mu      sync.Mutex
	queueID string         // empty until the store exists
	ready   bool           // for writing
	queue   *queue.Queue   // nil while there is none to be had
	serving bool           // whether queue may run the embedded server
	retired []*queue.Queue // replaced, but perhaps still in use
}

// Open connects to a store, and to Redis if there is a URL. It creates nothing.
func Open(ctx context.Context, options Options) (*Cluster, error) {
	options.Log = cmp.Or(options.Log, slog.New(slog.DiscardHandler))
	l, err := ledger.Open(ctx, cmp.Or(options.Store, DefaultStore))
	if err != nil {
		return nil, err
	}
	c := &Cluster{options: options, ledger: l.Logged(options.Log)}
	if err := c.connect(ctx); err != nil {
		return nil, err
	}
	return c, nil
}

// connect finds the name of the store's queue, and dials Redis if there is a URL.
func (c *Cluster) connect(ctx context.Context) (err error) {
	if c.queueID, err = c.ledger.QueueID(ctx); err != nil || c.options.Redis == "" {
		return err
	}
	q, err := queue.Dial(ctx, c.options.Redis, c.queueID)
	if err == nil {
		c.replaceQueue(q)
	}
	return err
}

// Close ends the connections.
func (c *Cluster) Close() {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.replaceQueue(nil)
	for _, q := range c.retired {
		q.Close()
	}
	c.retired = nil
}

func (c *Cluster) replaceQueue(q *queue.Queue) {
	if c.queue != nil {
		c.retired = append(c.retired, c.queue)
	}
	c.queue = q
}

// Ledger returns the store's ledger.
func (c *Cluster) Ledger() *ledger.Ledger { return c.ledger }

// create makes the store unless it exists, and checks that this process can write to it.
func (c *Cluster) create(ctx context.Context) error {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.ready {
		return nil
	}
	isNew := c.ledger.ID() == ""
	err := c.ledger.Init(ctx)
	if err == nil && isNew {
		err = c.connect(ctx) // names in Redis carry the new ID
	}
	c.ready = err == nil
	return err
}

// Warn logs what is wrong with the settings of Redis and, once it has been written to, of the store.
func (c *Cluster) Warn(ctx context.Context) {
	for _, warning := range []string{c.ledger.Warning(ctx), c.redisWarning(ctx)} {
		if warning != "" {
			c.options.Log.Warn("warning: " + warning)
		}
	}
}

func (c *Cluster) redisWarning(ctx context.Context) string {
	var server queue.Server
	if c.options.Redis != "" {
		_ = c.withQueue(ctx, func(q *queue.Queue) (err error) { // whoever needs the queue reports its outage
			server, err = q.Describe(ctx)
			return err
		})
	}
	return server.Warning()
}

// Serve creates the store unless it exists, and returns its queue for work that needs one. With
// no Redis server, this process runs the embedded queue whenever no other does.
func (c *Cluster) Serve(ctx context.Context) (*queue.Queue, error) {
	if err := c.create(ctx); err != nil {
		return nil, err
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.options.Redis == "" && !c.serving {
		q, err := queue.Serve(ctx, c.ledger.QueueDir(c.queueID), c.queueID)
		if err != nil {
			return nil, err
		}
		c.replaceQueue(q)
		c.serving = true
	}
	return c.queue, nil
}

// withQueue calls use if there is a queue. An embedded one comes and goes with other commands,
// so its failure only means that there is none.
func (c *Cluster) withQueue(ctx context.Context, use func(*queue.Queue) error) error {
	c.mu.Lock()
	if c.queue == nil && c.queueID != "" {
		c.queue = queue.Join(ctx, c.ledger.QueueDir(c.queueID), c.queueID)
	}
	q := c.queue
	c.mu.Unlock()
	if q == nil {
		return nil
	}
	if err := use(q); c.options.Redis != "" {
		return err
	}
	return nil
}

// announce tells coordinators to read the sweeps now, and not only in a few seconds.
func (c *Cluster) announce(ctx context.Context) {
	_ = c.withQueue(ctx, func(q *queue.Queue) error {
		q.Announce(ctx, queue.Event{Kind: queue.SweepsChanged})
		return nil
	})
}

// Submit records a sweep, stores the uploads that the store lacks, and returns the sweep's ID.
func (c *Cluster) Submit(ctx context.Context, g job.Graph) (string, error) {
	if err := c.create(ctx); err != nil {
		return "", err
	}
	c.Warn(ctx)
	sweep, err := c.ledger.Record(ctx, g, version.String())
	if err == nil {
		err = c.makeReady(ctx, sweep.ID, g)
	}
	if err != nil {
		if sweep.ID != "" {
			// Nobody was told of it. The blobs that have arrived stay for the next try.
			tidying, cancel := context.WithTimeout(context.WithoutCancel(ctx), storage.Timeout())
			defer cancel()
			_ = c.ledger.Remove(tidying, sweep.ID)
		}
		return "", err
	}
	c.announce(ctx)
	return sweep.ID, nil
}

func (c *Cluster) makeReady(ctx context.Context, id string, g job.Graph) error {
	standings, err := c.ledger.Survey(ctx, ledger.Keys(g))
	if err != nil {
		return err
	}
	if err := c.adoptTwins(ctx, g.Nodes, standings); err != nil {
		return err
	}
	cached := []int{}
	for i, standing := range standings {
		switch {
		case i < len(g.Nodes) && standing.Done:
			cached = append(cached, i)
		case i >= len(g.Nodes) && !standing.Done:
			upload := g.Uploads[i-len(g.Nodes)]
			c.options.Log.Info("uploading " + upload.Label)
			if err := c.ledger.Upload(ctx, upload, version.String()); err != nil {
				return err
			}
		}
	}
	return c.ledger.MarkReady(ctx, id, cached)
}

func (c *Cluster) coordinatorConfig(ctx context.Context, observe func(coordinator.Status)) (coordinator.Config, error) {
	q, err := c.Serve(ctx)
	return coordinator.Config{Ledger: c.ledger, Queue: q, Log: c.options.Log, ClaimLife: c.options.ClaimLife, Observe: observe}, err
}

// Coordinate advances every sweep until ctx ends. Observe is as in [coordinator.Config].
func (c *Cluster) Coordinate(ctx context.Context, observe func(coordinator.Status)) error {
	config, err := c.coordinatorConfig(ctx, observe)
	if err != nil {
		return err
	}
	c.Warn(ctx)
	return coordinator.Run(ctx, config)
}

// Advance advances one sweep until it ends, and returns its final status.
func (c *Cluster) Advance(ctx context.Context, idOrName string, observe func(coordinator.Status)) (coordinator.Status, error) {
	sweep, err := c.ledger.FindSweep(ctx, idOrName)
	if err != nil {
		return coordinator.Status{}, err
	}
	config, err := c.coordinatorConfig(ctx, observe)
	if err == nil {
		err = coordinator.Advance(ctx, config, sweep.ID)
	}
	if err != nil {
		return coordinator.Status{}, err
	}
	return c.follow(ctx, sweep, observe)
}
