package evaluate

import (
	"context"
	"math"
	"slices"

	"handoff/internal/deferral"
	"handoff/internal/deferral/combine"
	"handoff/internal/fault"
)

// withTeam returns a chain whose last stages are the members of a team, if they are several.
func withTeam(chain []Stage, members int) []Stage {
	chain = slices.Clone(chain)
	for i := range chain {
		chain[i].member = members > 1 && i > 0 && i >= len(chain)-members
	}
	return chain
}

// teamSize returns the number of members, which is 0 if there is no team.
func teamSize(chain []Stage) int {
	return len(slices.DeleteFunc(slices.Clone(chain), func(s Stage) bool { return !s.member }))
}

func limited(s Stage) bool { return s.Capacity != nil }

// shares is deferral.System.Shares, before any rows are read.
func (e *evaluator) shares() bool {
	return teamSize(e.chain) > 0 || slices.ContainsFunc(e.chain, limited)
}

// needHoldout returns a method's system on the held-out rows, which something needs.
func (t *task) needHoldout(ctx context.Context, m method, what string) (deferral.System, error) {
	if t.holdout.empty() {
		return deferral.System{}, fault.Inputf("%s needs held-out rows with a label and an expert's answer, and there are none", what)
	}
	return m.system(ctx, t.holdout)
}

// combine has a method join the answer of the expert whom it asks with the probabilities of the stage that asks.
func (t *task) combine(ctx context.Context, m method) (method, error) {
	m.chain = withProbabilities(m.chain)
	s, err := t.needHoldout(ctx, m, "the rule "+m.outcome.Rule)
	if err == nil {
		m.combiner = combine.Fit(s, s.Deciding()-1, s.BestMember())
	}
	return m, err
}

// share turns a method into policies that choose among the team and keep to the capacities, if there are
// any, and settles its own: the one at its threshold, or else the best on the held-out rows. It returns
// that policy's objective there.
func (t *task) share(ctx context.Context, m method, objective Objective) (_ method, value float64, err error) {
	if !t.shares() {
		return m, 0, nil
	}
	s, err := t.needHoldout(ctx, m, "sharing rows out among experts, or within a capacity,")
	if err != nil {
		return m, 0, err
	}
	scores, err := m.scores(ctx, t.holdout, s)
	if err != nil {
		return m, 0, err
	}
	ladder := deferral.NewLadder(s, scores)
	if m.combiner != nil {
		ladder.Member = m.combiner.Expert
	}
	own, policies := -1, m.family.Policies
	if !m.fitted() || ladder.Chooses() {
		thresholds := ladderSteps(ladder.Curve(), m.outcome.Threshold)
		if m.fitted() { // it stops where asking gains nothing, and a curve over all rates must go on
			thresholds = slices.DeleteFunc(thresholds, func(t float64) bool { return t >= 0 })
		}
		own = slices.Index(thresholds, float64(m.outcome.Threshold))
		for _, threshold := range thresholds {
			policies = append(policies, ladder.Policy(threshold))
		}
	}
	m.family.Policies = nil
	for _, p := range policies { // a ladder's all start at the first stage, so own keeps its place
		if priced, ok := p.Limit(s, scores); ok {
			m.family.Policies = append(m.family.Policies, priced)
		}
	}
	if m.family.Policies == nil {
		m.family.Policies = []deferral.Policy{{}}
	}
	curve := m.family.Curve(s, scores)
	objectiveAt := t.objective(curve, objective)
	valueOf := func(i int) float64 { return objectiveAt(curve.KnotAt(m.family.Cut(i))) }
	if own < 0 {
		own = argMax(len(m.family.Policies), valueOf)
	}
	m.own, m.outcome.Fitted, m.outcome.Threshold = new(m.family.Cut(own)), true, Undefined()
	return m, valueOf(own), nil
}

// ladderSteps returns falling thresholds that spread over a curve, with a method's own among them.
func ladderSteps(c *deferral.Curve, own Number) []float64 {
	thresholds := []float64{math.Inf(1), math.Inf(-1)}
	for _, knot := range spreadKnots(c) {
		thresholds = append(thresholds, c.Threshold(knot))
	}
	if own.Defined() {
		thresholds = append(thresholds, float64(own))
	}
	slices.Sort(thresholds)
	slices.Reverse(thresholds)
	return slices.Compact(thresholds)
}
