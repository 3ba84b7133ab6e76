package evaluate

import (
	"math"
	"slices"

	"handoff/internal/deferral"
	"handoff/internal/deferral/stats"
)

// sample reads a position off a curve. ranks is nil where AU-ROC and AU-PR are not wanted.
func (t *task) sample(c *deferral.Curve, at deferral.Position, ranks *rankSweep) Sample {
	s := Sample{
		Rate: Number(at.Of(c.Rate)), Accuracy: Number(at.Of(c.Accuracy)),
		RelativeCost: Undefined(), MeanCost: Undefined(), AUROC: Undefined(), AUPR: Undefined(),
	}
	if t.costKnown {
		s.RelativeCost, s.MeanCost = Number(at.Of(c.RelativeCost)), Number(at.Of(c.MeanCost))
	}
	if ranks != nil {
		s.AUROC = Number(at.Of(func(knot int) float64 { return ranks.at(knot).AUROC() }))
		s.AUPR = Number(at.Of(func(knot int) float64 { return ranks.at(knot).AUPR() }))
	}
	if stages := len(c.Costs); stages > 2 {
		s.Shares = make([]Number, stages)
		for stage := range stages {
			reached := Number(at.Of(func(knot int) float64 { return c.Reached(stage, knot) }))
			s.Shares[stage] = reached
			if stage > 0 {
				s.Shares[stage-1] -= reached
			}
		}
	}
	return s
}

// noKnot stands for the knot of a policy that a method lacks.
const noKnot = -1

// measureFitted completes the outcome of a fitted rule, whose curve is linear between its policies.
func (t *task) measureFitted(o Outcome, c *deferral.Curve, knots []int, own int, ranks *rankSweep) Outcome {
	if c.OneStep() { // the curve is over the deferral rate, and so ends with as many rows handed on as can be
		knots = append(slices.Clip(knots), c.KnotAt(math.Inf(-1)))
	}
	rule, _ := deferral.Lookup(o.Rule)
	f, overRate, overCost := c.OverSpent(knots), c.OverRate(knots), c.OverAllCosts(knots)
	for step := range Steps + 1 {
		x := float64(step) / Steps
		if c.OneStep() || rule.Fit == nil { // along a common threshold, the rate tells the policies apart
			o.ByRate = append(o.ByRate, t.sample(c, overRate.Find(x), nil))
			o.ByRate[step].Rate = Number(x)
		}
		if len(c.Costs) > 2 {
			o.ByCost = append(o.ByCost, t.sample(c, overCost.Find(x), nil))
		}
	}
	o.add(MetricArea, Number(f.Area()))
	t.measureOwn(&o.Measures, c, own, f.RowAreas(), ranks)
	if o.Own != nil && t.costKnown {
		o.add(metricMeanCost, o.Own.Test.MeanCost)
	}
	o.Influence = t.byUnit(f.Influence())
	return o
}

// byUnit sums the test rows' effects on a mean by unit.
func (t *task) byUnit(effects []float64) []float32 {
	sums := make([]float32, t.unitCount)
	for row, effect := range effects {
		sums[t.unitOf[row]] += float32(effect / float64(len(effects)))
	}
	return sums
}

// measureCurve completes the outcome of a method with one threshold, from its curve on the test rows.
func (t *task) measureCurve(o Outcome, c *deferral.Curve, ranks *rankSweep) Outcome {
	o.Influence = t.byUnit(c.Influence())
	for step := range Steps + 1 {
		x := float64(step) / Steps
		o.ByRate = append(o.ByRate, t.sample(c, c.Find(c.Rate, x), ranks))
		o.ByRate[step].Rate = Number(x)
		if len(c.Costs) > 2 {
			o.ByCost = append(o.ByCost, t.sample(c, c.Find(c.Spent, x), nil))
		}
	}
	o.add(MetricArea, Number(c.Area()))
	if ranks != nil {
		o.addOverCoverage(MetricAUROC, func(s Sample) Number { return s.AUROC })
		o.addOverCoverage(MetricAUPR, func(s Sample) Number { return s.AUPR })
	}
	own := noKnot
	if o.Threshold.Defined() {
		own = c.KnotAt(float64(o.Threshold))
	}
	t.measureOwn(&o.Measures, c, own, c.RowAreas(), ranks)
	return o
}

// measureOwn adds the figures of a method's own policy, if it has one, and the areas by group and class.
func (t *task) measureOwn(m *Measures, c *deferral.Curve, knot int, areas []float64, ranks *rankSweep) {
	stages := make([]int8, c.Len())
	if knot == noKnot {
		t.addParts(m, t.count(c.System, stages, areas), tally.meanArea)
		return
	}
	c.Advance(stages, 0, knot)
	counts := t.count(c.Credited(stages), stages, areas)
	m.Metrics = append(m.Metrics, counts.all.system()...)
	if ranks != nil {
		m.addRanking(ranks.at(knot))
	}
	t.addDiscrimination(m, counts)
	t.addParts(m, counts, func(n tally) []Metric { return append(n.meanArea(), n.system()...) })
	t.addMembers(m, c.System, stages)
}

// addOverCoverage adds the mean, by the trapezoid rule, and the maximum of a sampled quantity.
func (o *Outcome) addOverCoverage(name string, value func(Sample) Number) {
	sum, highest := -(value(o.ByRate[0])+value(o.ByRate[Steps]))/2, Number(math.Inf(-1))
	for _, s := range o.ByRate {
		sum, highest = sum+value(s), max(highest, value(s))
	}
	o.add(name+SuffixMean, sum/Steps)
	o.add(name+SuffixMax, highest)
}

func (m *Measures) addRanking(r *stats.Ranking) {
	m.add(MetricAUROC, Number(r.AUROC()))
	m.add(MetricAUPR, Number(r.AUPR()))
}

// measureStage measures one stage alone, on the test rows that it answers.
func (t *task) measureStage(s deferral.System, stage int) Measures {
	s.Stages = s.Stages[stage : stage+1]
	counts := t.count(s, aloneOn(&s.Stages[0], 0), nil)
	accuracy := func(n tally) []Metric { return []Metric{{Name: MetricAccuracy, Value: ratio(n.keptRight, n.rows)}} }
	m := Measures{Metrics: accuracy(counts.all)}
	if t.chain[stage].Name != "" {
		m.add(metricAnswered, Number(counts.all.rows))
	}
	if t.votes != nil {
		m.addRanking(t.votes.rank(aloneOn(&s.Stages[0], int8(stage))))
	}
	t.addDiscrimination(&m, counts)
	t.addParts(&m, counts, func(n tally) []Metric { return append(accuracy(n), Metric{Name: "rows", Value: Number(n.rows)}) })
	return m
}
