package evaluate

import (
	"cmp"
	"context"
	"math"
	"slices"
	"sort"

	"handoff/internal/deferral"
	"handoff/internal/deferral/stats"
	"handoff/internal/fault"
)

// operatingPoints meets each target with one method. The user will choose among rivals methods
// after seeing their points, so each gets that share of the chance that a guarantee fails.
func (t *task) operatingPoints(ctx context.Context, m method, test *deferral.Curve, rivals int) ([]OperatingPoint, error) {
	if len(t.spec.Targets) == 0 || m.outcome.Diagnostic {
		return nil, nil
	}
	if t.calibration.empty() {
		return nil, fault.Inputf("targets need calibration rows with a label and an answer from every stage, and there are none")
	}
	curve, err := m.curve(ctx, t.calibration)
	if err != nil {
		return nil, err
	}
	calibrated := calibrate(curve, t.calibration.units)
	var points []OperatingPoint
	for _, target := range t.spec.Targets {
		point := OperatingPoint{Target: target.Resolved()}
		var threshold float64
		switch {
		case target.Cost != nil:
			threshold = calibrated.leastRisk(*target.Cost)
		case target.MaxDeferral != nil:
			threshold, point.Certified = calibrated.maxDeferral(*target.MaxDeferral, point.budget(rivals)), true
		case t.holdout.empty():
			return nil, fault.Inputf("the target %s needs held-out rows to order its thresholds, and there are none", target)
		default:
			holdout, err := m.curve(ctx, t.holdout)
			if err != nil {
				return nil, err
			}
			threshold, point.Certified = calibrated.minAccuracy(holdout, *target.MinAccuracy, point.budget(rivals))
		}
		point.Threshold = Number(threshold)
		point.Test = t.sample(test, deferral.Position{Knot: test.KnotAt(threshold)}, nil)
		points = append(points, point)
	}
	return points, nil
}

func (p OperatingPoint) budget(rivals int) float64 {
	return (1 - *p.Target.Probability) / float64(rivals)
}

// calibration is a curve on the calibration rows, with its losses counted by independent unit: the
// rows of one patient weigh 1 together.
type calibration struct {
	curve            *deferral.Curve
	test             stats.RiskTest
	deferred, errors []float64 // by knot
}

func calibrate(curve *deferral.Curve, units []int32) calibration {
	distinct, unitOf := unitIndex(units)
	sizes := make([]float64, len(distinct))
	for _, unit := range unitOf {
		sizes[unit]++
	}
	c := calibration{curve: curve, test: stats.RiskTest{Units: len(distinct), Fractional: len(distinct) < len(units)}}
	var deferred, errors float64
	for row, label := range curve.Labels {
		errors += (1 - curve.Outputs[0][row].Correct(label)) / sizes[unitOf[row]]
	}
	for knot := range curve.Cuts() {
		for _, m := range curve.Between(max(knot-1, 0), knot) {
			weight := 1 / sizes[unitOf[m.Row]]
			errors -= weight * float64(m.Gain)
			if m.From == 0 {
				deferred += weight
			}
		}
		c.deferred, c.errors = append(c.deferred, deferred), append(c.errors, errors)
	}
	return c
}

// leastRisk returns the threshold that minimises error + cost * deferral rate. With more than two
// stages the share of the extra cost that is spent stands for the rate.
func (c calibration) leastRisk(cost float64) float64 {
	return c.curve.Threshold(argMax(c.curve.Cuts(), func(knot int) float64 {
		return c.curve.Accuracy(knot) - cost*c.curve.Spent(knot)
	}))
}

// maxDeferral returns the most accurate threshold whose deferral rate is certified to be within
// limit. The rate only grows as the threshold falls, so testing from the top down certifies all
// thresholds before the first failure at once. Never deferring needs no test.
func (c calibration) maxDeferral(limit, budget float64) float64 {
	certified := sort.Search(len(c.deferred), func(knot int) bool { return c.test.PValue(c.deferred[knot], limit) > budget })
	return c.curve.Threshold(argMax(certified, c.curve.Accuracy))
}

// minAccuracy returns the cheapest threshold that is certified to reach an accuracy. Accuracy is
// not monotone in the threshold, so the held-out rows fix the sequence of tests: the most accurate
// threshold first, then ever cheaper ones. If the first fails, it is returned uncertified.
func (c calibration) minAccuracy(holdout *deferral.Curve, accuracy, budget float64) (float64, bool) {
	knots := spreadKnots(holdout)
	slices.SortStableFunc(knots, func(a, b int) int { return cmp.Compare(holdout.Accuracy(b), holdout.Accuracy(a)) })
	threshold, cheapest := holdout.Threshold(knots[0]), math.MaxInt
	for _, knot := range knots {
		if knot > cheapest {
			continue // dearer than a certified threshold, so not worth the risk of ending the sequence
		}
		candidate := holdout.Threshold(knot)
		if c.test.PValue(c.errors[c.curve.KnotAt(candidate)], 1-accuracy) > budget {
			break
		}
		threshold, cheapest = candidate, knot
	}
	return threshold, cheapest != math.MaxInt
}
