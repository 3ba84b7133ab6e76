package report

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"gonum.org/v1/gonum/floats"

	"handoff/internal/deferral/evaluate"
	"handoff/internal/deferral/methods"
	"handoff/internal/deferral/stats"
	"handoff/internal/results/figure"
	"handoff/internal/results/typeset"
)

// experts lists the named experts to whom an entry's own policy may send rows.
func (e entry) experts() []string {
	var names []string
	for _, m := range e.measures(e.trial).Metrics {
		if name, is := strings.CutPrefix(m.Name, evaluate.PrefixShare); is && m.Of == "" {
			names = append(names, name)
		}
	}
	return names
}

// mostBriefStages is the most stages for which the terminal lists what each expert is sent.
const mostBriefStages = 6

// unansweredColumn is empty unless some method sends rows to an expert who did not answer them.
func unansweredColumn(entries []entry) column {
	c := metricColumn("unanswered", evaluate.MetricUnanswered)
	if !slices.ContainsFunc(entries, func(e entry) bool { return c.value(e).Mean > 0 }) {
		c.value = func(entry) stats.Summary { return stats.Summary{} }
	}
	return c
}

// teamTable lists what each method sends to each expert, and how they do on it.
func teamTable(entries []entry) typeset.Table {
	table := typeset.Table{
		Caption: "What each expert is sent, and their accuracy on the rows of it that they answered; means over the seeds",
		Header:  []string{"method", "expert", "share", "rows answered", "accuracy", "95% interval"},
		Labels:  2,
	}
	for _, e := range entries {
		for _, name := range e.experts() {
			share, rows := e.metric(evaluate.PrefixShare+name).Mean, e.metric(evaluate.PrefixAnswered+name).Mean
			if share == 0 {
				continue
			}
			row := labelCells(e.label(), name, e.look.fraction("", share), fmt.Sprintf("%.0f", rows), "", "")
			if accuracy := e.metric(evaluate.PrefixAccuracy + name); accuracy.N > 0 {
				n := max(int(rows+0.5), 1) // seeds share their rows, so the interval is that of one seed
				interval := stats.Proportion(int(accuracy.Mean*float64(n)+0.5), n)
				row[4].Text, row[5].Text = e.look.fraction("", accuracy.Mean), e.look.fraction("", interval.Low)+" to "+e.look.fraction("", interval.High)
			}
			table.Rows = append(table.Rows, row)
		}
	}
	return table
}

// teamFigures returns, for each method that shares rows out by what they are, who gets which class, and which group.
func (q *panel) teamFigures() []Figure {
	const mostParts = 30 // of those with the most rows sent
	var all []Figure
	for _, kind := range []struct {
		noun    string
		metrics func(evaluate.Measures) []evaluate.Metric
	}{
		{"class", func(m evaluate.Measures) []evaluate.Metric { return m.Classes }},
		{"group", func(m evaluate.Measures) []evaluate.Metric { return m.Metrics }},
	} {
		f := figure.Figure{Columns: 1}
		for _, e := range q.shown() {
			if experts := e.experts(); len(experts) > 1 && !methods.Lookup(e.name()).Lottery {
				parts, shares := e.sharesByPart(experts, kind.metrics)
				if parts, shares = busiest(parts, shares, mostParts); len(parts) > 0 {
					f.Panels = append(f.Panels, sharePanel(e.label(), experts, parts, shares))
				}
			}
		}
		if f.Panels != nil {
			all = append(all, Figure{
				File: q.family() + "who-gets-which-" + kind.noun, plot: f,
				Caption: "The share of each " + kind.noun + " that each expert is sent; a model keeps the rest",
			})
		}
	}
	return all
}

// sharesByPart returns the classes or groups, and the mean share of each that each expert is sent.
func (e entry) sharesByPart(experts []string, metrics func(evaluate.Measures) []evaluate.Metric) (parts []string, shares [][]float64) {
	type key struct{ part, metric string }
	values := map[key][]float64{}
	for i, t := range e.trials {
		for _, m := range metrics(e.measures(t)) {
			k := key{m.Of, m.Name}
			if values[k] = append(values[k], float64(m.Value)); i == 0 && m.Of != "" && m.Name == evaluate.PrefixShare+experts[0] {
				parts = append(parts, m.Of)
			}
		}
	}
	shares = make([][]float64, len(parts))
	for i, part := range parts {
		shares[i] = make([]float64, len(experts))
		for j, name := range experts {
			if s := stats.Summarize(values[key{part, evaluate.PrefixShare + name}]); s.N > 0 {
				shares[i][j] = s.Mean
			}
		}
	}
	return parts, shares
}

// busiest keeps, in their order, the parts of which the experts are sent most.
func busiest(parts []string, shares [][]float64, most int) ([]string, [][]float64) {
	if len(parts) <= most {
		return parts, shares
	}
	totals, order := make([]float64, len(parts)), make([]int, len(parts))
	for i := range totals {
		totals[i] = -floats.Sum(shares[i])
	}
	floats.ArgsortStable(totals, order)
	slices.Sort(order[:most])
	keptParts, keptShares := make([]string, most), make([][]float64, most)
	for i, at := range order[:most] {
		keptParts[i], keptShares[i] = parts[at], shares[at]
	}
	return keptParts, keptShares
}

// sharePanel stacks the experts' shares of each part.
func sharePanel(method string, experts, parts []string, shares [][]float64) figure.Panel {
	p := figure.Panel{Title: method, Y: fractionAxis("Share sent", 0, 1)}
	for j, name := range experts {
		s := figure.Series{Label: name, Style: j, Shape: figure.Bars, Names: parts}
		for i := range parts {
			s.X, s.Y = append(s.X, float64(i)), append(s.Y, shares[i][j])
		}
		p.Series = append(p.Series, s)
	}
	return p
}

// teamSaving sets what a policy did on the test rows against the first model alone, and the best expert alone.
func (t trial) teamSaving(test evaluate.Sample) string {
	accuracy := func(stage int) evaluate.Number { return t.Stages[stage].Value(evaluate.MetricAccuracy) }
	best := len(t.Stages) - 1
	for stage := len(t.Stages) - t.Team; stage < len(t.Stages); stage++ {
		if cmp.Less(accuracy(best), accuracy(stage)) { // that of one who answered no test row is NaN, and least
			best = stage
		}
	}
	return fmt.Sprintf("on the test rows its %s is %.1f%%, where %s alone has %.1f%% and the best expert alone, %s, %.1f%%; "+
		"it hands on %.1f%% of the inputs, at a mean cost of %s", t.quality(), 100*test.Accuracy, t.names.Stages[0], 100*accuracy(0),
		t.names.Stages[best], 100*accuracy(best), 100*test.Rate, amount(test.MeanCost))
}
