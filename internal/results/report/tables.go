package report

import (
	"fmt"
	"slices"
	"strconv"
	"strings"

	"handoff/internal/deferral/evaluate"
	"handoff/internal/deferral/stats"
	"handoff/internal/results/typeset"
)

// Table is a table of the report.
type Table struct {
	typeset.Table
	File  string `json:"file"`           // under tables/, without the extension
	Brief bool   `json:"brief,omitzero"` // the terminal shows it too
}

func labelCells(labels ...string) []typeset.Cell {
	cells := make([]typeset.Cell, len(labels))
	for i, label := range labels {
		cells[i].Text = label
	}
	return cells
}

// column is one column of a table whose rows are entries.
type column struct {
	header string
	metric string // if it holds one
	value  func(entry) stats.Summary
}

func metricColumn(header, metric string) column {
	return column{header, metric, func(e entry) stats.Summary { return e.metric(metric) }}
}

// cells returns a cell for each entry. Only the verdict has evidence, so only its leads are marked.
func (c column) cells(entries []entry) []typeset.Cell {
	cells := make([]typeset.Cell, len(entries))
	for i, e := range entries {
		if e.panel != nil { // a point may lack a method
			cells[i] = typeset.Cell{Text: e.look.meanAndStd(c.value(e)), Best: e.leads[lead{e.name(), c.metric}]}
		}
	}
	return cells
}

func entryTable(caption, kind string, entries []entry, columns ...column) typeset.Table {
	table := typeset.Table{Caption: caption, Header: []string{kind}, Labels: 1}
	for _, e := range entries {
		table.Rows = append(table.Rows, labelCells(e.label()))
	}
	for _, c := range columns {
		table.Header = append(table.Header, c.header)
		for i, cell := range c.cells(entries) {
			table.Rows[i] = append(table.Rows[i], cell)
		}
	}
	table.Rows = slices.DeleteFunc(table.Rows, func(row []typeset.Cell) bool { return !slices.ContainsFunc(row[1:], filled) })
	return dropEmptyColumns(table)
}

func filled(c typeset.Cell) bool { return c.Text != "" }

func dropEmptyColumns(t typeset.Table) typeset.Table {
	for i := len(t.Header) - 1; i >= 0; i-- {
		if !slices.ContainsFunc(t.Rows, func(row []typeset.Cell) bool { return filled(row[i]) }) {
			t = withoutColumn(t, i)
		}
	}
	return t
}

func withoutColumn(t typeset.Table, i int) typeset.Table {
	t.Header = slices.Delete(t.Header, i, i+1)
	for r := range t.Rows {
		t.Rows[r] = slices.Delete(t.Rows[r], i, i+1)
	}
	if i < t.Labels {
		t.Labels--
	}
	return t
}

// tables returns the tables of one point. Their files are not yet safe as names.
func (p *point) tables() []Table {
	var all []Table
	for _, task := range p.tasks() {
		add := func(kind string, brief bool, t typeset.Table) {
			if len(t.Rows) > 0 {
				t.Caption = join(": ", p.look.name(task), t.Caption)
				all = append(all, Table{Table: t, File: join("_", kind, task, p.Label), Brief: brief})
			}
		}
		stages, methods := p.entries(task, true), p.entries(task, false)
		atThreshold := []column{
			metricColumn("AU-ROC", evaluate.MetricAUROC),
			metricColumn("AU-PR", evaluate.MetricAUPR),
			metricColumn("discrimination", evaluate.MetricDiscrimination),
		}
		add("stages", true, stageTable(stages, atThreshold))
		for _, rivals := range contests(methods) {
			add("cost", true, costTable(rivals))
			add("area", rivals[0].Shared == nil || p.look.Metric != "", areaTable(rivals))
		}
		add("system", true, entryTable("Accuracy and coverage at each method's own threshold", "method", methods,
			metricColumn("system", evaluate.MetricSystemAccuracy),
			metricColumn("coverage", evaluate.MetricCoverage),
			metricColumn("classifier", evaluate.MetricClassifierAccuracy),
			metricColumn("expert", evaluate.MetricExpertAccuracy),
			unansweredColumn(methods),
			atThreshold[2]))
		add("experts", len(stages) <= mostBriefStages, teamTable(methods))
		add("ranking", true, entryTable("AU-ROC and AU-PR of the system over all coverages", "method", methods,
			metricColumn("mean AU-ROC", evaluate.MetricAUROC+evaluate.SuffixMean),
			metricColumn("max AU-ROC", evaluate.MetricAUROC+evaluate.SuffixMax),
			metricColumn("mean AU-PR", evaluate.MetricAUPR+evaluate.SuffixMean),
			metricColumn("max AU-PR", evaluate.MetricAUPR+evaluate.SuffixMax)))
		add("targets", true, targetTable(methods))
		add("verdict", false, p.verdictTable(task))
		add("classes", false, classTable(stages))
		add("groups", false, p.groupTable(task))
	}
	return all
}

