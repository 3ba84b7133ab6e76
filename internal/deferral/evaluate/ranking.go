package evaluate

import (
	"cmp"
	"slices"

	"handoff/internal/deferral"
	"handoff/internal/deferral/stats"
)

// vote is one stage's probability that one row is positive.
type vote struct {
	probability float64
	row         int32
	stage       int8
	label       int8
}

// votes holds the votes of all stages of a binary system, by falling probability. They are sorted
// once, so that ranking any mix of stages takes one pass.
type votes []vote

func sortVotes(s deferral.System) votes {
	v := make(votes, 0, len(s.Stages)*s.Len())
	for stage, outcome := range s.Stages {
		for row, positive := range outcome.Positive {
			v = append(v, vote{probability: positive, row: int32(row), stage: int8(stage), label: int8(s.Labels[row])})
		}
	}
	slices.SortFunc(v, func(a, b vote) int { return cmp.Compare(b.probability, a.probability) })
	return v
}

// rank ranks each row by the vote of the stage that answers it.
func (v votes) rank(stages []int8) *stats.Ranking {
	var ranking stats.Ranking
	var tied [2]int
	var probability float64
	for _, vote := range v {
		if stages[vote.row] != vote.stage {
			continue
		}
		if vote.probability != probability {
			ranking.AddTie(tied[1], tied[0])
			tied, probability = [2]int{}, vote.probability
		}
		tied[vote.label]++
	}
	ranking.AddTie(tied[1], tied[0])
	return &ranking
}

// rankSweep ranks the rows at the knots of a curve. It is quickest with knots that rise.
type rankSweep struct {
	curve  *deferral.Curve
	votes  votes
	knot   int
	stages []int8 // that answer each row at knot
	known  map[int]*stats.Ranking
}

func newRankSweep(c *deferral.Curve, v votes) *rankSweep {
	return &rankSweep{curve: c, votes: v, stages: make([]int8, c.Len()), known: map[int]*stats.Ranking{}}
}

// rankSweep returns that of a method's curve on the test rows, or nil if they are not ranked.
func (t *task) rankSweep(m method, c *deferral.Curve) *rankSweep {
	switch {
	case t.votes == nil || m.fitted() && m.own == nil:
		return nil
	case t.spec.Cascade != nil && m.combiner == nil: // these rules share their stages
		return newRankSweep(c, t.votes)
	}
	return newRankSweep(c, sortVotes(c.System))
}

func (s *rankSweep) at(knot int) *stats.Ranking {
	if s.known[knot] == nil {
		if knot < s.knot {
			clear(s.stages)
			s.knot = 0
		}
		s.curve.Advance(s.stages, s.knot, knot)
		s.knot, s.known[knot] = knot, s.votes.rank(s.stages)
	}
	return s.known[knot]
}
