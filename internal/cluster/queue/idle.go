package queue

import (
	"context"
	"strings"

	"github.com/redis/go-redis/v9"
)

// skipIdlePolls answers asynq's poll of an empty queue in the process that runs the embedded server.
// That server starts a Lua interpreter for each script, so idle slots would take a few per cent of a
// core from the job beside them, whose other threads then wait too.
type skipIdlePolls struct{ *embedded }

func (skipIdlePolls) DialHook(next redis.DialHook) redis.DialHook { return next }

func (skipIdlePolls) ProcessPipelineHook(next redis.ProcessPipelineHook) redis.ProcessPipelineHook {
	return next
}

func (s skipIdlePolls) ProcessHook(next redis.ProcessHook) redis.ProcessHook {
	return func(ctx context.Context, cmd redis.Cmder) error {
		if pending, ok := polledList(cmd); ok && s.lacks(pending) {
			return redis.Nil
		}
		return next(ctx, cmd)
	}
}

// polledList recognises asynq's script for taking a task by its first two keys, and returns the first.
func polledList(cmd redis.Cmder) (key string, ok bool) {
	args := cmd.Args() // evalsha, the hash, the number of keys, the keys
	if cmd.Name() != "evalsha" || len(args) < 5 {
		return "", false
	}
	key, _ = args[3].(string)
	queue, ok := strings.CutSuffix(key, ":pending")
	return key, ok && args[4] == queue+":paused"
}

// lacks reports whether this process runs the server, and that has no such key.
func (e *embedded) lacks(key string) bool {
	e.mu.Lock()
	defer e.mu.Unlock()
	return e.stop != nil && !e.server.Exists(key)
}