// stageTable lists each stage alone, with its cost if the rules are compared over cost.
func stageTable(stages []entry, more []column) typeset.Table {
	columns := append([]column{metricColumn(stages[0].quality(), evaluate.MetricAccuracy)}, more...)
	table := entryTable("Each stage alone", "stage", stages, columns...)
	if stages[0].Shared == nil || len(table.Rows) != len(stages) {
		return table
	}
	table.Header = append(table.Header, "mean cost")
	for i, e := range stages {
		var cost typeset.Cell
		if s := e.stageCost(e.index); s.N > 0 {
			cost.Text = amount(s.Mean)
		}
		table.Rows[i] = append(table.Rows[i], cost)
	}
	return table
}

// contests splits methods into those that can be compared.
func contests(methods []entry) [][]entry {
	var all [][]entry
	for _, e := range methods {
		at := slices.IndexFunc(all, func(rivals []entry) bool { return rivals[0].contest() == e.contest() })
		if at < 0 {
			at, all = len(all), append(all, nil)
		}
		all[at] = append(all[at], e)
	}
	return all
}

func areaTable(methods []entry) typeset.Table {
	caption := "Area, and " + methods[0].quality() + " at three deferral rates"
	if len(methods[0].stages) > 2 {
		caption = "Area, and " + methods[0].quality() + " at three shares of the range of cost"
	}
	if methods[0].Team > 1 {
		caption += ", deferring to the team"
	} else {
		caption += ", deferring to " + methods[0].stages[len(methods[0].stages)-1]
	}
	columns := []column{metricColumn("area", evaluate.MetricArea)}
	if c := methods[0].look.Criterion(); c.Share > 0 || c.Name == evaluate.AreaToLast {
		columns = slices.Insert(columns, 0, metricColumn(c.Name, c.Name))
	}
	for _, percent := range []int{10, 20, 50} {
		columns = append(columns, column{header: fmt.Sprintf("at %d%%", percent), value: func(e entry) stats.Summary {
			return e.sampled(percent*evaluate.Steps/100, true, sampleAccuracy)
		}})
	}
	return entryTable(caption, "method", methods, columns...)
}

func (p *point) verdictTable(task string) typeset.Table {
	table := typeset.Table{Header: []string{"method", "baseline", "metric", "difference", "95% interval"}, Labels: 3}
	var metrics []string
	for _, v := range p.compared {
		if v.Task != task {
			continue
		}
		if !slices.Contains(metrics, v.match.metricWords()) {
			metrics = append(metrics, v.match.metricWords())
		}
		for _, c := range v.Comparisons {
			row := labelCells(markDiagnostic(c.Method, c.Diagnostic), v.Baseline, v.Metric, p.look.fraction("+", float64(c.Difference)), p.look.interval(c))
			row[3].Best = c.wins()
			table.Rows = append(table.Rows, row)
		}
	}
	if table.Caption = "Paired difference from the baseline in " + strings.Join(metrics, ", or in "); len(metrics) == 1 {
		table = withoutColumn(table, 2)
	}
	return withOneBaseline(table, 1, p.look.name)
}

// groupTable lists each group's accuracy and, with its counts, its false-positive rate.
func (p *point) groupTable(task string) typeset.Table {
	type key struct{ method, group string }
	var shown []string
	for _, e := range slices.Concat(p.entries(task, true), p.entries(task, false)) {
		shown = append(shown, e.name())
	}
	var order []key
	metrics := map[key]map[string]Statistic{}
	for _, m := range p.metrics {
		if k := (key{m.Method, m.Group}); m.Task == task && m.Group != "" && m.N > 0 && slices.Contains(shown, m.Method) {
			if metrics[k] == nil {
				order, metrics[k] = append(order, k), map[string]Statistic{}
			}
			metrics[k][m.Metric] = m
		}
	}
	table := typeset.Table{
		Caption: "By group, as means over the seeds; FPR is the false-positive rate",
		Header:  []string{"method", "group", "area", "accuracy", "coverage", "false positives", "FPR (95% interval)"},
		Labels:  2,
	}
	slices.SortStableFunc(order, func(a, b key) int { return slices.Index(shown, a.method) - slices.Index(shown, b.method) })
	for _, k := range order {
		mean := func(name string, decimals int) string {
			m, ok := metrics[k][name]
			if !ok {
				return ""
			}
			if m.N == 1 && !slices.ContainsFunc(p.panels, func(q *panel) bool { return len(q.trials) > 1 }) {
				table.Note = "One seed (n = 1)."
			}
			if isCount := decimals == 1; p.look.Percent && !isCount {
				m.Mean, decimals = 100*m.Mean, decimals-2
			}
			return strconv.FormatFloat(float64(m.Mean), 'f', decimals, 64)
		}
		row := labelCells(k.method, k.group, mean(evaluate.MetricArea, 4),
			mean(evaluate.MetricAccuracy, 4)+mean(evaluate.MetricSystemAccuracy, 4), // a stage has the one, a method the other
			mean(evaluate.MetricCoverage, 4), "", "")
		if rate := evaluate.MetricFPR; mean(rate, 3) != "" {
			row[5].Text = mean(evaluate.MetricFalsePositives, 1) + " of " + mean(evaluate.MetricNegatives, 1)
			row[6].Text = fmt.Sprintf("%s (%s to %s)", mean(rate, 3), mean(rate+evaluate.SuffixLow, 3), mean(rate+evaluate.SuffixHigh, 3))
		}
		table.Rows = append(table.Rows, row)
	}
	return dropEmptyColumns(table)
}
