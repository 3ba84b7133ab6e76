package report

import (
	"cmp"
	"slices"

	"handoff/internal/deferral/evaluate"
	"handoff/internal/deferral/stats"
	"handoff/internal/results/typeset"
)

// sweptMetric is a metric that is compared across points.
type sweptMetric struct{ name, title string }

func (s *sweep) sweptMetrics() []sweptMetric {
	names := []string{
		evaluate.MetricArea, evaluate.MetricSystemAccuracy, evaluate.MetricCoverage,
		evaluate.MetricClassifierAccuracy, evaluate.MetricExpertAccuracy, evaluate.MetricDiscrimination,
	}
	if chosen := s.look.Metric; chosen != "" {
		names = append([]string{chosen}, slices.DeleteFunc(names, func(name string) bool { return name == chosen })...)
	}
	overCost := slices.ContainsFunc(s.points, func(p *point) bool { return slices.ContainsFunc(p.panels, (*panel).overCost) })
	metrics := make([]sweptMetric, len(names))
	for i, name := range names {
		if metrics[i] = (sweptMetric{name, s.look.metric(name, overCost)}); s.look.Labels[name] == "" {
			metrics[i].title = capitalized(metrics[i].title)
		}
	}
	return metrics
}

// valueCells returns the point's value of each swept key.
func (s *sweep) valueCells(p *point) []typeset.Cell {
	cells := labelCells(p.Values...)
	for i, key := range s.keys {
		cells[i].Text = s.look.value(key, p.Values[i])
	}
	return cells
}

// tasks returns the names of the tasks of all points.
func (s *sweep) tasks() []string {
	var names []string
	for _, p := range s.points {
		for _, name := range p.tasks() {
			if !slices.Contains(names, name) {
				names = append(names, name)
			}
		}
	}
	return names
}

// lineUp returns one entry for each method that has the metric at any of the points, and by point
// its entries in the same order. An entry that a point lacks has no panel.
func lineUp(points []*point, task, metric string) (methods []entry, byPoint [][]entry) {
	var all []entry
	measured := map[string]bool{}
	for _, p := range points {
		for _, e := range p.entries(task, false) {
			if _, seen := measured[e.name()]; !seen {
				all = append(all, e)
			}
			measured[e.name()] = measured[e.name()] || e.metric(metric).N > 0
		}
	}
	places := map[string]int{}
	for _, e := range listed(all, points[0].look.Methods) {
		if measured[e.name()] {
			places[e.name()], methods = len(methods), append(methods, e)
		}
	}
	for _, p := range points {
		entries := make([]entry, len(methods))
		for _, e := range p.entries(task, false) {
			if place, ok := places[e.name()]; ok {
				entries[place] = e
			}
		}
		byPoint = append(byPoint, entries)
	}
	return methods, byPoint
}

// tables returns the tables that span all points.
func (s *sweep) tables() []Table {
	var all []Table
	add := func(file string, t typeset.Table) {
		if len(t.Rows) > 0 && len(t.Header) > t.Labels {
			all = append(all, Table{Table: t, File: file})
		}
	}
	if len(s.points) > 1 {
		for _, task := range s.tasks() {
			for _, metric := range s.sweptMetrics() {
				add(join("_", "sweep-"+metric.name, task), s.metricTable(task, metric))
			}
		}
	}
	add("auroc-gain", s.gainTable(evaluate.MetricAUROC, "AU-ROC"))
	add("aupr-gain", s.gainTable(evaluate.MetricAUPR, "AU-PR"))
	return all
}

func (s *sweep) metricTable(task string, metric sweptMetric) typeset.Table {
	methods, byPoint := lineUp(s.points, task, metric.name)
	table := typeset.Table{
		Caption: join(": ", s.look.name(task), metric.title+" by sweep point"),
		Header:  slices.Clone(s.keys),
		Labels:  len(s.keys),
	}
	for _, e := range methods {
		table.Header = append(table.Header, e.label())
	}
	for i, p := range s.points {
		cells := metricColumn("", metric.name).cells(byPoint[i])
		table.Rows = append(table.Rows, append(s.valueCells(p), cells...))
	}
	return table
}

// gainTable is the CheXpert table of Mozannar and Sontag (2020): by task, how much more AU-ROC or
// AU-PR each method has than the baseline, which by default is their "Confidence" if that ran.
func (s *sweep) gainTable(metric, title string) typeset.Table {
	tasks := s.tasks()
	table := typeset.Table{
		Caption: "Gain in " + title + " over the baseline: of the mean over all coverages; of the maximum",
		Header:  slices.Concat(s.keys, []string{"method", "baseline"}),
		Labels:  len(s.keys) + 2,
	}
	for _, task := range tasks {
		if task == "" {
			task = title
		}
		table.Header = append(table.Header, task)
	}
	for _, p := range s.points {
		rows := map[string][]typeset.Cell{}
		for _, q := range p.panels {
			baseline := slices.Index(q.methods, cmp.Or(s.look.Baseline, "compare-confidence"))
			if baseline < 0 {
				baseline = q.Baseline
			}
			for _, e := range q.shown() {
				i, name := e.index, e.name()
				gain := func(metric string) stats.Summary {
					return q.over(func(t trial) evaluate.Number {
						return t.Methods[i].Value(metric) - t.Methods[baseline].Value(metric)
					})
				}
				mean := gain(metric + evaluate.SuffixMean)
				if q.cascade || i == baseline || mean.N == 0 {
					continue
				}
				if rows[name] == nil {
					rows[name] = slices.Concat(s.valueCells(p), labelCells(e.label(), q.methods[baseline]), make([]typeset.Cell, len(tasks)))
					table.Rows = append(table.Rows, rows[name])
				}
				cell := &rows[name][table.Labels+slices.Index(tasks, q.Name)]
				cell.Text = s.look.meanAndStd(mean) + "; " + s.look.fraction("", gain(metric+evaluate.SuffixMax).Mean)
			}
		}
	}
	return withOneBaseline(table, len(s.keys)+1, s.look.name)
}

// withOneBaseline moves a column of baselines into the table's note, if they are all the same.
func withOneBaseline(t typeset.Table, column int, name func(string) string) typeset.Table {
	if len(t.Rows) == 0 || slices.ContainsFunc(t.Rows, func(row []typeset.Cell) bool { return row[column] != t.Rows[0][column] }) {
		return t
	}
	t.Note = "The baseline is " + name(t.Rows[0][column].Text) + "."
	return withoutColumn(t, column)
}
