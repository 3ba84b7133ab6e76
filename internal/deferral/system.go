package deferral

import (
	"math"
	"slices"
)

// MaxStages is the most stages that a System may have.
const MaxStages = 100

// System is a chain of stages and their outcomes on the same rows. Every quality is known.
type System struct {
	Stages []Outcome
	Costs  []float64 // by stage: the mean cost of a row
	Labels []int32   // nil if the data has no classes
	Inputs *Inputs   // nil unless a rule routes on them
	// Team is how many of the last stages are alternatives: a row goes to at most one of them, who answers.
	Team int
	// Capacity is by stage, as in Limits. It is nil if every stage can take all rows.
	Capacity []float64
}

// Len returns the number of rows.
func (s System) Len() int { return s.Stages[0].Len() }

// Cost returns what one stage costs on one row.
func (s System) Cost(stage, row int) float64 {
	if each := s.Stages[stage].Cost; each != nil {
		return each[row]
	}
	return s.Costs[stage]
}

func (s System) costsVary() bool {
	return slices.ContainsFunc(s.Stages, func(o Outcome) bool { return o.Cost != nil })
}

func (s System) quality(stage, row int) float64 { return s.Stages[stage].Quality[row] }

// Select returns some distinct rows, given in rising order.
func (s System) Select(rows []int) System {
	s.Stages, s.Labels, s.Inputs = slices.Clone(s.Stages), Pick(s.Labels, rows), s.Inputs.Select(rows)
	for stage := range s.Stages {
		s.Stages[stage] = s.Stages[stage].Select(rows)
	}
	return s
}

// Move hands one row to another stage as soon as the threshold falls below Score.
type Move struct {
	Score    float64
	Cost     float64 // how it changes the row's cost
	Row      int32
	From, To int8 // the stage that answers before it, and after it
}

// Gain is how a move changes its row's quality.
func (s System) Gain(m Move) float64 {
	return s.Stages[m.To].Quality[m.Row] - s.Stages[m.From].Quality[m.Row]
}

// onward is the move that runs every stage after from, up to to.
func (s System) onward(row, from, to int, score float64) Move {
	m := Move{Score: score, Row: int32(row), From: int8(from), To: int8(to)}
	for stage := from + 1; stage <= to; stage++ {
		m.Cost += s.Cost(stage, row)
	}
	return m
}

// Pairwise returns the moves of the policies that CommonThreshold gives. score gives a row's score
// for leaving a stage. A row must leave the earlier stages first, so the score of its move is the
// lowest so far.
func (s System) Pairwise(score func(stage, row int) float64) []Move {
	steps := len(s.Stages) - 1
	moves := make([]Move, 0, steps*s.Len())
	for row := range s.Len() {
		lowest := math.Inf(1)
		for stage := range steps {
			lowest = min(lowest, score(stage, row))
			moves = append(moves, s.onward(row, stage, stage+1, lowest))
		}
	}
	return moves
}

// Moves returns the moves of a rule that is neither trained nor fitted.
func (s System) Moves(rule Rule) []Move {
	if rule.Select != nil {
		return rule.Select(s)
	}
	return s.Pairwise(func(stage, row int) float64 {
		e := Example{First: s.Stages[stage].At(row)}
		if rule.Diagnostic {
			e.Second = s.Stages[stage+1].At(row)
		}
		return rule.Score(e)
	})
}

// BestMoves returns the moves that no rule which runs the stages in turn can beat: those of a
// selector that knows their quality. With two stages it is oracle-onehot.
func (s System) BestMoves() []Move { return s.selector(s.quality) }

func (s System) selectByTruth() []Move {
	return s.selector(func(stage, row int) float64 { return s.Stages[stage].Truth[row] })
}

// selector sweeps lambda in argmax_k value(k) - lambda * cumulative cost_k (Jitkrittum et al. 2023,
// lemma F.1). As lambda falls a row walks along the upper hull of its (cost, value) points, and
// takes each edge when lambda passes its slope. Negative slopes complete the range of cost.
func (s System) selector(value func(stage, row int) float64) []Move {
	last, extra := len(s.Stages)-1, s.extraCosts()
	moves := make([]Move, 0, s.Len())
	for row := range s.Len() {
		previous := math.Inf(1)
		for from := 0; from < last; {
			best, steepest := last, math.Inf(-1)
			for to := from + 1; to <= last; to++ {
				if slope := (value(to, row) - value(from, row)) / extra[from][to]; slope > steepest {
					best, steepest = to, slope
				}
			}
			previous = min(steepest, previous) // rounding must not reorder a row's moves
			moves = append(moves, s.onward(row, from, best, previous))
			from = best
		}
	}
	return moves
}

// extraCosts returns the cost of going on from each stage to each later one, as a share of going
// from the first to the last. A stage that is free counts as all but free, so that no share is 0.
func (s System) extraCosts() [][]float64 {
	least := max(slices.Max(s.Costs)*1e-18, 1e-300)
	var whole float64
	for _, cost := range s.Costs[1:] {
		whole += max(cost, least)
	}
	extra := make([][]float64, len(s.Costs))
	for from := range extra {
		extra[from] = make([]float64, len(s.Costs))
		var part float64
		for to := from + 1; to < len(s.Costs); to++ {
			part += max(s.Costs[to], least)
			extra[from][to] = part / whole
		}
	}
	return extra
}
