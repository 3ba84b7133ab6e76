// Package outage waits for a service to come back, and says so in a few lines.
package outage

import (
	"context"
	"log/slog"
	"sync"
	"time"
)

const (
	firstDelay   = 50 * time.Millisecond
	longestDelay = time.Second
	remindEvery  = 5 * time.Minute
	// briefest is the least time between reports of two outages. A full disk, which fails
	// writes but not reads, would otherwise seem to come and go with every request.
	briefest = 30 * time.Second
)

// Monitor follows the health of one service. Its methods may be called concurrently.
type Monitor struct {
	service string
	log     *slog.Logger

	mu       sync.Mutex
	problem  error // nil while the service works
	since    time.Time
	logged   time.Time
	reported bool // whether the present outage has been logged
	waiting  int  // calls to Retry that have failed and not yet ended
}

// NewMonitor returns a monitor for the named service, such as "Redis".
func NewMonitor(service string, log *slog.Logger) *Monitor {
	return &Monitor{service: service, log: log}
}

// Observe notes how a request went. It logs the start of an outage, its end, and a rare reminder.
func (m *Monitor) Observe(err error) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if err == nil {
		if m.waiting > 0 {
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

// Problem returns the latest error of the present outage, or nil if there is none.
func (m *Monitor) Problem() error {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.problem
}

// Retry calls request until it succeeds, fails in a way that isAnswer accepts, or ctx ends.
func (m *Monitor) Retry(ctx context.Context, isAnswer func(error) bool, request func() error) error {
	answered := func(err error) bool { return err == nil || ctx.Err() != nil || isAnswer(err) }
	err := request()
	if !answered(err) {
		m.addWaiting(1)
		for delay := firstDelay; !answered(err); delay = min(2*delay, longestDelay) {
			m.Observe(err)
			if Sleep(ctx, delay) == nil {
				err = request()
			}
		}
		m.addWaiting(-1)
	}
	if err != nil && ctx.Err() != nil {
		return ctx.Err()
	}
	m.Observe(nil)
	return err
}

func (m *Monitor) addWaiting(n int) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.waiting += n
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
