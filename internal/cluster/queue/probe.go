package queue

import (
	"cmp"
	"context"
	"slices"

	"github.com/redis/go-redis/v9"
)

// relistScript puts a pending task back on its queue's list, where it must be once.
const relistScript = `
if redis.call("HGET", KEYS[1], "state") == "pending" then
	redis.call("LREM", KEYS[2], 0, ARGV[1])
	redis.call("RPUSH", KEYS[2], ARGV[1])
end
return 0`

// Probe asks what the queue knows of an attempt that was offered to some pools.
type Probe struct {
	AttemptID
	Pools []string

	// The answers:
	Claimed bool // a worker is running it
	Pending bool // its task waits in some pool's queue
	Missing bool // some pool's queue does not have its task, not even as taken
}

// Probe fills in the probes' answers, with one round trip. Asynq keeps a task and its place in the
// queue under different keys; a task that has lost its place, as by eviction, gets it back.
func (q *Queue) Probe(ctx context.Context, probes []Probe) error {
	states, holders := make([][]*redis.StringCmd, len(probes)), make([]*redis.StringCmd, len(probes))
	lists := map[string]*redis.StringSliceCmd{}
	replies, err := q.redis.Pipelined(ctx, func(p redis.Pipeliner) error {
		for i, probe := range probes {
			// asynq's Inspector takes a round trip for each task, and is blind after a FLUSHALL.
			for _, pool := range probe.Pools {
				if lists[pool] == nil {
					lists[pool] = p.LRange(ctx, q.poolKey(pool, "pending"), 0, -1)
				}
				states[i] = append(states[i], p.HGet(ctx, q.taskKey(pool, probe.String()), "state"))
			}
			holders[i] = p.Get(ctx, q.claimName(probe.AttemptID))
		}
		return nil
	})
	err = ignoreNil(err)
	for _, reply := range replies {
		err = cmp.Or(err, ignoreNil(reply.Err()))
	}
	for i := 0; i < len(probes) && err == nil; i++ {
		probe, id := &probes[i], probes[i].String()
		probe.Claimed = holders[i].Val() != "" && holders[i].Val() != revoked
		for at, pool := range probe.Pools {
			state := states[i][at].Val()
			probe.Pending = probe.Pending || state == "pending"
			probe.Missing = probe.Missing || state == ""
			if state == "pending" && !slices.Contains(lists[pool].Val(), id) {
				err = cmp.Or(err, q.redis.Eval(ctx, relistScript, []string{q.taskKey(pool, id), q.poolKey(pool, "pending")}, id).Err())
			}
		}
	}
	return err
}
