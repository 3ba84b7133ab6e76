package evaluate

import (
	"fmt"
	"strconv"
	"strings"
)

// AreaToLast is the mean accuracy over the costs from the first stage's to the last stage's own.
const AreaToLast = MetricArea + "@last"

// Criterion is a metric in which methods can be compared, as the effect of each test row on it is known.
type Criterion struct {
	// Name is area, cost_area, system_accuracy, area@last, area@R or accuracy@R.
	Name string
	// Share is R: a deferral rate or, with three or more stages, a share of the range of cost.
	Share float64
}

// ParseCriterion reads the name of a criterion.
func ParseCriterion(name string) (Criterion, error) {
	c := Criterion{Name: name}
	base, share, partial := strings.Cut(name, "@")
	switch {
	case c.Stored() || name == MetricSystemAccuracy || name == AreaToLast:
		return c, nil
	case !partial || base != MetricArea && base != MetricAccuracy:
		return c, fmt.Errorf("unknown metric %q. Allowed: area, area@0.3, area@last, accuracy@0.2, system_accuracy, cost_area", name)
	}
	var err error
	if c.Share, err = strconv.ParseFloat(share, 64); err != nil || !(c.Share > 0 && c.Share <= 1) {
		return c, fmt.Errorf("%s needs a deferral rate above 0 and at most 1 after the @, as in %s@0.3", name, base)
	}
	return c, nil
}

// Stored reports whether a Result holds the criterion's influences. The others need Remeasure.
func (c Criterion) Stored() bool { return c.Name == MetricArea || c.Name == MetricCostArea }

// IsArea reports whether the criterion is a mean over a stretch of the curve.
func (c Criterion) IsArea() bool { return strings.Contains(c.Name, MetricArea) }

// Influence returns the effect of each of Task.Units on a method's value of the criterion.
func (c Criterion) Influence(o *Outcome) []float32 {
	switch c.Name {
	case MetricArea:
		return o.Influence
	case MetricCostArea:
		return o.CostInfluence
	}
	return o.Remeasured
}
