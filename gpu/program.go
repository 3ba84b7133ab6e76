//go:build gpu

package gpu

import (
	"fmt"

	"handoff/gpu/internal/card"
	"handoff/gpu/internal/driver"
	"handoff/internal/nn/lowered"
)

// program is one of a session's plans, on the device.
type program struct {
	card.Placed
	source *lowered.Plan
	feeds  array
	fed    []lowered.ID

	scope driver.Scope // of the steps and the graph
	steps card.Steps   // nil until the first run
	graph *driver.Graph
	runs  int // since it was bound
}

// run queues a program. Its first run waits for each launch, so that a failure names its cause, and
// lets the libraries finish loading, which they may not do during a capture. The later runs replay a graph.
func (s *session) run(p *program) (err error) {
	p.runs++
	if p.steps == nil {
		if err := s.bind(p); err != nil {
			return fmt.Errorf("plan %q: %w", p.Name, err)
		}
		return s.runStepwise(p)
	}
	if s.device.debug || s.profile != nil {
		return s.runStepwise(p)
	}
	if p.graph == nil {
		if p.graph, err = p.scope.Capture(s.card.Stream, p.steps.Queue); err != nil {
			return fmt.Errorf("plan %q: %w", p.Name, err)
		}
	}
	if p.runs == branchRun {
		if err := s.raceBranch(p); err != nil {
			return err
		}
	}
	return s.card.Stream.Replay(p.graph)
}

func (s *session) bind(p *program) (err error) {
	for id, v := range p.Values {
		if v.Storage != lowered.Table {
			continue
		}
		t, ok := s.tables[v.Name]
		if !ok {
			return fmt.Errorf("table %q has not been bound", v.Name)
		}
		p.Addresses[id] = t.address
	}
	steps, err := s.card.Bind(&p.scope, p.Placed, p.Instrs)
	if err == nil {
		p.steps = steps
	}
	return err
}

func (p *program) unbind() error {
	p.steps, p.graph, p.runs = nil, nil, 0
	return p.scope.Close()
}

func (s *session) runStepwise(p *program) error {
	for i, step := range p.steps {
		took, err := s.card.Stream.Time(step.Queue)
		if err != nil {
			return fmt.Errorf("plan %q failed at launch %d of %d, %s (%s): %w", p.Name, i+1, len(p.steps), step.Name, step.Shape, err)
		}
		if s.profile != nil {
			s.profile(lowered.Timing{Op: step.Name, Shape: step.Shape, Elapsed: took})
		}
	}
	return nil
}
