package evaluate

import (
	"cmp"
	"context"
	"math"
	"slices"

	"handoff/internal/deferral"
	"handoff/internal/deferral/stats"
	"handoff/internal/fault"
)

// chosen is the policy that a method offers for a target.
type chosen struct {
	option
	certified bool
}

// meetTargets meets each target with one method. The user will choose among the rival methods after
// seeing their points, so each gets its share of the chance that a guarantee fails.
func (t *task) meetTargets(ctx context.Context, m method, options []option) ([]chosen, error) {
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
	c := calibrate(curve, t.calibration.units)
	var all []chosen
	for _, target := range t.spec.Targets {
		var budget float64
		if target = target.Resolved(); target.Cost == nil {
			budget = (1 - *target.Probability) / float64(t.rivals)
		}
		var p chosen
		switch {
		case target.Cost != nil:
			p.option = c.leastRisk(c.byRate(m, options), *target.Cost)
		case target.MaxDeferral != nil:
			p = c.maxDeferral(c.byRate(m, options), *target.MaxDeferral, budget)
		case len(options) == 0:
			return nil, fault.Inputf("the target %s needs held-out rows to order its thresholds, and there are none", target)
		case target.MinAccuracy != nil:
			p = c.minAccuracy(options, *target.MinAccuracy, budget)
		case !t.costKnown:
			return nil, fault.Inputf("the target %s needs a cost for every stage", target)
		default:
			holdout, err := t.holdout.system(ctx, m.chain)
			if err != nil {
				return nil, err
			}
			p = c.maxCost(options, dearestRows(holdout, curve.System), *target.MaxCost, budget)
		}
		p.Seen = seenAt(curve, c.knot(p.option))
		all = append(all, p)
	}
	return all, nil
}

func sortBy(options []option, key func(option) float64) {
	slices.SortStableFunc(options, func(a, b option) int { return cmp.Compare(key(a), key(b)) })
}

// calibration is a curve on the calibration rows, with its losses counted by independent unit: the
// rows of one patient weigh 1 together.
type calibration struct {
	curve                  *deferral.Curve
	test                   stats.RiskTest
	deferred, errors, paid []float64 // by knot
}

func calibrate(curve *deferral.Curve, units []int32) calibration {
	distinct, unitOf := unitIndex(units)
	sizes := make([]float64, len(distinct))
	for _, unit := range unitOf {
		sizes[unit]++
	}
	c := calibration{curve: curve, test: stats.RiskTest{Units: len(distinct), Fractional: len(distinct) < len(units)}}
	var deferred, errors, paid float64
	for row, quality := range curve.Stages[0].Quality {
		errors, paid = errors+(1-quality)/sizes[unitOf[row]], paid+curve.Cost(0, row)/sizes[unitOf[row]]
	}
	for knot := range curve.Cuts() {
		for _, m := range curve.Between(max(knot-1, 0), knot) {
			weight := 1 / sizes[unitOf[m.Row]]
			errors, paid = errors-weight*curve.SureGain(m), paid+weight*m.Cost
			deferred += weight * float64(min(m.To, 1)-min(m.From, 1))
		}
		c.deferred, c.errors, c.paid = append(c.deferred, deferred), append(c.errors, errors), append(c.paid, paid)
	}
	return c
}

func (c calibration) knot(o option) int { return c.curve.KnotAt(o.cut) }

// byRate returns policies by rising deferral rate, from one that never defers. A common threshold may
// be any that the calibration rows tell apart, as its rate only grows as it falls.
func (c calibration) byRate(m method, options []option) []option {
	if m.fitted() {
		options = append([]option{{Choice: Choice{Threshold: Undefined(), Fitted: &deferral.Policy{}}, cut: math.Inf(1)}}, options...)
		sortBy(options, func(o option) float64 { return o.rate })
		return options
	}
	options = make([]option, c.curve.Cuts())
	for knot := range options {
		options[knot] = thresholdOption(c.curve.Threshold(knot))
	}
	return options
}

// leastRisk returns the policy that minimises error + cost * deferral rate. With more than two
// stages the share of the extra cost that is spent stands for the rate.
func (c calibration) leastRisk(options []option, cost float64) option {
	return options[argMax(len(options), func(i int) float64 {
		knot := c.knot(options[i])
		return c.curve.Accuracy(knot) - cost*c.curve.Spent(knot)
	})]
}

// bestCertified tests policies in order, which certifies all before the first failure at once, and
// returns the most accurate of those. If there is none, it returns the first policy.
func (c calibration) bestCertified(options []option, fails func(option) bool) chosen {
	certified := slices.IndexFunc(options, fails)
	if certified < 0 {
		certified = len(options)
	}
	return chosen{options[argMax(certified, func(i int) float64 { return c.curve.Accuracy(c.knot(options[i])) })], certified > 0}
}

// maxDeferral returns the most accurate policy whose deferral rate is certified to be within limit.
// Never deferring needs no test.
func (c calibration) maxDeferral(options []option, limit, budget float64) chosen {
	p := c.bestCertified(options, func(o option) bool { return c.test.PValue(c.deferred[c.knot(o)], limit) > budget })
	return chosen{p.option, true}
}

// dearestRows returns the most that each stage costs on any row of some systems.
func dearestRows(systems ...deferral.System) []float64 {
	most := make([]float64, len(systems[0].Stages))
	for _, s := range systems {
		for stage := range most {
			for row := range s.Len() {
				most[stage] = max(most[stage], s.Cost(stage, row))
			}
		}
	}
	return most
}

// maxCost returns the most accurate policy whose mean cost is certified to be within limit. A mean
// can be bounded only if the rows are, so each stage is taken to cost no more than most.
func (c calibration) maxCost(options []option, most []float64, limit, budget float64) chosen {
	test := stats.RiskTest{Units: c.test.Units, Fractional: true}
	return c.bestCertified(options, func(o option) bool {
		p := o.Policy(len(most))
		least, dearest := 0.0, p.DearestPath(most)
		if len(p.Route) == 0 && c.curve.Stages[p.First].Cost == nil {
			least = most[p.First] // every row pays it
		}
		if dearest <= limit || limit <= least {
			return dearest > limit
		}
		above := c.paid[c.knot(o)] - least*float64(test.Units)
		return test.PValue(above/(dearest-least), (limit-least)/(dearest-least)) > budget
	})
}

// minAccuracy returns the cheapest policy that is certified to reach an accuracy. Accuracy is not
// monotone in cost, so the held-out rows fix the sequence of tests: the most accurate policy first,
// then ever cheaper ones. If the first fails, it is returned uncertified.
func (c calibration) minAccuracy(options []option, accuracy, budget float64) chosen {
	test := c.test
	test.Fractional = test.Fractional || slices.ContainsFunc(c.curve.Stages, func(o deferral.Outcome) bool { return o.Columns.Has(deferral.HasGrades) })
	order := make([]int, len(options))
	for i := range order {
		order[i] = i
	}
	slices.SortStableFunc(order, func(a, b int) int { return cmp.Compare(options[b].Seen.Accuracy, options[a].Seen.Accuracy) })
	best, cheapest := order[0], math.MaxInt
	for _, i := range order {
		if i > cheapest {
			continue // dearer than a certified policy, so not worth the risk of ending the sequence
		}
		if test.PValue(c.errors[c.knot(options[i])], 1-accuracy) > budget {
			break
		}
		best, cheapest = i, i
	}
	return chosen{options[best], cheapest != math.MaxInt}
}
