//go:build gpu

package gpu

import (
	"context"
	"fmt"

	"handoff/gpu/internal/driver"
	"handoff/internal/fault"
)

// overhead allows for what a process holds besides our arrays: its context, and cuDNN's kernels.
const overhead = 1 << 30

// budget keeps count of the process's device memory. Call its methods within the card's Do.
type budget struct {
	card     string
	reserve  func(ctx context.Context, need, total int64) error
	held     int
	reserved int // the most so far, so that a job never has to win its place twice
}

// claim checks that `least` more bytes can be allocated, and reserves room for up to `most`.
func (b *budget) claim(ctx context.Context, least, most int, purpose, advice string) error {
	_, total, err := driver.FreeMemory()
	if err != nil {
		return err
	}
	shortage := func(has string, available int) error {
		return fmt.Errorf("%s needs %s of GPU memory, and %s %s %s: %s", purpose, size(least), b.card, has, size(available), advice)
	}
	if b.held+least > total {
		return fault.Final(shortage("has room for", total-b.held))
	}
	if need := min(overhead+b.held+most, total); need > b.reserved && b.reserve != nil {
		if err := b.reserve(ctx, int64(need), int64(total)); err != nil {
			return err
		}
		b.reserved = need
	}
	// Only now is what is free known: the reservation may have waited for other jobs to leave.
	free, _, err := driver.FreeMemory()
	if err == nil && least > free {
		return shortage("now has only", free)
	}
	return err
}

// alloc allocates memory that counts as held until scope is closed.
func (b *budget) alloc(scope *driver.Scope, bytes int) (driver.Pointer, error) {
	p, err := scope.Alloc(bytes)
	if err != nil {
		return 0, fmt.Errorf("taking %s: %w", size(bytes), err)
	}
	b.held += bytes
	scope.Add(func() error {
		b.held -= bytes
		return nil
	})
	return p, nil
}

func size(bytes int) string {
	if bytes < 1<<30 {
		return fmt.Sprintf("%.1f MiB", float64(bytes)/(1<<20))
	}
	return fmt.Sprintf("%.1f GiB", float64(bytes)/(1<<30))
}
