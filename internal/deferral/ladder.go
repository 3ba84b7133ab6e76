package deferral

import (
	"math"
	"slices"
)

// Ladder gives the policies of one common threshold on a system that may end in a team.
//
// With a score for each member, a row goes to the one whose score is furthest above the threshold. A
// positive threshold is a price, so it is the cheapest member's, and the others' are higher in proportion
// to their costs. With a score for each deciding stage, the last of those asks Member.
type Ladder struct {
	Member int

	system System
	scores [][]float64
	// floor stands in for a threshold of minus infinity, above which all members would be equally far.
	floor float64
}

// NewLadder returns the ladder of some scores on the held-out rows. Its Member is the best there.
func NewLadder(s System, scores [][]float64) Ladder {
	lowest := -1.0 // that a difference of chances can be; a user's scores may have any scale
	for _, column := range scores {
		for _, score := range column {
			if !math.IsInf(score, -1) {
				lowest = min(lowest, score)
			}
		}
	}
	return Ladder{Member: s.BestMember(), system: s, scores: scores, floor: 2 * lowest}
}

// Chooses reports whether there is a score for each member.
func (l Ladder) Chooses() bool {
	return l.system.OneStep() && l.system.Team > 1 && len(l.scores) == l.system.Team
}

// weight is how many times the cheapest member's threshold a member's is, on the side of 0 that t is on.
func (l Ladder) weight(member int, t float64) float64 {
	if costs := l.system.Costs[1:]; t > 0 && slices.Min(costs) > 0 {
		return costs[member] / slices.Min(costs)
	}
	return 1
}

// Curve returns a curve on which each threshold hands on as many rows as its policy does. Its accuracy is not theirs.
func (l Ladder) Curve() *Curve {
	pooled := l.system.Pooled()
	return NewCurve(pooled, pooled.Pairwise(func(stage, row int) float64 {
		if !l.Chooses() {
			return l.scores[stage][row]
		}
		highest := math.Inf(-1)
		for member, scores := range l.scores {
			highest = max(highest, scores[row]/l.weight(member, scores[row]))
		}
		return highest
	}))
}

// Policy returns the policy of a threshold, which knows nothing of capacities.
func (l Ladder) Policy(t float64) Policy {
	deciding := l.system.Deciding()
	p := CommonThreshold(deciding+1, t)
	if !l.Chooses() {
		p.Steps[deciding-1][0].Ask = l.Member
		return p
	}
	p.Steps[0] = nil
	for member := range l.scores {
		p.Steps[0] = append(p.Steps[0], beyond(1+member, member, max(t*l.weight(member, t), l.floor)))
	}
	return p
}
