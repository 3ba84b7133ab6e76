package evaluate

import (
	"context"
	"math"
	"slices"

	"handoff/internal/deferral"
	"handoff/internal/deferral/combine"
	"handoff/internal/deferral/stage"
	"handoff/internal/fault"
)

// method is a family of policies over some stages, ready to be measured.
type method struct {
	outcome Outcome // what is known before measuring
	chain   []Stage
	// family has no policies if they are one common threshold on its scores.
	family deferral.Family
	// moves stands in for the family of a diagnostic, which is no policy.
	moves func(deferral.System) []deferral.Move
	// own is the cut of the policy that takes the place of a threshold, where rows are shared out.
	own      *float64
	combiner *combine.Combiner
}

func (m method) fitted() bool { return m.family.Policies != nil }

// system returns the method's stages on some rows.
func (m method) system(ctx context.Context, r *rows) (deferral.System, error) {
	s, err := r.system(ctx, m.chain)
	switch {
	case err != nil:
		return s, err
	case slices.ContainsFunc(s.Stages[0].Quality, math.IsNaN): // the plain classifier chose the rows
		return s, fault.Inputf("a method's predictions lack an answer on some %s rows that defer.model answers", r.split)
	case m.combiner != nil:
		s = m.combiner.Apply(s)
	}
	return s, nil
}

// scores returns the method's scores on some rows, of which s is its system.
func (m method) scores(ctx context.Context, r *rows, s deferral.System) ([][]float64, error) {
	if r.split == stage.Holdout && m.family.HeldOut != nil {
		return m.family.HeldOut, nil
	}
	return r.scores(ctx, s, m.family.Scorers)
}

// curve returns what the method does on some rows.
func (m method) curve(ctx context.Context, r *rows) (*deferral.Curve, error) {
	system, err := m.system(ctx, r)
	if err != nil {
		return nil, err
	}
	if m.moves != nil {
		return deferral.NewCurve(system, m.moves(system)), nil
	}
	scores, err := m.scores(ctx, r, system)
	if err != nil {
		return nil, err
	}
	if m.fitted() && r.split == stage.Holdout {
		return m.family.Curve(deferral.Thin(system, scores)), nil
	}
	if m.fitted() {
		return m.family.Curve(system, scores), nil
	}
	return deferral.NewCurve(system, system.Pairwise(func(stage, row int) float64 { return scores[stage][row] })), nil
}

// option is one of a method's policies.
type option struct {
	Choice
	cut  float64 // the threshold at which the method's curves have it
	rate float64 // on the held-out rows
}

func thresholdOption(t float64) option { return option{Choice: Choice{Threshold: Number(t)}, cut: t} }

func seenAt(c *deferral.Curve, knot int) *Seen {
	return &Seen{Accuracy: c.Accuracy(knot), Cost: c.MeanCost(knot), Spent: c.Spent(knot)}
}

// options returns the policies that the held-out rows give a method, from the cheapest to the dearest.
// A diagnostic has none, unless a capacity makes its curve run through them.
func (t *task) options(ctx context.Context, m method) ([]option, error) {
	if t.holdout.empty() || m.outcome.Diagnostic && !m.fitted() || !t.reader.covers(m.family.Scorers, stage.Holdout) {
		return nil, nil
	}
	curve, err := m.curve(ctx, t.holdout)
	if err != nil {
		return nil, err
	}
	var options []option
	for i := range m.family.Policies {
		options = append(options, option{Choice: Choice{Threshold: Undefined(), Fitted: &m.family.Policies[i]}, cut: m.family.Cut(i)})
	}
	if !m.fitted() {
		for _, knot := range spreadKnots(curve) {
			options = append(options, thresholdOption(curve.Threshold(knot)))
		}
	}
	for i := range options {
		knot := curve.KnotAt(options[i].cut)
		options[i].Seen, options[i].rate = seenAt(curve, knot), curve.Rate(knot)
	}
	if m.fitted() {
		sortBy(options, func(o option) float64 { return o.Seen.Cost })
	}
	return options, nil
}

// measure returns all that is found of one method. Its policies are settled before it reads a test row.
func (t *task) measure(ctx context.Context, m method) (Outcome, error) {
	if t.criterion != nil {
		return t.remeasure(ctx, m)
	}
	options, err := t.options(ctx, m)
	if err != nil {
		return Outcome{}, err
	}
	chosen, err := t.meetTargets(ctx, m, options)
	if err != nil {
		return Outcome{}, err
	}
	curve, err := m.curve(ctx, t.test)
	if err != nil {
		return Outcome{}, err
	}
	o := m.outcome
	o.recipe = Recipe{Stages: inputsOf(m.chain), Scorers: m.family.Scorers, Combiner: m.combiner}
	for _, scorer := range m.family.Scorers {
		o.Units = append(o.Units, scorer.Unit(curve.System))
	}
	tested := func(p option) Choice {
		p.Test = t.sample(curve, deferral.Position{Knot: curve.KnotAt(p.cut)}, nil)
		return p.Choice
	}
	var knots []int
	ownKnot := noKnot
	for _, p := range options {
		o.Frontier, knots = append(o.Frontier, tested(p)), append(knots, curve.KnotAt(p.cut))
		if m.own != nil && p.cut == *m.own {
			o.Own, ownKnot = new(tested(p)), curve.KnotAt(p.cut)
		}
	}
	for i, p := range chosen {
		o.Points = append(o.Points, OperatingPoint{Target: t.spec.Targets[i].Resolved(), Choice: tested(p.option), Certified: p.certified})
	}
	if m.fitted() {
		o = t.measureFitted(o, curve, knots, ownKnot, t.rankSweep(m, curve))
	} else {
		o = t.measureCurve(o, curve, t.rankSweep(m, curve))
	}
	if o.Diagnostic { // it cannot be shipped, so it offers no policies
		o.Frontier = nil
	} else if t.shared != nil && len(knots) > 0 {
		frontier := curve.OverCost(knots, t.shared.Low, t.shared.High)
		o.add(MetricCostArea, Number(frontier.Area()))
		o.CostInfluence = t.byUnit(frontier.Influence())
	}
	return o, nil
}

// addSingle adds what one stage alone achieves over the shared range of cost.
func (t *task) addSingle(ctx context.Context, result *Task) error {
	rule, _ := deferral.Lookup(deferral.BestSingle)
	m, err := t.fit(ctx, rule)
	if err != nil {
		return err
	}
	single, err := t.measure(ctx, m)
	result.Shared, result.Single = t.shared, &Outcome{
		Measures: Measures{Metrics: single.Metrics}, Rule: single.Rule, Threshold: Undefined(),
		Frontier: single.Frontier, CostInfluence: single.CostInfluence,
	}
	return err
}
