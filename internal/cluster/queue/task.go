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
	// Generations says which result the coordinator saw of each input, by key.
	Generations map[string]int `json:"generations,omitempty"`
}

// Pool is slots that run the same jobs. Each pool has a queue of its own, so no worker is ever
// handed a job of a version that it does not know.
type Pool struct {
	Device job.Device     `json:"device,omitempty"`
	Kinds  map[string]int `json:"kinds"`
	Slots  int            `json:"slots"`
	Sweep  string         `json:"sweep,omitempty"` // the only one whose jobs it runs; empty for all
}

// Serves reports whether the pool takes a sweep's jobs.
func (p Pool) Serves(sweep string) bool { return p.Sweep == "" || p.Sweep == sweep }

// Name is equal for pools that run the same jobs.
func (p Pool) Name() string {
	kinds, _ := json.Marshal(p.Kinds) // always encodes, with sorted keys
	sum := sha256.Sum256(append(kinds, p.Sweep...))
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
// when deliver returns, so a worker that is full need only not return. A task that cannot be
// decoded is delivered as an error.
func (q *Queue) Consume(ctx context.Context, pools []Pool, deliver func(Task, error)) error {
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
		err := json.Unmarshal(t.Payload(), &task)
		deliver(task, err)
		return nil
	}))
	if err != nil {
		return err
	}
	<-ctx.Done()
	server.Shutdown()
	return nil
}

// taskKey is asynq's name for a task's record, and poolKey for another of a queue's keys.
func (q *Queue) taskKey(pool, id string) string { return q.poolKey(pool, "t:"+id) }

func (q *Queue) poolKey(pool, name string) string {
	return fmt.Sprintf("asynq:{%s}:%s", q.name(pool), name)
}

// Discard deletes the queue of a pool that will not be back. Asynq would keep its keys for good.
func (q *Queue) Discard(ctx context.Context, pool Pool) error {
	name := pool.Name()
	keys := []string{q.poolKey(name, "pending"), q.poolKey(name, "processed")}
	ids, err := q.redis.LRange(ctx, keys[0], 0, -1).Result()
	for _, id := range ids {
		keys = append(keys, q.taskKey(name, id))
	}
	return cmp.Or(err, q.redis.Del(ctx, keys...).Err(), q.redis.SRem(ctx, "asynq:queues", q.name(name)).Err())
}
