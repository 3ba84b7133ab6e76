package train

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"handoff/internal/nn/graph"
	"handoff/internal/nn/lowered"
)

// Time takes rounds of steps through the code that Fit uses, and returns how long a step took in each
// round. The problem's training examples must be one batch. It calls after at the end of each round. A
// loss that is not finite is an error, since the speed of wrong arithmetic means nothing.
func Time(ctx context.Context, backend lowered.Backend, p Problem, rounds, steps int, after func(round int)) (times []time.Duration, err error) {
	s, err := newStepper(p)
	if err != nil {
		return nil, err
	}
	if err := s.open(backend, s.plans(), nil); err != nil {
		return nil, err
	}
	defer func() { err = errors.Join(err, s.session.Close()) }()
	if err := p.Net.Write(s.session, p.Start); err != nil {
		return nil, err
	}
	for batch, err := range p.Train.Examples.Scan(ctx, p.Recipe.BatchSize) {
		for round := range rounds {
			start := time.Now()
			for i := range steps {
				err = errors.Join(err, s.step(batch, 0, graph.Step{Number: round*steps + i + 1, LR: p.Recipe.LR}))
			}
			if err = errors.Join(err, s.session.Sync(), ctx.Err()); err != nil {
				return nil, err
			}
			times = append(times, time.Since(start)/time.Duration(steps))
			if err := checkLoss(s.session); err != nil {
				return nil, err
			}
			after(round)
		}
	}
	return times, nil
}

func checkLoss(session lowered.Session) error {
	meter := make([]float32, lowered.MeterLen)
	if err := session.Read(graph.StateMeter, meter); err != nil {
		return err
	}
	if step := int(meter[lowered.MeterBadStep]); step > 0 {
		return fmt.Errorf("the loss became NaN or infinite at step %d, so there is no speed to report; run `handoff selftest` on this device", step)
	}
	return nil
}

// TimeInference is Time for the code that Predict uses. A round is one pass over the problem's training
// examples, which must fill steps batches.
func TimeInference(ctx context.Context, backend lowered.Backend, p Problem, rounds, steps int, after func(round int)) (times []time.Duration, err error) {
	predictor, err := newPredictor(p.Net, p.Recipe.BatchSize, p.Train.Examples.Len())
	if err != nil {
		return nil, err
	}
	session, err := backend.Open(predictor.plans.all(), nil)
	if err != nil {
		return nil, err
	}
	defer func() { err = errors.Join(err, session.Close()) }()
	if err := p.Net.Write(session, p.Start); err != nil {
		return nil, err
	}
	for round := range rounds {
		start := time.Now()
		logits, err := predictor.logits(ctx, session, p.Train.Examples, func(int) {})
		if err != nil {
			return nil, err
		}
		times = append(times, time.Since(start)/time.Duration(steps))
		if slices.ContainsFunc(logits, func(v float32) bool { return !finite(v) }) {
			return nil, errors.New("a logit is NaN or infinite, so there is no speed to report; run `handoff selftest` on this device")
		}
		after(round)
	}
	return times, nil
}
