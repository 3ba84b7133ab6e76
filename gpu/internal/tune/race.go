//go:build gpu

package tune

import (
	"cmp"
	"errors"
	"fmt"
	"time"

	"handoff/gpu/internal/card"
	"handoff/gpu/internal/cudnn"
	"handoff/gpu/internal/lower"
	"handoff/internal/fault"
)

const (
	// contenders is how many engines are timed for each way that uses cuDNN.
	contenders = 8
	// Margin is how much faster one way must be than a likelier one, so that noise seldom decides.
	Margin = 0.97
)

// race is the timing of every way to solve one problem.
type race struct {
	*trial
	turn *card.Turn

	best     *entry
	bestTime time.Duration
	agreed   bool  // something has agreed with our usual kernel
	engines  int   // how many have been timed
	wrong    error // of the first engine that gave a wrong result
	refusal  error // of one that could not be used
}

// run times the ways, and leaves the fastest of those that are sound in best.
func (r *race) run(ways []lower.Way) error {
	for _, way := range ways {
		enter := r.enterKernel
		if way.CuDNN {
			enter = r.enterEngines
		}
		if err := enter(way); err != nil {
			return err
		}
	}
	if !r.agreed && r.wrong != nil {
		return fault.Final(fmt.Errorf("no engine of cuDNN's agrees with Handoff's own kernel, so neither can be trusted on %s: %w; "+
			"`handoff selftest --device cuda` with HANDOFF_CUDNN=off shows which is at fault", r.card.Setup(), r.wrong))
	}
	return nil
}

func (r *race) enterKernel(way lower.Way) error {
	err := r.enter(choice{Variant: way.Variant})
	if way.Variant != "" && isRejection(err) {
		r.card.Log.Warn("passing over a variant of Handoff's kernel", "reason", err)
		return nil
	}
	return err
}

func (r *race) enterEngines(way lower.Way) error {
	var engines []cudnn.Engine
	convolution, err := r.describe(way)
	if err == nil {
		engines, err = convolution.Engines()
	}
	if len(engines) == 0 {
		r.refusal = cmp.Or(err, errors.New("it suggests none"))
	}
	tried := 0
	for _, engine := range engines {
		switch err := r.enter(choice{Engine: &engine, Variant: way.Variant}); {
		case errors.Is(err, errUnavailable):
			r.card.Log.Debug("passing over an engine of cuDNN's", "reason", err)
			r.refusal = err
			continue
		case errors.Is(err, errWrong):
			r.card.Log.Warn("passing over an engine of cuDNN's", "reason", err)
			r.wrong = cmp.Or(r.wrong, err)
		case err != nil:
			return err
		default:
			r.engines++
		}
		if tried++; tried == contenders {
			break
		}
	}
	return nil
}

func (r *race) enter(c choice) error {
	e, took, err := r.try(c, true)
	if err != nil {
		return err
	}
	r.turn.Watch()
	r.card.Log.Debug("timed", "problem", r.problem, "way", c, "took", took, "disturbed", r.turn.Disturbed)
	r.agreed = r.agreed || !c.usual()
	if r.best == nil || float64(took) < Margin*float64(r.bestTime) {
		r.best, r.bestTime = e, took
	}
	return nil
}
