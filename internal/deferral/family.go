package deferral

import (
	"math"
	"reflect"
	"slices"

	"gonum.org/v1/gonum/floats"
	"gonum.org/v1/gonum/stat"
)

// maxFitRows is the most held-out rows that a rule is fitted on, if it learns from signals. Such fits
// have few parameters, and gain nothing from more.
const maxFitRows = 50_000

// prices is how many prices of cost a fit tries, besides 0 and one that no gain can pay.
const prices = 120

// Family is the policies that a rule fitted, from the cheapest to the dearest, and the scores that they read.
type Family struct {
	Scorers  []Scorer
	Policies []Policy
	// HeldOut, if set, stands in for Columns on the rows of the fit, which the scorers have learnt too
	// well to be judged on.
	HeldOut [][]float64
}

// Columns returns the scores on a system, by scorer and then by row.
func (f Family) Columns(s System) [][]float64 {
	columns := make([][]float64, len(f.Scorers))
	for i, scorer := range f.Scorers {
		columns[i] = scorer.Column(s)
	}
	return columns
}

// Cut returns the threshold at which a family's curve has its i-th policy.
func (Family) Cut(i int) float64 { return -float64(i) - 0.5 }

// Curve runs each policy in turn on a system, and keeps what it changes as moves. The curve ends, after
// the last policy, with the last stage alone, unless that is one of a team or a capacity may forbid it.
func (f Family) Curve(s System, scores [][]float64) *Curve {
	// The moves take most of the memory of a large log, and a slice that grew would need twice as much.
	// So a sample tells how many to expect, to which 5% are added.
	var expected int
	if s.Len() > maxFitRows {
		sample, sampleScores := Thin(s, scores)
		expected = len(f.moves(sample, sampleScores, nil)) * (s.Len() + s.Len()/20) / sample.Len()
	}
	return newCurve(s, f.moves(s, scores, make([]Move, 0, expected)), true)
}

// moves appends what each policy changes from the one before, starting from the first stage alone.
func (f Family) moves(s System, scores [][]float64, moves []Move) []Move {
	stages, costs := make([]int8, s.Len()), make([]float64, s.Len())
	for row := range costs {
		costs[row] = s.Cost(0, row)
	}
	after, paid := slices.Clone(stages), slices.Clone(costs)
	policies := slices.Clip(f.Policies)
	if !s.Shares() {
		policies = append(policies, Policy{First: len(s.Stages) - 1})
	}
	for i, p := range policies {
		p.NewBatch(s.Len()).run(&s, scores, after, paid)
		for row, before := range stages {
			if after[row] != before || paid[row] != costs[row] {
				moves = append(moves, Move{Score: -float64(i), Cost: paid[row] - costs[row], Row: int32(row), From: before, To: after[row]})
			}
		}
		stages, costs, after, paid = after, paid, stages, costs
	}
	return moves
}

// Thin returns the FitRows of a system and of its scores.
func Thin(s System, scores [][]float64) (System, [][]float64) {
	rows, picked := FitRows(s.Len()), make([][]float64, len(scores))
	for i, column := range scores {
		picked[i] = Pick(column, rows)
	}
	return s.Select(rows), picked
}

// FitRows returns the rows to fit on, of so many: all, or maxFitRows that are evenly spread.
func FitRows(rows int) []int {
	chosen := make([]int, min(rows, maxFitRows))
	for i := range chosen {
		chosen[i] = i * rows / len(chosen)
	}
	return chosen
}

// sweepPrices returns the distinct policies that fit gives as lambda, the price of a unit of cost in
// quality, falls from above any gain to 0.
func sweepPrices(s System, fit func(lambda float64) Policy) []Policy {
	whole := max(floats.Sum(s.Costs), 1e-300)
	least := whole // of the amounts that a choice can save
	for i, cost := range s.Costs {
		for _, other := range append([]float64{0}, s.Costs[:i]...) {
			if saved := math.Abs(cost - other); saved > whole*1e-6 {
				least = min(least, saved)
			}
		}
	}
	const smallestGain = 1e-3 // that is worth the whole cost
	lambdas := floats.LogSpan(make([]float64, prices), 1/least, smallestGain/whole)
	var policies []Policy
	for _, lambda := range slices.Concat([]float64{1e6 / least}, lambdas, []float64{0}) {
		if p := fit(lambda); !slices.ContainsFunc(policies, func(q Policy) bool { return reflect.DeepEqual(p, q) }) {
			policies = append(policies, p)
		}
	}
	return policies
}

// fitBestSingle takes, at each price, the one stage with the best mean quality less the price of its cost.
func fitBestSingle(s System) Family {
	qualities := make([]float64, len(s.Stages))
	for stage, o := range s.Stages {
		if qualities[stage] = stat.Mean(o.Quality, nil); !s.takesAll(stage) {
			qualities[stage] = math.Inf(-1)
		}
	}
	return Family{Policies: sweepPrices(s, func(lambda float64) Policy {
		return Policy{First: floats.MaxIdx(floats.AddScaledTo(make([]float64, len(qualities)), qualities, -lambda, s.Costs))}
	})}
}
