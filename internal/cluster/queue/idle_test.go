package queue

import (
	"context"
	"slices"
	"sync/atomic"
	"testing"
	"time"

	"github.com/hibiken/asynq"
	"github.com/redis/go-redis/v9"
)

// watchPolls hears of each script that names asynq's key for a paused queue, which only its polls do.
type watchPolls struct {
	skipIdlePolls // for the hooks that do nothing
	heard         func()
}

func (w watchPolls) ProcessHook(next redis.ProcessHook) redis.ProcessHook {
	return func(ctx context.Context, cmd redis.Cmder) error {
		if slices.Contains(cmd.Args(), any("asynq:{idle}:paused")) {
			w.heard()
		}
		return next(ctx, cmd)
	}
}

func TestIdlePollsStayAwayFromTheEmbeddedServer(t *testing.T) {
	q, err := Serve(t.Context(), t.TempDir(), "store")
	must(t, err)
	defer q.Close()
	var sent atomic.Int64
	polls, delivered := make(chan struct{}, 5), make(chan struct{})
	client := redis.NewClient(&redis.Options{Dialer: q.embedded.dial, CredentialsProvider: q.embedded.credentials, Protocol: 2})
	defer func() { must(t, client.Close()) }()
	client.AddHook(watchPolls{heard: func() {
		select {
		case polls <- struct{}{}:
		default:
		}
	}})
	client.AddHook(skipIdlePolls{q.embedded})
	client.AddHook(watchPolls{heard: func() { sent.Add(1) }})
	server := asynq.NewServerFromRedisClient(client, asynq.Config{
		Queues: map[string]int{"idle": 1}, TaskCheckInterval: time.Millisecond, LogLevel: asynq.FatalLevel,
	})
	must(t, server.Start(asynq.HandlerFunc(func(context.Context, *asynq.Task) error {
		close(delivered)
		return nil
	})))
	defer server.Shutdown()
	for range cap(polls) {
		<-polls
	}
	if n := sent.Load(); n != 0 {
		t.Errorf("%d polls of an empty queue reached the server", n)
	}
	_, err = q.tasks.EnqueueContext(t.Context(), asynq.NewTask(taskType, nil), asynq.Queue("idle"))
	must(t, err)
	<-delivered
}
