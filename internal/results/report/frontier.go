package report

import (
	"cmp"
	"fmt"
	"math"
	"slices"
	"sort"
	"strconv"

	"gonum.org/v1/gonum/floats"

	"handoff/internal/deferral/evaluate"
	"handoff/internal/deferral/stats"
	"handoff/internal/results/figure"
	"handoff/internal/results/typeset"
)

// frontiers returns frontier.csv, and policies.csv with the same policies in words.
func (s *sweep) frontiers() (figures, words sheet) {
	columns, stages := []string{"seed", "method", "task", "policy", "cost", "accuracy"}, 2
	for _, p := range s.points {
		for _, q := range p.panels {
			stages = max(stages, len(q.stages))
		}
	}
	for stage := range stages {
		columns = append(columns, fmt.Sprint("share_", stage+1))
	}
	figures, words = s.newSheet(columns...), s.newSheet("seed", "method", "task", "policy", "threshold", "description")
	for _, p := range s.points {
		for _, t := range p.trials {
			for i, m := range t.Methods {
				for policy, c := range m.Frontier {
					key := []string{seedText(t.seed), t.methods[i], t.Name, strconv.Itoa(policy)}
					row := append(slices.Clone(key), number(c.Test.MeanCost), number(c.Test.Accuracy))
					for _, share := range shares(c.Test) {
						row = append(row, number(share))
					}
					figures.add(p, append(row, make([]string, stages)...)[:len(columns)]...)
					words.add(p, append(key, typeset.Exact(float64(c.Threshold)), t.describe(m, c))...)
				}
			}
		}
	}
	return figures, words
}

// shares returns the share of the rows that each stage answers.
func shares(s evaluate.Sample) []evaluate.Number {
	if s.Shares == nil {
		return []evaluate.Number{1 - s.Rate, s.Rate}
	}
	return s.Shares
}

// describe puts one of a method's policies into words.
func (t trial) describe(m evaluate.Outcome, c evaluate.Choice) string {
	policy := c.Policy(len(t.stages))
	return policy.Describe(t.names.Stages, m.Units)
}

// quality is what the trial's figures call the mean quality.
func (t trial) quality() string {
	if t.names.Agreement {
		return "agreement"
	}
	return "accuracy"
}

// amount writes a cost in the user's unit, whose size may be anything.
func amount[T ~float64](cost T) string {
	if cost >= 1000 && cost < 1e6 {
		return strconv.FormatFloat(float64(cost), 'f', 0, 64)
	}
	return strconv.FormatFloat(float64(cost), 'g', 4, 64)
}

// byCost returns what a method's policies did on the test rows, from the cheapest there.
func byCost(m evaluate.Outcome) []evaluate.Sample {
	points := make([]evaluate.Sample, len(m.Frontier))
	for i, c := range m.Frontier {
		points[i] = c.Test
	}
	slices.SortStableFunc(points, func(a, b evaluate.Sample) int { return cmp.Compare(a.MeanCost, b.MeanCost) })
	return points
}

// accuracyAt reads a frontier at a cost, as deferral.Frontier does.
func accuracyAt(points []evaluate.Sample, cost evaluate.Number) evaluate.Number {
	if len(points) == 0 {
		return evaluate.Undefined()
	}
	i := sort.Search(len(points)-1, func(i int) bool { return points[i].MeanCost >= cost })
	if i == 0 || points[i].MeanCost <= cost {
		return points[i].Accuracy
	}
	a, b := points[i-1], points[i]
	return a.Accuracy + (b.Accuracy-a.Accuracy)*(cost-a.MeanCost)/(b.MeanCost-a.MeanCost)
}

// frontier returns the entry's accuracy as a function of the cost, and the costs that its policies span.
func (e entry) frontier() (at func(cost float64) stats.Summary, low, high float64) {
	var seeds [][]evaluate.Sample
	low, high = math.Inf(1), math.Inf(-1)
	for _, t := range e.trials {
		if points := byCost(t.Methods[e.index]); len(points) > 0 {
			seeds = append(seeds, points)
			low, high = min(low, float64(points[0].MeanCost)), max(high, float64(points[len(points)-1].MeanCost))
		}
	}
	return func(cost float64) stats.Summary {
		values := make([]float64, len(seeds))
		for i, points := range seeds {
			values[i] = float64(accuracyAt(points, evaluate.Number(cost)))
		}
		return stats.Moments(values)
	}, low, high
}

// stageCost summarises the mean cost of one of the panel's stages.
func (q *panel) stageCost(stage int) stats.Summary {
	return q.over(func(t trial) evaluate.Number {
		if t.Costs == nil {
			return evaluate.Undefined()
		}
		return evaluate.Number(t.Costs[stage])
	})
}

// frontierFigures returns the accuracy of the deployable policies against their cost in the user's
// unit, with each stage alone marked, if costs are known.
func (q *panel) frontierFigures() []Figure {
	const logSpan, steps = 8, 200
	if q.Costs == nil || len(q.Methods[q.Baseline].Frontier) == 0 {
		return nil
	}
	alone := figure.Series{Label: "one stage alone", Style: figure.Plain, Shape: figure.Named, Names: q.names.Stages}
	for stage := range q.stages {
		alone.X = append(alone.X, q.stageCost(stage).Mean)
		alone.Y = append(alone.Y, entry{q, stage, true}.metric(evaluate.MetricAccuracy).Mean)
	}
	cheapest := slices.Min(alone.X)
	p := figure.Panel{
		X: figure.Axis{Label: "Mean cost of an input", Log: cheapest > 0 && slices.Max(alone.X) >= logSpan*cheapest},
		Y: fractionAxis(capitalized(q.quality())),
	}
	for _, e := range q.shown() {
		at, low, high := e.frontier()
		if low > high {
			continue
		}
		s, costs := e.series(figure.Curve), floats.Span(make([]float64, steps), low, high)
		if p.X.Log && low > 0 {
			floats.LogSpan(costs, low, high)
		}
		for _, cost := range costs {
			extend(&s, cost, at(cost))
		}
		p.Series = append(p.Series, s)
	}
	p.Series = append(p.Series, alone)
	return []Figure{onePanel(q.family()+"frontier", capitalized(q.quality())+" on the test rows against cost, for policies fitted on the held-out rows", p)}
}

// sharedRange returns the mean, over the seeds, of the range of cost over which the rules are compared.
func (q *panel) sharedRange() evaluate.CostRange {
	var mean evaluate.CostRange
	for _, t := range q.trials {
		if t.Shared != nil {
			mean.Low, mean.High = mean.Low+t.Shared.Low/float64(len(q.trials)), mean.High+t.Shared.High/float64(len(q.trials))
		}
	}
	return mean
}

// costTable lists what each rule achieves over the shared range of cost, and at three budgets.
func costTable(methods []entry) typeset.Table {
	q := methods[0].panel
	if q.Shared == nil {
		return typeset.Table{}
	}
	shared := q.sharedRange()
	columns := []column{metricColumn("mean", evaluate.MetricCostArea)}
	for _, share := range []float64{0.1, 0.2, 0.5} {
		cost := shared.Low + share*(shared.High-shared.Low)
		columns = append(columns, column{header: "at " + amount(cost), value: func(e entry) stats.Summary {
			at, _, _ := e.frontier()
			return at(cost)
		}})
	}
	caption := fmt.Sprintf("%s for a budget: the mean over costs from %s to %s, and at three of them",
		capitalized(q.quality()), amount(shared.Low), amount(shared.High))
	return entryTable(caption, "method", methods, columns...)
}
