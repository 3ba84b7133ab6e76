package evaluate

import (
	"cmp"
	"context"
	"errors"
	"math"
	"slices"

	"handoff/internal/dataset"
	"handoff/internal/deferral"
	"handoff/internal/jobs/job"
)

// Remeasure gives each method of a result its value of a criterion, where it has one, and the
// influences behind it. A result cannot hold those of every criterion, so this reads the stages again:
// spec, data and in are those of the job that made the result.
func (r *Result) Remeasure(ctx context.Context, c Criterion, spec Spec, data *dataset.Data, in job.Inputs) error {
	spec.Targets = nil
	again, err := runDraws(ctx, evaluator{spec: spec, criterion: &c}, data, in, func(job.Progress) {})
	if err != nil {
		return err
	}
	if !slices.EqualFunc(r.Tasks, again.Tasks, func(a, b Task) bool { return len(a.Methods) == len(b.Methods) && slices.Equal(a.Units, b.Units) }) {
		return errors.New("the stored evaluation does not fit its inputs")
	}
	for i, task := range again.Tasks {
		for k, measured := range task.Methods {
			o := &r.Tasks[i].Methods[k]
			if o.Remeasured = measured.Remeasured; o.Remeasured != nil && !o.Value(c.Name).Defined() {
				o.add(c.Name, measured.Value(c.Name))
			}
		}
	}
	return nil
}

// remeasure is measure for the evaluator's criterion alone.
func (t *task) remeasure(ctx context.Context, m method) (Outcome, error) {
	o, criterion := m.outcome, *t.criterion
	c, err := m.curve(ctx, t.test)
	if err != nil {
		return o, err
	}
	found := func(value float64, influence []float64) {
		o.add(criterion.Name, Number(value))
		o.Remeasured = t.byUnit(influence)
	}
	if criterion.Name == MetricSystemAccuracy {
		if own := *cmp.Or(m.own, new(float64(o.Threshold))); !math.IsNaN(own) {
			knot := c.KnotAt(own)
			found(c.Accuracy(knot), c.InfluenceAt(knot))
		}
		return o, nil
	}
	knots, err := t.reachable(ctx, m, c)
	if err != nil {
		return o, err
	}
	switch first, last := c.Costs[0], c.Costs[len(c.Costs)-1]; {
	case criterion.Name == AreaToLast:
		if t.costKnown && last > first {
			f := c.OverCost(knots, first, last)
			found(f.Area(), f.Influence())
		}
	case criterion.IsArea():
		f := c.OverSpent(knots).UpTo(criterion.Share)
		found(f.Area(), f.Influence())
	default:
		found(c.OverSpent(knots).AccuracyAt(criterion.Share))
	}
	return o, nil
}

// reachable returns the knots of a method's curve that its area runs through.
func (t *task) reachable(ctx context.Context, m method, c *deferral.Curve) ([]int, error) {
	if !m.fitted() {
		return c.Knots(), nil
	}
	options, err := t.options(ctx, m)
	var knots []int
	for _, p := range options {
		knots = append(knots, c.KnotAt(p.cut))
	}
	if c.OneStep() {
		knots = append(knots, c.KnotAt(math.Inf(-1)))
	}
	return knots, err
}
