//go:build gpu

package card

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"time"

	"github.com/gofrs/flock"
)

const (
	// patience is how long a job waits for another to finish its timings. After that, the other is
	// taken to be stuck, and this one never waits again.
	patience = 3 * time.Minute
	// settling is how long the steps that paused jobs have already queued may take.
	settling = time.Second
	// longestIdleGap lies between the round trip to an idle GPU, some tens of microseconds, and the
	// slice of time that the driver gives to another process, a millisecond or more.
	longestIdleGap = 500 * time.Microsecond
	retryEvery     = 2 * time.Millisecond
)

// turns is a process's place among the jobs that share its GPU.
type turns struct {
	lock    *flock.Flock // nil once it has proved of no use
	crowded bool         // the GPU has stayed busy, though the other jobs were paused
}

// The lock is taken at every step, so it is not kept in the cache, which may be on a network.
func newTurns(uuid string) turns {
	return turns{lock: flock.New(filepath.Join(os.TempDir(), fmt.Sprintf("handoff-%d-gpu-%s.lock", os.Getuid(), uuid)))}
}

// acquire waits for the lock. Timings are only less steady without it, so a failure stops nothing.
func (c *Card) acquire(ctx context.Context, try func(*flock.Flock, context.Context, time.Duration) (bool, error)) (release func()) {
	lock := c.turns.lock
	if lock == nil {
		return func() {}
	}
	limited, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	if _, err := try(lock, limited, retryEvery); err != nil && ctx.Err() == nil {
		if errors.Is(err, context.DeadlineExceeded) {
			c.Log.Warn("another job has kept the GPU to itself for too long, so going on beside it", "lock", lock.Path())
		}
		c.turns.lock = nil
	}
	return func() { _ = lock.Unlock() } // the lock ends with the process in any case
}

// GiveWay waits while another job has its turn.
func (c *Card) GiveWay(ctx context.Context) {
	release := c.acquire(ctx, (*flock.Flock).TryRLockContext)
	release()
}

// Turn is a time in which the user's other jobs on the GPU pause, so that this one can take timings.
// Other programs do not pause, so a turn also watches for them.
type Turn struct {
	// Disturbed says that other work has been seen on the GPU, so the timings are not to be kept.
	Disturbed bool
	// End lets the other jobs go on.
	End  func()
	card *Card
}

// TakeTurn pauses the other jobs, and waits a moment for the GPU to fall idle.
func (c *Card) TakeTurn(ctx context.Context) *Turn {
	t := &Turn{card: c, End: func() {}}
	if c.turns.crowded && !c.idle() { // pausing the others would not help
		t.Disturbed = true
		return t
	}
	t.End = c.acquire(ctx, (*flock.Flock).TryLockContext)
	for deadline := time.Now().Add(settling); !c.idle(); time.Sleep(retryEvery) {
		if t.Disturbed = time.Now().After(deadline); t.Disturbed {
			c.Log.Warn("another program is using the GPU, so the timings that choose kernels will not be kept")
			break
		}
	}
	c.turns.crowded = t.Disturbed
	return t
}

// Watch looks for other work on the GPU. Call it after each timing.
func (t *Turn) Watch() { t.Disturbed = t.Disturbed || !t.card.idle() }

// idle reports whether the device mostly comes straight back to a stream that has run dry. If
// another process has work queued, that gets a slice of time first.
func (c *Card) idle() bool {
	const probes = 5
	prompt := 0
	for range probes {
		gap, err := c.Stream.Time(c.Stream.Sync)
		if err != nil || gap < longestIdleGap { // the caller's next call will meet the error
			prompt++
		}
	}
	return prompt > probes/2
}
