package report

import (
	"gonum.org/v1/gonum/floats"

	"handoff/internal/deferral/evaluate"
	"handoff/internal/deferral/stats"
)

// Comparison is the paired difference in a verdict's metric from its baseline: a row of comparisons.csv.
type Comparison struct {
	Method     string          `json:"method"`
	Diagnostic bool            `json:"diagnostic"`
	Difference evaluate.Number `json:"difference"`
	Low        evaluate.Number `json:"ci_low"`
	High       evaluate.Number `json:"ci_high"`

	evidence stats.Evidence
	style    int
}

// noise is a difference that rounding alone could make.
const noise = 1e-9

func (c Comparison) wins() bool  { return !c.Diagnostic && c.Low > noise }
func (c Comparison) loses() bool { return c.High < -noise }

// side returns one side of a comparison with the panel's n-th seed.
type side func(n int) *evaluate.Outcome

func (e entry) outcome(n int) *evaluate.Outcome { return &e.trials[n].Methods[e.index] }

// has reports whether the method can be compared in a criterion with every seed.
func (e entry) has(c evaluate.Criterion) bool {
	for n := range e.trials {
		if o := e.outcome(n); !o.Value(c.Name).Defined() || c.Influence(o) == nil {
			return false
		}
	}
	return true
}

// compare returns a method's mean difference from another, over the seeds. Seeds that share a test
// row share its effect, so more seeds do not average that away.
func (e entry) compare(in evaluate.Criterion, other side, rivals int) Comparison {
	units, seeds := e.alignUnits(), float64(len(e.trials))
	evidence, effects := stats.Evidence{Comparisons: rivals}, make([]float64, units.count)
	for n := range e.trials {
		evidence.Differences = append(evidence.Differences, float64(e.outcome(n).Value(in.Name)-other(n).Value(in.Name)))
		own, others := in.Influence(e.outcome(n)), in.Influence(other(n))
		for i, place := range units.places[n] {
			effect := float64(own[i]) - float64(others[i])
			effects[place] += effect / seeds
			evidence.SeedRowVariance += effect * effect / seeds
		}
	}
	evidence.RowVariance = floats.Dot(effects, effects) * float64(units.count) / float64(max(units.count-1, 1))
	interval := evidence.Interval()
	return Comparison{
		Method: e.name(), Diagnostic: e.diagnostic(), evidence: evidence, style: e.style(),
		Difference: evaluate.Number(interval.Value), Low: evaluate.Number(interval.Low), High: evaluate.Number(interval.High),
	}
}

// alignment numbers the units of all seeds' test rows, which may be the same or may differ.
type alignment struct {
	count  int
	places [][]int // by seed, then by its units
}

func (q *panel) alignUnits() *alignment {
	if q.aligned != nil {
		return q.aligned
	}
	q.aligned = &alignment{}
	numbers := make(map[int32]int, len(q.Units))
	for _, t := range q.trials {
		places := make([]int, len(t.Units))
		for i, unit := range t.Units {
			number, ok := numbers[unit]
			if !ok {
				number = len(numbers)
				numbers[unit] = number
			}
			places[i] = number
		}
		q.aligned.places = append(q.aligned.places, places)
	}
	q.aligned.count = len(numbers)
	return q.aligned
}

// standing is the deployable method with the highest mean, and the best of those whose lead is no chance.
type standing struct{ leader, winner *Comparison }

func (s *standing) consider(c Comparison) {
	if !c.Diagnostic && (s.leader == nil || c.Difference > s.leader.Difference) {
		s.leader = &c
	}
	if c.wins() && (s.winner == nil || c.Difference > s.winner.Difference) {
		s.winner = &c
	}
}
