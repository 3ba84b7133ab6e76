//go:build gpu

// Package tune chooses how each convolution is solved. It times cuDNN's likeliest engines, and uses
// none whose result differs from that of our own kernel.
package tune

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"time"

	"handoff/gpu/internal/card"
	"handoff/gpu/internal/cudnn"
	"handoff/gpu/internal/driver"
	"handoff/gpu/internal/lower"
	"handoff/internal/fault"
)

const (
	// contenders is how many engines are timed for each problem.
	contenders = 8
	// margin is how much faster an engine must be than a likelier one, so that noise seldom decides.
	margin = 0.97
	// recordVersion is the version of the format that checkpoints hold.
	recordVersion = 1
)

// choice is how a problem is solved: by an engine, or by our own kernel if that is nil.
type choice struct {
	Engine *cudnn.Engine `json:"engine"`
}

// record holds the choices of one session. They mean something only on the same setup.
type record struct {
	Version int               `json:"version"`
	Setup   string            `json:"setup"`
	Choices map[string]choice `json:"choices"`
}

// Tuner makes the choices of one session. Call its methods within the card's Do.
type Tuner struct {
	// Plans holds the plans for the problems that cuDNN is to solve.
	Plans map[cudnn.Problem]*cudnn.Plan

	card   *card.Card
	scope  *driver.Scope
	pinned map[string]choice
	made   record
}

// New returns a tuner whose plans last until scope is closed. It repeats the choices in pinned,
// which is nil or what Pinned returned.
func New(c *card.Card, scope *driver.Scope, pinned []byte) (*Tuner, error) {
	setup := fmt.Sprintf("%s, cuDNN %d", c.Name, c.CuDNNVersion)
	t := &Tuner{
		Plans: map[cudnn.Problem]*cudnn.Plan{}, card: c, scope: scope,
		made: record{Version: recordVersion, Setup: setup, Choices: map[string]choice{}},
	}
	if len(pinned) == 0 {
		return t, nil
	}
	var earlier record
	if err := json.Unmarshal(pinned, &earlier); err != nil {
		return nil, fmt.Errorf("reading the checkpoint's cuDNN plans: %w", err)
	}
	if earlier.Version == recordVersion && earlier.Setup == setup {
		t.pinned = earlier.Choices
	} else {
		c.Log.Warn("resuming on another setup, so rounding will differ from that of an unbroken run", "was", earlier.Setup, "now", setup)
	}
	return t, nil
}

// Pinned returns the choices made so far.
func (t *Tuner) Pinned() []byte {
	data, _ := json.Marshal(t.made) // strings and integers always encode
	return data
}

// Choose decides how a problem is solved: as was pinned, or as is cached, or else in the fastest
// way. However it is chosen, an engine is first checked.
func (t *Tuner) Choose(p cudnn.Problem) error {
	name, key := p.String(), fmt.Sprintln("engine", recordVersion, t.made.Setup, p)
	earlier, known := t.pinned[name]
	if !known {
		stored, cached := t.card.Cache.Get(key)
		known = cached && json.Unmarshal(stored, &earlier) == nil
	}
	if t.card.CuDNN == nil || known && earlier.Engine == nil {
		t.made.Choices[name] = choice{}
		return nil
	}

	convolution, err := t.card.CuDNN.NewConvolution(p)
	if err != nil {
		return err
	}
	t.scope.Add(func() error {
		convolution.Close()
		return nil
	})
	trial := &trial{Trial: lower.NewTrial(p), card: t.card, problem: p}
	defer trial.scope.Close()
	if err := trial.start(); err != nil {
		return fmt.Errorf("preparing to check cuDNN on %s: %w", p, err)
	}

	if known {
		plan, _, err := trial.try(convolution, *earlier.Engine)
		if err == nil {
			t.keep(p, plan)
			return nil
		}
		if !isRejection(err) {
			return err
		}
		t.card.Log.Warn("the engine that was chosen before cannot be used, so choosing again", "reason", err)
	}
	plan, err := t.race(trial, convolution)
	if errors.Is(err, errUnavailable) {
		// The cause may pass, as a shortage of memory does, so this choice is not cached.
		t.card.Log.Warn("cuDNN has no deterministic engine for a convolution, so a slower kernel will run it", "convolution", p, "reason", err)
		t.keep(p, nil)
		return nil
	}
	if err != nil {
		return err
	}
	stored, _ := json.Marshal(t.keep(p, plan)) // integers always encode
	if err := t.card.Cache.Put(key, stored); err != nil {
		t.card.Log.Warn("cannot cache the choice of an engine", "error", err)
	}
	return nil
}

func (t *Tuner) keep(p cudnn.Problem, plan *cudnn.Plan) choice {
	var c choice
	if plan != nil {
		t.Plans[p], c.Engine = plan, &plan.Engine
	}
	t.made.Choices[p.String()] = c
	return c
}

// race returns the fastest sound plan, or nil if our own kernel is faster. If no engine could be
// run, the error is errUnavailable.
func (t *Tuner) race(trial *trial, convolution *cudnn.Convolution) (*cudnn.Plan, error) {
	engines, err := convolution.Engines()
	refusal := fmt.Errorf("%w: %w", errUnavailable, cmp.Or(err, errors.New("it suggests none")))
	var best *cudnn.Plan
	var bestTime time.Duration
	var wrong error
	tried := 0
	for _, engine := range engines {
		plan, measure, err := trial.try(convolution, engine)
		if errors.Is(err, errUnavailable) {
			refusal = err
			continue
		}
		var took time.Duration
		if err == nil {
			took, err = measure()
		}
		switch {
		case errors.Is(err, errWrong):
			t.card.Log.Warn("passing over an engine of cuDNN's", "reason", err)
			wrong = err
		case err != nil:
			return nil, err
		case best == nil || float64(took) < margin*float64(bestTime):
			best, bestTime = plan, took
		}
		if tried++; tried == contenders {
			break
		}
	}
	if best == nil && wrong != nil {
		return nil, fault.Final(fmt.Errorf("no engine of cuDNN's agrees with Handoff's own kernel, so neither can be trusted on %s: %w; "+
			"`handoff selftest --device cuda` with HANDOFF_CUDNN=off shows which is at fault", t.made.Setup, wrong))
	}
	if best == nil {
		return nil, refusal
	}
	// Our own kernel wins on some small products, such as those of squeeze-excite.
	ownTime, err := trial.timeOwn()
	if float64(ownTime) < margin*float64(bestTime) {
		best = nil
	}
	return best, err
}
