package report

import (
	"fmt"
	"slices"

	"handoff/internal/deferral/evaluate"
	"handoff/internal/deferral/stats"
	"handoff/internal/results/typeset"
)

// How many columns of a metric, and of its gains, fit the width of a page beside their labels.
const (
	metricsPerBlock = 4
	gainsPerBlock   = 2
)

// sweptMetric is a metric that is compared across points.
type sweptMetric struct {
	name, title string
	better      sense
}

func sweptMetrics() []sweptMetric {
	return []sweptMetric{
		{evaluate.MetricArea, "Area", higher},
		{evaluate.MetricSystemAccuracy, "System accuracy", higher},
		{evaluate.MetricCoverage, "Coverage", neither},
	}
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
	places := map[string]int{}
	for _, p := range points {
		for _, e := range p.entries(task, false) {
			if _, ok := places[e.name()]; !ok && e.metric(metric).N > 0 {
				places[e.name()], methods = len(methods), append(methods, e)
			}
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
			for _, metric := range sweptMetrics() {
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
		Caption: join(": ", task, metric.title+" by sweep point"),
		Header:  slices.Clone(s.keys),
		Labels:  len(s.keys),
		Block:   metricsPerBlock,
	}
	for _, e := range methods {
		table.Header = append(table.Header, e.label())
	}
	for i, p := range s.points {
		cells := rankedCells(byPoint[i], metric.better, func(e entry) stats.Summary { return e.metric(metric.name) })
		table.Rows = append(table.Rows, append(labelCells(p.Values...), cells...))
	}
	return table
}

// gainTable is the CheXpert table of Mozannar and Sontag (2020): by task, how much more AU-ROC or
// AU-PR each method has than their "Confidence" baseline, or than model-confidence without that.
func (s *sweep) gainTable(metric, title string) typeset.Table {
	tasks := s.tasks()
	table := typeset.Table{
		Caption: "Gain in " + title + " over the baseline: of the mean over all coverages; of the maximum",
		Header:  slices.Concat(s.keys, []string{"method", "baseline"}),
		Labels:  len(s.keys) + 2,
		Block:   gainsPerBlock,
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
			baseline := slices.Index(q.methods, "compare-confidence")
			if baseline < 0 {
				baseline = q.Baseline
			}
			for i, name := range q.methods {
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
					labels := slices.Concat(p.Values, []string{entry{panel: q, index: i}.label(), q.methods[baseline]}, make([]string, len(tasks)))
					rows[name] = labelCells(labels...)
					table.Rows = append(table.Rows, rows[name])
				}
				cell := &rows[name][table.Labels+slices.Index(tasks, q.Name)]
				cell.Text = fmt.Sprintf("%s; %.4f", meanAndStd(mean), gain(metric+evaluate.SuffixMax).Mean)
			}
		}
	}
	return table
}
