package workers

import (
	"slices"
	"sync"
	"time"

	"handoff/internal/cluster/queue"
	"handoff/internal/cluster/runner"
)

// mostPoints bounds a loss curve. A longer one is thinned evenly, so it always spans the whole attempt.
const mostPoints = 256

// meter turns an attempt's pulses into what its worker publishes.
type meter struct {
	mu  sync.Mutex
	job queue.RunningJob

	firstStep int
	firstTime time.Time

	curve   []queue.Point
	spacing int // the fewest steps between two points
	unsent  bool
}

func (m *meter) add(pulse runner.Pulse, now time.Time) {
	m.mu.Lock()
	defer m.mu.Unlock()
	p := pulse.Progress
	if p.Steps != m.job.Steps || p.Step < m.job.Step { // a new phase
		m.firstStep, m.firstTime, m.job.ETASeconds = p.Step, now, 0
	}
	m.job.Progress, m.job.Waiting, m.job.Stuck = p, pulse.Waiting, pulse.Stuck
	if made := p.Step - m.firstStep; made > 0 && p.Step <= p.Steps {
		m.job.ETASeconds = now.Sub(m.firstTime).Seconds() * float64(p.Steps-p.Step) / float64(made)
	}
	if p.Loss == 0 || len(m.curve) > 0 && p.Step-m.curve[len(m.curve)-1].Step < max(m.spacing, 1) {
		return
	}
	m.curve, m.unsent = append(m.curve, queue.Point{Step: p.Step, Loss: p.Loss}), true
	if len(m.curve) > mostPoints {
		for i := range mostPoints/2 + 1 {
			m.curve[i] = m.curve[2*i]
		}
		m.curve = m.curve[:mostPoints/2+1]
		m.spacing = (p.Step - m.curve[0].Step) / (mostPoints / 2)
	}
}

func (m *meter) running() queue.RunningJob {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.job
}

// newCurve returns the loss curve if it has changed since the last call, and otherwise nil.
func (m *meter) newCurve() []queue.Point {
	m.mu.Lock()
	defer m.mu.Unlock()
	if !m.unsent {
		return nil
	}
	m.unsent = false
	return slices.Clone(m.curve)
}
