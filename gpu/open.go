//go:build gpu

package gpu

import (
	"fmt"
	"slices"

	"handoff/gpu/internal/card"
	"handoff/gpu/internal/cudnn"
	"handoff/gpu/internal/driver"
	"handoff/gpu/internal/lower"
	"handoff/gpu/internal/tune"
	"handoff/internal/nn/lowered"
)

const (
	modelPurpose = "this model at this batch size"
	modelAdvice  = "set train.micro_batch to fewer examples, and the gradients of several are added up for each step"
)

// open lowers the plans twice: first to learn their convolutions and about how much memory they
// need, and again once it is known how each convolution is solved.
func (s *session) open(plans []*lowered.Plan, pinned []byte) error {
	var problems []cudnn.Problem
	withCuDNN := s.card.CuDNN != nil
	programs, layout, err := s.lower(plans, func(p cudnn.Problem) lower.Way {
		ways := lower.Ways(p, withCuDNN)
		if len(ways) > 1 && !slices.Contains(problems, p) {
			problems = append(problems, p)
		}
		return ways[0]
	})
	if err != nil {
		return err
	}
	least, most := footprint(layout), footprint(layout)
	for _, p := range problems {
		trial := lower.NewTrial(p)
		least, most = max(least, trial.BytesFrom(0)), max(most, trial.BytesFrom(0)+trial.ScratchLimit())
		for _, way := range lower.Ways(p, withCuDNN) {
			programs = append(programs, trial.Attempt(way).Program)
		}
	}
	if err := s.card.Do(func() error { return s.device.budget.claim(s.ctx, least, most, modelPurpose, modelAdvice) }); err != nil {
		return err
	}
	if err := s.card.Compile(lower.Modules(programs...)...); err != nil {
		return err
	}

	tuner, err := s.tune(problems, pinned)
	if err != nil {
		return err
	}
	s.pinned = tuner.Pinned()
	programs, layout, err = s.lower(plans, func(p cudnn.Problem) lower.Way { return tuner.Ways[p] })
	if err != nil {
		return err
	}
	for i, p := range programs {
		placed := card.Placed{Program: p, Addresses: make([]driver.Pointer, len(p.Values)), Plans: tuner.Plans}
		s.programs = append(s.programs, &program{Placed: placed, source: plans[i]})
	}
	return s.card.Do(func() error { return s.allocate(layout) })
}

func (s *session) lower(plans []*lowered.Plan, way func(cudnn.Problem) lower.Way) ([]*lower.Program, lower.Layout, error) {
	programs := make([]*lower.Program, len(plans))
	for i, p := range plans {
		var err error
		if programs[i], err = lower.Lower(p, lower.Options{BF16: s.bf16, Way: way}); err != nil {
			return nil, lower.Layout{}, err
		}
	}
	layout, err := lower.Place(programs)
	return programs, layout, err
}

// footprint returns the device memory of a session, but for its tables.
func footprint(layout lower.Layout) int { return layout.Bytes + feedSlots*layout.FeedBytes() }

func (s *session) tune(problems []cudnn.Problem, pinned []byte) (*tune.Tuner, error) {
	tuner, err := tune.New(s.card, &s.scope, pinned)
	if err != nil {
		return nil, err
	}
	for _, p := range problems {
		if err := s.ctx.Err(); err != nil {
			return nil, err
		}
		if err := s.card.Do(func() error { return tuner.Choose(s.ctx, p) }); err != nil {
			return nil, err
		}
	}
	return tuner, nil
}

func (s *session) allocate(layout lower.Layout) error {
	budget := &s.device.budget
	if err := budget.claim(s.ctx, footprint(layout), footprint(layout), modelPurpose, modelAdvice); err != nil {
		return err
	}
	base, err := budget.alloc(&s.scope, layout.Bytes)
	if err != nil {
		return fmt.Errorf("%w: %s", err, modelAdvice)
	}
	s.state, s.allState = map[string]array{}, array{base, layout.StateBytes}
	for name, region := range layout.State {
		s.state[name] = array{base + driver.Pointer(region.Offset), region.Bytes}
	}
	if err := s.card.Stream.Fill(base, 0, layout.StateBytes); err != nil {
		return err
	}
	for i, p := range s.programs {
		p.feeds = array{base + driver.Pointer(layout.Feeds[i].Offset), layout.Feeds[i].Bytes}
		if err := s.place(p, base, layout.Offsets[i]); err != nil {
			return err
		}
	}
	return s.feeder.open(&s.scope, budget, layout.FeedBytes())
}

// place gives a program's values their addresses, and uploads its constants.
func (s *session) place(p *program, base driver.Pointer, offsets []int) (err error) {
	for id, v := range p.Values {
		if offsets[id] < 0 {
			continue
		}
		p.Addresses[id] = base + driver.Pointer(offsets[id])
		switch {
		case v.Storage == lowered.Const:
			err = s.card.Stream.Upload(p.Addresses[id], driver.Bytes(v.Data))
		case v.Storage == lowered.Feed:
			p.fed = append(p.fed, lowered.ID(id))
		case v.Storage == lowered.Temp && s.device.debug:
			p.Addresses[id], err = s.device.budget.alloc(&s.scope, p.Bytes(lowered.ID(id)))
		}
		if err != nil {
			return err
		}
	}
	return nil
}
