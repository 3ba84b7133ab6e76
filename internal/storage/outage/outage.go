// Package outage holds the one policy for repeating a request, and reports a service's outages in a few lines.
package outage

import (
	"context"
	"fmt"
	"log/slog"
	"sync"
	"time"

	"github.com/cenkalti/backoff/v5"
)

const (
	firstDelay   = 50 * time.Millisecond
	longestDelay = time.Second
	remindEvery  = 5 * time.Minute
	// briefest is the least time between reports of two outages. A full disk, which fails
	// writes but not reads, would otherwise seem to come and go with every request.
	briefest = 30 * time.Second
)

// Forever is the patience of a process that has nothing better to do than wait.
const Forever time.Duration = 0

// Monitor follows the health of one service. Its methods may be called concurrently.
type Monitor struct {
	service string
	log     *slog.Logger

	mu       sync.Mutex
	problem  error // nil while the service works
	since    time.Time
	logged   time.Time
	reported bool              // whether the present outage has been logged
	failing  map[*failure]bool // the calls to Retry that have failed and not yet ended
}

// failure is the history of one request that keeps failing.
type failure struct {
	first, last time.Time
	err         error
}

// NewMonitor returns a monitor for the named service, such as "Redis". Log may be nil.
func NewMonitor(service string, log *slog.Logger) *Monitor {
	if log == nil {
		log = slog.New(slog.DiscardHandler)
	}
	return &Monitor{service: service, log: log, failing: map[*failure]bool{}}
}

// Observe notes how a request went. It logs the start of an outage, its end, and a rare reminder.
func (m *Monitor) Observe(err error) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if err == nil {
		if len(m.failing) > 0 {
			return
		}
		if m.reported {
			m.log.Info(m.service+" is back", "after", time.Since(m.since).Round(100*time.Millisecond))
		}
		m.problem, m.reported = nil, false
		return
	}
	if m.problem == nil {
		m.since = time.Now()
	}
	m.problem = err
	if quiet := time.Since(m.logged); quiet > remindEvery || !m.reported && quiet > briefest {
		m.log.Warn(m.service+" is unavailable; waiting for it", "error", err)
		m.logged, m.reported = time.Now(), true
	}
}

// Problem returns the latest error of a request that is being repeated, or nil if there is none.
func (m *Monitor) Problem() error { return m.Lasting(0) }

// Lasting is Problem for the requests whose failures span at least d. A slow request that failed
// once is not among them, and neither are many that each succeed in the end.
func (m *Monitor) Lasting(d time.Duration) error {
	m.mu.Lock()
	defer m.mu.Unlock()
	latest := &failure{}
	for f := range m.failing {
		if f.last.Sub(f.first) >= d && f.last.After(latest.last) {
			latest = f
		}
	}
	return latest.err
}

// Retry calls request until it succeeds, fails in a way that isAnswer accepts, has been failing for
// longer than patience, or ctx ends. The pauses double, with jitter, up to about a second.
func (m *Monitor) Retry(ctx context.Context, patience time.Duration, isAnswer func(error) bool, request func() error) error {
	f := &failure{}
	pauses := &backoff.ExponentialBackOff{InitialInterval: firstDelay, Multiplier: 2, MaxInterval: longestDelay, RandomizationFactor: 0.3}
	answered := false
	_, err := backoff.Retry(ctx, func() (none struct{}, err error) {
		err = request()
		if answered = err == nil || ctx.Err() == nil && isAnswer(err); answered {
			return none, backoff.Permanent(err)
		}
		// The library counts from the start of the first try, which may have been a long upload.
		if ctx.Err() == nil && m.note(f, err) > patience && patience != Forever {
			return none, backoff.Permanent(err)
		}
		return none, err
	}, backoff.WithBackOff(pauses), backoff.WithMaxElapsedTime(0))
	m.mu.Lock()
	delete(m.failing, f)
	m.mu.Unlock()
	switch {
	case answered:
		m.Observe(nil)
	case ctx.Err() != nil && f.err != nil:
		return fmt.Errorf("%w, after: %v", ctx.Err(), f.err) //nolint:errorlint // only ctx's error is the reason
	case ctx.Err() != nil:
		return ctx.Err()
	}
	return err
}

// note adds a failure to a request's history, and returns the time since its first.
func (m *Monitor) note(f *failure, err error) time.Duration {
	m.mu.Lock()
	if f.last, f.err = time.Now(), err; f.first.IsZero() {
		f.first = f.last
	}
	m.failing[f] = true
	m.mu.Unlock()
	m.Observe(err)
	return f.last.Sub(f.first)
}

// Sleep waits for d, and returns ctx's error if that ends first.
func Sleep(ctx context.Context, d time.Duration) error {
	select {
	case <-ctx.Done():
		return ctx.Err()
	case <-time.After(d):
		return nil
	}
}
