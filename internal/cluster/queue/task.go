package queue

import (
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"time"

	"github.com/hibiken/asynq"
	"github.com/redis/go-redis/v9"

	"handoff/internal/jobs/job"
)

const (
	taskType = "job"
	// pollEvery is how long an idle worker takes, on average, to see a task.
	pollEvery = 50 * time.Millisecond
	// noTimeout stands for none: asynq reads zero as 30 minutes.
	noTimeout = 10 * 365 * 24 * time.Hour
)

// AttemptID names an attempt at a job.
type AttemptID struct {
	Key     string `json:"key"`
	Attempt int    `json:"attempt"`
}

func (a AttemptID) String() string { return fmt.Sprintf("%s.%d", a.Key, a.Attempt) }

// Task asks a worker to make an attempt. Delivering it twice does no harm.
type Task struct {
	AttemptID
	Sweep string  `json:"sweep"`
	Round int     `json:"round"`
	Label string  `json:"label"`
	Job   job.Job `json:"job"`
}

// Pool is slots that run the same jobs. Each pool has a queue of its own, so no worker is ever
// handed a job of a version that it does not know.
type Pool struct {
	Device job.Device     `json:"device,omitempty"`
	Kinds  map[string]int `json:"kinds"`
	Slots  int            `json:"slots"`
}

// Name is equal for pools that run the same jobs.
func (p Pool) Name() string {
	kinds, _ := json.Marshal(p.Kinds) // always encodes, with sorted keys
	sum := sha256.Sum256(kinds)
	return fmt.Sprintf("%s:%x", cmp.Or(p.Device, "light"), sum[:4])
}

// Enqueue offers a task to the named pools, unless they have it.
func (q *Queue) Enqueue(ctx context.Context, task Task, pools []string) error {
	payload, err := json.Marshal(task)
	if err != nil {
		return err
	}
	for _, pool := range pools {
		_, err := q.tasks.EnqueueContext(ctx, asynq.NewTask(taskType, payload),
			asynq.Queue(q.name(pool)), asynq.TaskID(task.String()), asynq.Timeout(noTimeout), asynq.MaxRetry(3))
		if err != nil && !errors.Is(err, asynq.ErrTaskIDConflict) {
			return err
		}
	}
	return nil
}

// Consume passes the pools' tasks to deliver, one at a time, until ctx ends. It takes the next
// when deliver returns, so a worker that is full need only not return.
func (q *Queue) Consume(ctx context.Context, pools []Pool, deliver func(Task)) error {
	queues := map[string]int{}
	for _, pool := range pools {
		queues[q.name(pool.Name())] = 1
	}
	server := asynq.NewServerFromRedisClient(q.redis, asynq.Config{
		Concurrency:       1,
		Queues:            queues,
		TaskCheckInterval: pollEvery,
		LogLevel:          asynq.FatalLevel, // callers report an outage in a few lines
	})
	err := server.Start(asynq.HandlerFunc(func(_ context.Context, t *asynq.Task) error {
		// What became of a task is for the store to say, and asynq's part ends here.
		var task Task
		if json.Unmarshal(t.Payload(), &task) == nil {
			deliver(task)
		}
		return nil
	}))
	if err != nil {
		return err
	}
	<-ctx.Done()
	server.Shutdown()
	return nil
}

// Probe asks what the queue knows of an attempt that was offered to some pools.
type Probe struct {
	AttemptID
	Pools []string

	// The answers:
	Claimed bool // a worker is running it
	Pending bool // its task waits in some pool's queue
	Missing bool // some pool's queue does not have its task, not even as taken
}

// Probe fills in the probes' answers, with one round trip.
func (q *Queue) Probe(ctx context.Context, probes []Probe) error {
	replies, err := q.redis.Pipelined(ctx, func(p redis.Pipeliner) error {
		for _, probe := range probes {
			// asynq's Inspector takes a round trip for each task, and is blind after a FLUSHALL.
			for _, pool := range probe.Pools {
				p.HGet(ctx, fmt.Sprintf("asynq:{%s}:t:%s", q.name(pool), probe.AttemptID), "state")
			}
			p.Get(ctx, q.claimName(probe.AttemptID))
		}
		return nil
	})
	err = ignoreNil(err)
	next := func() string {
		value, replyErr := replies[0].(*redis.StringCmd).Result()
		replies, err = replies[1:], cmp.Or(err, ignoreNil(replyErr))
		return value
	}
	for i := 0; i < len(probes) && err == nil; i++ {
		probe := &probes[i]
		for range probe.Pools {
			state := next()
			probe.Pending = probe.Pending || state == "pending"
			probe.Missing = probe.Missing || state == ""
		}
		holder := next()
		probe.Claimed = holder != "" && holder != revoked
	}
	return err
}
