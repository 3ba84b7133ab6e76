package deferral

import (
	"fmt"
	"math"
	"slices"
)

// Answer is what Policy.Next returns where a stage keeps the input.
const Answer = -1

// Policy says who answers: a first stage and, for each stage, a function from its scores to "answer"
// or "ask stage j". Evaluating, exporting and predicting all take this one value.
type Policy struct {
	First int `json:"first"`
	// Route may choose another first stage, by scores of the input itself.
	Route []Branch `json:"route,omitempty"`
	// Steps holds the branches of each stage. Where none applies, the stage answers.
	Steps [][]Branch `json:"steps,omitempty"`
	// Limits is there if some stage has a capacity. Only a Batch keeps to it.
	Limits *Limits `json:"limits,omitzero"`
}

// Branch applies where Above < score <= AtMost. Of several that apply, the one whose score is
// furthest above wins.
type Branch struct {
	Ask    int    `json:"ask"`
	Score  int    `json:"score"` // an index into the Scorers of the policy's method
	Above  Number `json:"above"`
	AtMost Number `json:"at_most"`
}

// beyond returns the branch that asks a stage where a score is above a threshold.
func beyond(ask, score int, threshold float64) Branch {
	return Branch{Ask: ask, Score: score, Above: Number(threshold), AtMost: Number(math.Inf(1))}
}

// CommonThreshold returns the policy in which each stage asks the next where its score is above t.
// Stage k reads score k.
func CommonThreshold(stages int, t float64) Policy {
	p := Policy{Steps: make([][]Branch, stages-1)}
	for stage := range p.Steps {
		p.Steps[stage] = []Branch{beyond(stage+1, stage, t)}
	}
	return p
}

func choose(branches []Branch, scores [][]float64, row, otherwise int) int {
	furthest := 0.0
	for i := range branches {
		b := &branches[i]
		if score := scores[b.Score][row]; score <= float64(b.AtMost) && score-float64(b.Above) > furthest {
			otherwise, furthest = b.Ask, score-float64(b.Above)
		}
	}
	return otherwise
}

// Start returns the stage that a row goes to first. scores is by scorer and then by row, and needs
// only the columns that the branches name.
func (p *Policy) Start(scores [][]float64, row int) int { return choose(p.Route, scores, row, p.First) }

// Next returns the stage to ask once one has been asked about a row, or Answer.
func (p *Policy) Next(stage int, scores [][]float64, row int) int {
	return choose(p.Branches(stage), scores, row, Answer)
}

// Branches returns the branches of a stage.
func (p *Policy) Branches(stage int) []Branch {
	if stage >= len(p.Steps) {
		return nil
	}
	return p.Steps[stage]
}

// Run takes one row through the stages, and returns the one that answers and the cost of all that ran.
func (p *Policy) Run(s *System, scores [][]float64, row int) (stage int, cost float64) {
	for next := p.Start(scores, row); next != Answer; next = p.Next(stage, scores, row) {
		stage, cost = next, cost+s.Cost(next, row)
	}
	return stage, cost
}

func (b Branch) possible() bool { return b.Above < b.AtMost }

// Reachable reports, for each of some stages, whether any input can get there.
func (p *Policy) Reachable(stages int) []bool {
	reachable := make([]bool, stages)
	mark := func(branches []Branch) {
		for _, b := range branches {
			reachable[b.Ask] = reachable[b.Ask] || b.possible()
		}
	}
	reachable[p.First] = true
	mark(p.Route)
	for stage := range reachable {
		if reachable[stage] {
			mark(p.Branches(stage))
		}
	}
	return reachable
}

// DearestPath returns the most that one input can cost, given the most that each stage can.
func (p *Policy) DearestPath(most []float64) float64 {
	from := slices.Clone(most)
	dearest := func(branches []Branch, cost float64) float64 {
		for _, b := range branches {
			if b.possible() {
				cost = max(cost, from[b.Ask])
			}
		}
		return cost
	}
	for stage := len(most) - 1; stage >= 0; stage-- {
		from[stage] += dearest(p.Branches(stage), 0)
	}
	return dearest(p.Route, from[p.First])
}

// Check refuses a policy that does not fit its stages and scorers, or that could go round in a circle.
func (p *Policy) Check(stages int, scorers []Scorer) error {
	if p.First < 0 || p.First >= stages || len(p.Steps) >= stages {
		return fmt.Errorf("the policy does not fit %d stages", stages)
	}
	for i, branches := range append([][]Branch{p.Route}, p.Steps...) {
		for _, b := range branches {
			switch stage := i - 1; {
			case b.Ask <= stage || b.Ask >= stages:
				return fmt.Errorf("the policy goes from stage %d to stage %d", stage, b.Ask)
			case b.Score < 0 || b.Score >= len(scorers) || scorers[b.Score].Stage != stage:
				return fmt.Errorf("stage %d of the policy reads a score that is not its own", stage)
			case !b.Above.Defined() || !b.AtMost.Defined():
				return fmt.Errorf("stage %d of the policy has no threshold", stage)
			}
		}
	}
	if p.Limits != nil {
		return p.Limits.check(stages, scorers)
	}
	return nil
}
