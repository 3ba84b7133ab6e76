package deferral

import "math"

// MaxStages is the most stages that a System may have.
const MaxStages = 100

// System is a chain of stages and their answers on the same labelled rows.
type System struct {
	Labels  []int32
	Outputs [][]Output // by stage, then by row
	Costs   []float64  // by stage; all positive
}

// Move hands one row on to a later stage as soon as the threshold falls below Score.
type Move struct {
	Score    float64
	Row      int32
	From, To int8
	Gain     int8 // how it changes the number of right answers
}

func (s System) move(row, from, to int, score float64) Move {
	return Move{Score: score, Row: int32(row), From: int8(from), To: int8(to), Gain: int8(s.correct(to, row) - s.correct(from, row))}
}

// Pairwise returns the moves of rules applied in turn with a common threshold. score gives a row's
// score for leaving a stage. A row must leave the earlier stages first, so the score of its move is
// the lowest so far.
func (s System) Pairwise(score func(stage, row int) float64) []Move {
	steps := len(s.Outputs) - 1
	moves := make([]Move, 0, steps*len(s.Labels))
	for row := range s.Labels {
		lowest := math.Inf(1)
		for stage := range steps {
			lowest = min(lowest, score(stage, row))
			moves = append(moves, s.move(row, stage, stage+1, lowest))
		}
	}
	return moves
}

// Moves returns the moves of a rule that needs no training.
func (s System) Moves(rule Rule) []Move {
	if rule.Name == OracleSelector {
		return s.selector(func(stage, row int) float64 { return s.Outputs[stage][row].Truth })
	}
	return s.Pairwise(func(stage, row int) float64 {
		return rule.Score(Example{First: s.Outputs[stage][row], Second: s.Outputs[stage+1][row], Label: s.Labels[row]})
	})
}

// BestMoves returns the moves that no rule can beat: those of a selector that knows which stages
// are right. With two stages it is oracle-onehot.
func (s System) BestMoves() []Move { return s.selector(s.correct) }

func (s System) correct(stage, row int) float64 { return s.Outputs[stage][row].Correct(s.Labels[row]) }

// selector sweeps lambda in argmax_k value(k) - lambda * cumulative cost_k (Jitkrittum et al. 2023,
// lemma F.1). As lambda falls a row walks along the upper hull of its (cost, value) points, and
// takes each edge when lambda passes its slope. Negative slopes complete the range of cost.
func (s System) selector(value func(stage, row int) float64) []Move {
	last := len(s.Outputs) - 1
	moves := make([]Move, 0, len(s.Labels))
	for row := range s.Labels {
		previous := math.Inf(1)
		for from := 0; from < last; {
			best, steepest := last, math.Inf(-1)
			for to := from + 1; to <= last; to++ {
				if slope := (value(to, row) - value(from, row)) / s.extraCost(from, to); slope > steepest {
					best, steepest = to, slope
				}
			}
			previous = min(steepest, previous) // rounding must not reorder a row's moves
			moves = append(moves, s.move(row, from, best, previous))
			from = best
		}
	}
	return moves
}

// extraCost is the cost of going on from one stage to a later one, as a share of going from the
// first to the last.
func (s System) extraCost(from, to int) float64 {
	var part, whole float64
	for stage := 1; stage < len(s.Costs); stage++ {
		whole += s.Costs[stage]
		if stage > from && stage <= to {
			part += s.Costs[stage]
		}
	}
	return part / whole
}
