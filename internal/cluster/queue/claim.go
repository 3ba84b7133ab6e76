package queue

import (
	"context"
	"errors"
	"strconv"
	"time"

	"github.com/redis/go-redis/v9"
)

// DefaultClaimLife is how long a claim outlasts the worker that holds it.
const DefaultClaimLife = 6 * time.Second

const (
	// revoked takes a holder's place once a coordinator has given an attempt up.
	revoked     = "revoked"
	revokedLife = 20 * time.Second // by then the store says so
	// stoppedLife outlasts any wait in the queue. Workers also ask the store from time to time.
	stoppedLife = 7 * 24 * time.Hour
)

// ClaimState is what a holder finds when it renews a claim.
type ClaimState int

// The states of a claim.
const (
	Held     ClaimState = iota
	Restored            // it had vanished, and is the holder's again
	Revoked
)

func (q *Queue) claimName(id AttemptID) string { return q.name("claim", id.String()) }

// Claim takes an attempt for holder, unless someone has.
func (q *Queue) Claim(ctx context.Context, id AttemptID, holder string, life time.Duration) (bool, error) {
	return q.redis.SetNX(ctx, q.claimName(id), holder, life).Result()
}

// Renew extends a claim.
func (q *Queue) Renew(ctx context.Context, id AttemptID, holder string, life time.Duration) (ClaimState, error) {
	var current *redis.StringCmd
	_, err := q.redis.Pipelined(ctx, func(p redis.Pipeliner) error {
		p.PExpire(ctx, q.claimName(id), life)
		current = p.Get(ctx, q.claimName(id))
		return nil
	})
	switch {
	case ignoreNil(err) != nil:
		return Held, err
	case current.Val() == revoked:
		return Revoked, nil
	case current.Val() == holder:
		return Held, nil
	}
	// The claim is gone, or a duplicate delivery holds it for the moment that it takes to give way.
	_, err = q.Claim(ctx, id, holder, life)
	return Restored, err
}

// Release drops a claim.
func (q *Queue) Release(ctx context.Context, id AttemptID) error {
	return q.redis.Del(ctx, q.claimName(id)).Err()
}

// Seize takes a claim from a holder that is alive, and tells it so at its next renewal.
func (q *Queue) Seize(ctx context.Context, id AttemptID) error {
	return q.redis.Set(ctx, q.claimName(id), revoked, revokedLife).Err()
}

// Revoke bars the holder of a vanished claim from restoring it. It returns false if the holder was first.
func (q *Queue) Revoke(ctx context.Context, id AttemptID) (bool, error) {
	if free, err := q.Claim(ctx, id, revoked, revokedLife); free || err != nil {
		return free, err
	}
	holder, err := q.redis.Get(ctx, q.claimName(id)).Result()
	if errors.Is(err, redis.Nil) {
		return false, nil
	}
	return holder == revoked, err
}

func (q *Queue) stoppedName(sweep string, round int) string {
	return q.name("stopped", sweep, strconv.Itoa(round))
}

// MarkStopped tells workers that a round of a sweep no longer wants its jobs.
func (q *Queue) MarkStopped(ctx context.Context, sweep string, round int) error {
	return q.redis.Set(ctx, q.stoppedName(sweep, round), 1, stoppedLife).Err()
}

// IsStopped reports whether MarkStopped was called for a round of a sweep.
func (q *Queue) IsStopped(ctx context.Context, sweep string, round int) (bool, error) {
	n, err := q.redis.Exists(ctx, q.stoppedName(sweep, round)).Result()
	return n > 0, err
}
