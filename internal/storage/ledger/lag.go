package ledger

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"time"

	"handoff/internal/storage"
)

// Lag returns how long a new object may stay out of another machine's sight. At the default
// timeout that is a little more than the minute for which an NFS client remembers a missing name.
func Lag() time.Duration { return 7 * storage.Timeout() }

// AwaitInputs is Inputs for results that another machine has seen, with these generations by key.
// It waits, as in an outage, for those that this machine cannot see yet.
func (l *Ledger) AwaitInputs(ctx context.Context, keys map[string]string, generations map[string]int) (*Inputs, error) {
	in, err := l.Inputs(ctx, keys)
	if !errors.Is(err, fs.ErrNotExist) {
		return in, err
	}
	missing, _ := in.Unusable()
	err = Each(ctx, missing, func(ctx context.Context, _ int, key string) error {
		return l.request(ctx, func() error {
			generation, seen := generations[key]
			_, err := l.store.Stat(ctx, manifestName(key, generation)) // a withdrawn result still has its name
			switch {
			case !seen:
				return nil
			case errors.Is(err, fs.ErrNotExist):
				return outOfSight(key)
			}
			return err
		})
	})
	if err != nil {
		return nil, err
	}
	return l.Inputs(ctx, keys)
}

func outOfSight(key string) error {
	return fmt.Errorf("input %.12s has finished, but cannot be seen from this machine yet", key)
}

// awaitFiles keeps read from calling a blob missing while its result is so new that it may only be out of sight.
func awaitFiles(m *Manifest, read func(storage.Blob) error) func(storage.Blob) error {
	began := time.Now() // the other machine's clock may be ahead
	return func(blob storage.Blob) error {
		isNew := max(time.Since(m.Finished), time.Since(began)) < Lag() // when it asks, as the answer may be slow
		err := read(blob)
		if errors.Is(err, storage.ErrMissing) && isNew {
			return outOfSight(m.Key)
		}
		return err
	}
}
