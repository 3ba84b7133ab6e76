package deferral

import (
	"math"
	"slices"

	"gonum.org/v1/gonum/floats"

	"handoff/internal/rng"
)

// BeforeAnyStage is the Stage of a scorer that reads the input itself.
const BeforeAnyStage = -1

// Scorer says how one of the scores that a method's policies read comes about. Higher scores speak
// for asking another stage.
type Scorer struct {
	// Stage is the stage that must have been asked for the score to be known.
	Stage int `json:"stage"`

	// These need nothing but the stage's outcome, or the input.
	Rule     string    `json:"rule,omitzero"` // the Score of that rule; with Stored if it is trained
	Estimate *Estimate `json:"estimate,omitzero"`
	Router   *Router   `json:"router,omitzero"`
	Gain     *Gain     `json:"gain,omitzero"`
	Lottery  int       `json:"lottery,omitzero"` // which draw of random scores, from 1

	// Stored and Rejector name the result of a job that ran a network. The score is the one that Stored
	// holds, or Rejector's probability of class 1, or 1 if neither is named. MinusConfidence subtracts the
	// stage's confidence from it.
	Stored          string `json:"stored,omitzero"`
	Rejector        string `json:"rejector,omitzero"`
	MinusConfidence bool   `json:"minus_confidence,omitzero"`
	// Experts is set if that network has an output for each of several, of which Expert is the one to read.
	Experts int `json:"experts,omitzero"`
	Expert  int `json:"expert,omitzero"`
}

// Column returns the scores of a scorer that needs no network, on all rows of a system. It reads no
// stage but the scorer's own.
func (c Scorer) Column(s System) []float64 {
	if c.Router != nil {
		return c.Router.gains(s.Inputs)
	}
	o := &s.Stages[c.Stage]
	switch {
	case c.Estimate != nil:
		return c.Estimate.Scores(o)
	case c.Gain != nil:
		return c.Gain.Scores(o)
	case c.Lottery > 0:
		return lottery(o, c.Lottery)
	}
	rule, _ := Lookup(c.Rule)
	scores := make([]float64, o.Len())
	for row := range scores {
		scores[row] = rule.Score(Example{First: o.At(row)})
	}
	return scores
}

// Estimates returns the estimates that the scorer applies to its stage's outcome.
func (c Scorer) Estimates() []*Estimate {
	switch {
	case c.Estimate != nil:
		return []*Estimate{c.Estimate}
	case c.Gain != nil:
		return []*Estimate{c.Gain.Own, c.Gain.Later}
	}
	return nil
}

// ReadsProbabilities reports whether one of its estimates needs Outcome.Probabilities.
func (c Scorer) ReadsProbabilities() bool {
	return slices.ContainsFunc(c.Estimates(), func(e *Estimate) bool { return e.ByClass != nil })
}

// Networks gives what the networks that a scorer names say of some rows.
type Networks struct {
	// Scores returns the scores that Scorer.Stored names, and Chances the probabilities of class 1 that
	// Scorer.Rejector does.
	Scores, Chances func(name string) ([]float64, error)
}

// Scores is Column for any scorer.
func (c Scorer) Scores(s System, networks Networks) (scores []float64, err error) {
	switch {
	case c.Stored != "":
		scores, err = networks.Scores(c.Stored)
	case c.Rejector != "":
		scores, err = networks.Chances(c.Rejector)
	case c.MinusConfidence:
		scores = slices.Repeat([]float64{1}, s.Stages[c.Stage].Len())
	default:
		return c.Column(s), nil
	}
	if err != nil || !c.MinusConfidence {
		return scores, err
	}
	return floats.SubTo(make([]float64, len(scores)), scores, s.Stages[c.Stage].Confidence), nil
}

// Pick returns the scorer's own part of a network's output, on some of its rows and tasks.
func (c Scorer) Pick(output []float64, cells []int) []float64 {
	if c.Experts == 0 || output == nil {
		return Pick(output, cells)
	}
	own := make([]float64, len(cells))
	for i, cell := range cells {
		own[i] = output[cell*c.Experts+c.Expert]
	}
	return own
}

// Unit names a quantity as its user knows it. With Negated, the number at hand is minus that quantity.
type Unit struct {
	Name    string `json:"name"`
	Negated bool   `json:"negated,omitzero"`
}

// Unit returns the unit of the scores on a system.
func (c Scorer) Unit(s System) Unit {
	switch {
	case c.Router != nil, c.Gain != nil, c.Experts > 0:
		return Unit{Name: "predicted gain"}
	case c.Lottery > 0:
		return Unit{Name: "random draw"}
	case c.Estimate != nil:
		return Unit{Name: "estimated quality", Negated: true}
	case c.Rule == Confidence:
		own := s.Stages[c.Stage].Unit
		return Unit{Name: own.Name, Negated: !own.Negated}
	case c.Rule != "":
		return Unit{Name: c.Rule + " score"}
	}
	return Unit{Name: "deferral score"}
}

// LowestDraw is the lowest score of a lottery.
const LowestDraw = -1

// lottery returns scores from LowestDraw up to 0 that say nothing of the rows. They depend on the confidences too,
// so that rows which come one at a time do not all get the same.
func lottery(o *Outcome, draw int) []float64 {
	scores, draws := make([]float64, o.Len()), rng.New(int64(draw), "lottery")
	for row := range scores {
		scores[row] = draws.Sub(math.Float64bits(o.At(row).Confidence)).Float(uint64(row)) + LowestDraw
	}
	return scores
}
