//go:build gpu

package gpu

import (
	"cmp"
	"crypto/sha256"
	"errors"
	"fmt"
	"math"
	"time"

	"handoff/gpu/internal/driver"
	"handoff/gpu/internal/tune"
)

const (
	// branchRun is the run of a program at which its graphs are raced. A program that is run less
	// often would not repay the race.
	branchRun = 16
	// rehearsals is how many steps each graph takes in the race.
	rehearsals    = 3
	branchSuspect = "the graph with weight gradients on a second branch"
)

// rehearsal is what a graph did from a saved state.
type rehearsal struct {
	took  time.Duration // its fastest step
	state [sha256.Size]byte
}

// raceBranch gives a program a graph that computes weight gradients beside the rest of the backward
// pass, if that is faster than the plain one and gives the same bits. So a checkpoint need not say
// which was used. The run's feeds must be in place, and the state is left as it was.
func (s *session) raceBranch(p *program) error {
	if p.Forks() < 2 || s.card.Suspects().Barred(branchSuspect) {
		return nil
	}
	saved := make([]byte, s.allState.bytes)
	if err := s.card.Stream.Download(saved, s.allState.address); err != nil {
		return err
	}
	turn := s.card.TakeTurn(s.ctx)
	defer turn.End()
	if turn.Disturbed {
		return nil
	}
	plain, err := s.rehearse(p.graph, saved)
	if err != nil {
		return err
	}
	var graph *driver.Graph
	var branched rehearsal
	scope := &driver.Scope{}
	p.scope.Add(scope.Close)
	err = s.card.Suspects().Try(branchSuspect, p.Name, func() (err error) {
		if graph, err = s.captureBranched(scope, p); err != nil {
			return err
		}
		if branched, err = s.rehearse(graph, saved); err == nil && branched.state != plain.state {
			return errors.New("its result differs from the plain graph's")
		}
		return err
	}, s.card.Sound)
	if err != nil && !s.card.Sound() {
		return fmt.Errorf("plan %q: %w", p.Name, err)
	}
	turn.Watch()
	if err != nil {
		s.card.Log.Warn("passing over "+branchSuspect, "plan", p.Name, "reason", err)
	} else {
		s.card.Log.Debug("timed a step", "plan", p.Name, "plain", plain.took, "branched", branched.took, "disturbed", turn.Disturbed)
	}
	if err == nil && !turn.Disturbed && float64(branched.took) < tune.Margin*float64(plain.took) {
		p.graph = graph
	} else if err := scope.Close(); err != nil {
		return err
	}
	return s.card.Stream.Upload(s.allState.address, saved)
}

func (s *session) captureBranched(scope *driver.Scope, p *program) (*driver.Graph, error) {
	steps, err := s.card.BindBranched(scope, p.Placed)
	if err != nil {
		return nil, err
	}
	// The second stream's cuDNN handle may have loading to do, which it may not during a capture.
	if err := cmp.Or(steps.Queue(), s.card.Stream.Sync()); err != nil {
		return nil, err
	}
	return scope.Capture(s.card.Stream, steps.Queue)
}

func (s *session) rehearse(graph *driver.Graph, from []byte) (rehearsal, error) {
	stream, r := s.card.Stream, rehearsal{took: math.MaxInt64}
	if err := stream.Upload(s.allState.address, from); err != nil {
		return r, err
	}
	for range rehearsals {
		took, err := stream.Time(func() error { return stream.Replay(graph) })
		if err != nil {
			return r, err
		}
		r.took = min(r.took, took)
	}
	state := make([]byte, len(from))
	err := stream.Download(state, s.allState.address)
	r.state = sha256.Sum256(state)
	return r, err
}
