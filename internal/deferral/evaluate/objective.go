package evaluate

import (
	"cmp"
	"context"
	"fmt"
)

// Objective is what tuning on the held-out rows maximises. One that is the name of a Criterion is
// measured on the curve, and so chooses only among candidates: a threshold is then for SystemAccuracy.
type Objective string

// The objectives that are measured at a method's threshold.
const (
	SystemAccuracy Objective = ""
	AUROC          Objective = "auroc" // of the system; binary tasks only
)

// ParseObjective reads the setting tune_for.
func ParseObjective(name string) (Objective, error) {
	switch o := Objective(name); {
	case name == MetricAccuracy || name == MetricSystemAccuracy:
		return SystemAccuracy, nil
	case !o.OnCurve():
		return o, nil
	}
	if c, err := ParseCriterion(name); err != nil || c.Share == 0 && name != MetricArea {
		return "", fmt.Errorf("cannot be %q. Allowed: accuracy, auroc, area, and area@R or accuracy@R with a deferral rate such as 0.3", name)
	}
	return Objective(name), nil
}

// OnCurve reports whether the objective is measured apart from any threshold.
func (o Objective) OnCurve() bool { return o != SystemAccuracy && o != AUROC }

// Metric returns the name that the results give the objective.
func (o Objective) Metric() string { return cmp.Or(string(o), MetricSystemAccuracy) }

// onCurve returns a method's value on the held-out rows of an objective that is OnCurve.
func (t *task) onCurve(ctx context.Context, m method, o Objective) (float64, error) {
	criterion, err := ParseCriterion(string(o))
	if err != nil {
		return 0, err
	}
	curve, err := m.curve(ctx, t.holdout)
	if err != nil {
		return 0, err
	}
	knots, err := t.reachable(ctx, m, curve)
	if err != nil {
		return 0, err
	}
	if criterion.IsArea() {
		return curve.OverSpent(knots).UpTo(cmp.Or(criterion.Share, 1)).Area(), nil
	}
	accuracy, _ := curve.OverSpent(knots).AccuracyAt(criterion.Share)
	return accuracy, nil
}
