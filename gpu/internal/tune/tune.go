//go:build gpu

// Package tune chooses how each convolution is solved. It times cuDNN's likeliest engines and our own
// kernels, and uses nothing whose result differs from that of our usual kernel.
package tune

import (
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"strings"

	"handoff/gpu/internal/card"
	"handoff/gpu/internal/cudnn"
	"handoff/gpu/internal/driver"
	"handoff/gpu/internal/lower"
)

// recordVersion is the version of the format that checkpoints hold.
const recordVersion = 1

// choice is how a problem is solved: by an engine, or by a kernel of ours if that is nil.
type choice struct {
	Engine  *cudnn.Engine `json:"engine"`
	Variant lower.Variant `json:"variant,omitzero"`
}

func (c choice) usual() bool { return c == choice{} }

func (c choice) String() string {
	solver := "kernel"
	if c.Engine != nil {
		solver = c.Engine.String()
	}
	return strings.TrimSpace(string(c.Variant) + " " + solver)
}

// suspect names what is barred if the choice faults. That is the engine with any knobs and on any
// shape, or a job could fault on each of its convolutions in turn.
func (c choice) suspect(p cudnn.Problem) string {
	if c.Engine == nil {
		return "Handoff's " + c.String()
	}
	return fmt.Sprintf("cuDNN's %s %s engine %d", p.Precision(), p.Direction, c.Engine.Index)
}

// record holds the choices of one session. They mean something only on the same setup.
type record struct {
	Version int               `json:"version"`
	Setup   string            `json:"setup"`
	Choices map[string]choice `json:"choices"`
}

// Tuner makes the choices of one session. Call its methods within the card's Do.
type Tuner struct {
	// Ways holds the choices made so far, and Plans the plans of those that use cuDNN.
	Ways  map[cudnn.Problem]lower.Way
	Plans map[cudnn.Problem]*cudnn.Plan

	card   *card.Card
	scope  *driver.Scope
	pinned map[string]choice
	made   record
}

// New returns a tuner whose plans last until scope is closed. It repeats the choices in pinned,
// which is nil or what Pinned returned.
func New(c *card.Card, scope *driver.Scope, pinned []byte) (*Tuner, error) {
	c.Suspects().Review()
	t := &Tuner{
		Ways: map[cudnn.Problem]lower.Way{}, Plans: map[cudnn.Problem]*cudnn.Plan{}, card: c, scope: scope,
		made: record{Version: recordVersion, Setup: c.Setup(), Choices: map[string]choice{}},
	}
	if len(pinned) == 0 {
		return t, nil
	}
	var earlier record
	if err := json.Unmarshal(pinned, &earlier); err != nil {
		return nil, fmt.Errorf("reading the checkpoint's cuDNN plans: %w", err)
	}
	if earlier.Version == recordVersion && earlier.Setup == c.Setup() {
		t.pinned = earlier.Choices
	} else {
		c.Log.Warn("resuming on another setup, so rounding will differ from that of an unbroken run", "was", earlier.Setup, "now", c.Setup())
	}
	return t, nil
}

// Pinned returns the choices made so far.
func (t *Tuner) Pinned() []byte {
	data, _ := json.Marshal(t.made) // strings and integers always encode
	return data
}

// Choose decides how a problem is solved: as was pinned, or as is cached, or else in the fastest
// way. However it is chosen, anything but our usual kernel is first checked.
func (t *Tuner) Choose(ctx context.Context, p cudnn.Problem) error {
	ways := lower.Ways(p, t.card.CuDNN != nil)
	key := fmt.Sprintln("way", t.made.Setup, p, ways)
	earlier, known := t.pinned[p.String()]
	// A checkpoint that has no choice for a depthwise convolution was made with the usual kernel.
	known = known || t.pinned != nil && !ways[0].CuDNN
	if !known {
		earlier, known = t.cached(key)
	}
	var turn *card.Turn
	if !known {
		turn = t.card.TakeTurn(ctx)
		defer turn.End()
		earlier, known = t.cached(key) // the job whose turn it was may have had the same problem
	} else if !earlier.usual() {
		t.card.GiveWay(ctx)
	}
	if known && earlier.usual() {
		t.keep(p, &entry{})
		return nil
	}

	trial := &trial{Trial: lower.NewTrial(p), card: t.card, problem: p, plans: t.scope, described: map[lower.Variant]*cudnn.Convolution{}}
	defer trial.scope.Close()
	if err := trial.start(); err != nil {
		return fmt.Errorf("preparing to check the ways to solve %s: %w", p, err)
	}
	if known && slices.Contains(ways, lower.Way{Variant: earlier.Variant, CuDNN: earlier.Engine != nil}) {
		e, _, err := trial.try(earlier, false)
		if err == nil {
			t.keep(p, e)
		}
		if !isRejection(err) {
			return err
		}
		t.card.Log.Warn("the engine that was chosen before cannot be used, so choosing again", "reason", err)
	}
	if turn == nil {
		turn = t.card.TakeTurn(ctx)
		defer turn.End()
	}
	return t.chooseFastest(&race{trial: trial, turn: turn}, ways, key)
}

func (t *Tuner) cached(key string) (c choice, ok bool) {
	stored, ok := t.card.Cache.Get(key)
	return c, ok && json.Unmarshal(stored, &c) == nil
}

func (t *Tuner) chooseFastest(r *race, ways []lower.Way, key string) error {
	if err := r.run(ways); err != nil {
		return err
	}
	t.keep(r.problem, r.best)
	t.card.Log.Debug("chose", "problem", r.problem, "way", r.best.choice)
	if ways[0].CuDNN && r.engines == 0 {
		// The cause may pass, as a shortage of memory does, so this choice is not cached.
		t.card.Log.Warn("cuDNN has no deterministic engine for a convolution, so a slower kernel will run it", "convolution", r.problem, "reason", r.refusal)
		return nil
	}
	if r.turn.Disturbed {
		return nil
	}
	stored, _ := json.Marshal(r.best.choice) // strings and integers always encode
	if err := t.card.Cache.Put(key, stored); err != nil {
		t.card.Log.Warn("cannot cache the choice of an engine", "error", err)
	}
	return nil
}

func (t *Tuner) keep(p cudnn.Problem, e *entry) {
	t.Ways[p], t.Plans[p], t.made.Choices[p.String()] = e.way, e.plan, e.choice
}
