package report

import (
	"fmt"
	"slices"
	"strconv"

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

func meanAndStd(s stats.Summary) string {
	switch s.N {
	case 0:
		return ""
	case 1:
		return fmt.Sprintf("%.4f", s.Mean)
	}
	return fmt.Sprintf("%.4f ± %.4f", s.Mean, s.Std)
}

func labelCells(labels ...string) []typeset.Cell {
	cells := make([]typeset.Cell, len(labels))
	for i, label := range labels {
		cells[i].Text = label
	}
	return cells
}

// sense says which values of a metric are the good ones.
type sense float64

const (
	higher  sense = 1
	neither sense = 0
	lower   sense = -1
)

// rankedCells returns a cell for each entry, and marks the best of those that can be deployed.
func rankedCells(entries []entry, better sense, value func(entry) stats.Summary) []typeset.Cell {
	cells := make([]typeset.Cell, len(entries))
	merit := map[int]float64{}
	for i, e := range entries {
		if e.panel == nil { // a method that this point lacks
			continue
		}
		s := value(e)
		cells[i].Text = meanAndStd(s)
		if s.N > 0 && better != neither && !e.diagnostic() {
			merit[i] = float64(better) * s.Mean
		}
	}
	for i, own := range merit {
		var rivals []float64
		for j, other := range merit {
			if j != i && entries[j].contest() == entries[i].contest() {
				rivals = append(rivals, other)
			}
		}
		cells[i].Best = len(rivals) > 0 && own >= slices.Max(rivals)-noise
	}
	return cells
}

// column is one column of a table whose rows are entries.
type column struct {
	header string
	better sense
	value  func(entry) stats.Summary
}

func metricColumn(header, metric string, better sense) column {
	return column{header, better, func(e entry) stats.Summary { return e.metric(metric) }}
}

func entryTable(caption, kind string, entries []entry, columns ...column) typeset.Table {
	table := typeset.Table{Caption: caption, Header: []string{kind}, Labels: 1}
	for _, e := range entries {
		table.Rows = append(table.Rows, labelCells(e.label()))
	}
	for _, c := range columns {
		table.Header = append(table.Header, c.header)
		for i, cell := range rankedCells(entries, c.better, c.value) {
			table.Rows[i] = append(table.Rows[i], cell)
		}
	}
	table.Rows = slices.DeleteFunc(table.Rows, func(row []typeset.Cell) bool { return !slices.ContainsFunc(row[1:], filled) })
	return dropEmptyColumns(table)
}

func filled(c typeset.Cell) bool { return c.Text != "" }

func dropEmptyColumns(t typeset.Table) typeset.Table {
	for i := len(t.Header) - 1; i >= 0; i-- {
		if slices.ContainsFunc(t.Rows, func(row []typeset.Cell) bool { return filled(row[i]) }) {
			continue
		}
		t.Header = slices.Delete(t.Header, i, i+1)
		for r := range t.Rows {
			t.Rows[r] = slices.Delete(t.Rows[r], i, i+1)
		}
		if i < t.Labels {
			t.Labels--
		}
	}
	return t
}

// tables returns the tables of one point. Their files are not yet safe as names.
func (p *point) tables() []Table {
	var all []Table
	for _, task := range p.tasks() {
		add := func(kind string, brief bool, t typeset.Table) {
			if len(t.Rows) > 0 {
				t.Caption = join(": ", task, t.Caption)
				all = append(all, Table{Table: t, File: join("_", kind, task, p.Label), Brief: brief})
			}
		}
		stages, methods := p.entries(task, true), p.entries(task, false)
		atThreshold := []column{
			metricColumn("AU-ROC", evaluate.MetricAUROC, higher),
			metricColumn("AU-PR", evaluate.MetricAUPR, higher),
			metricColumn("discrimination", evaluate.MetricDiscrimination, lower),
		}
		add("stages", true, stageTable(stages, atThreshold))
		for _, rivals := range contests(methods) {
			add("cost", true, costTable(rivals))
			add("area", rivals[0].Shared == nil, areaTable(rivals))
		}
		add("system", true, entryTable("Accuracy and coverage at each method's own threshold", "method", methods,
			metricColumn("system", evaluate.MetricSystemAccuracy, higher),
			metricColumn("coverage", evaluate.MetricCoverage, neither),
			metricColumn("classifier", evaluate.MetricClassifierAccuracy, neither),
			metricColumn("expert", evaluate.MetricExpertAccuracy, neither),
			atThreshold[2]))
		add("ranking", true, entryTable("AU-ROC and AU-PR of the system over all coverages", "method", methods,
			metricColumn("mean AU-ROC", evaluate.MetricAUROC+evaluate.SuffixMean, higher),
			metricColumn("max AU-ROC", evaluate.MetricAUROC+evaluate.SuffixMax, higher),
			metricColumn("mean AU-PR", evaluate.MetricAUPR+evaluate.SuffixMean, higher),
			metricColumn("max AU-PR", evaluate.MetricAUPR+evaluate.SuffixMax, higher)))
		add("targets", true, targetTable(methods))
		add("verdict", false, p.verdictTable(task))
		add("groups", false, p.groupTable(task))
	}
	return all
}

// stageTable lists each stage alone, with its cost if the rules are compared over cost.
func stageTable(stages []entry, more []column) typeset.Table {
	columns := append([]column{metricColumn(stages[0].quality(), evaluate.MetricAccuracy, higher)}, more...)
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
	for i, e := range methods {
		if i == 0 || e.contest() != methods[i-1].contest() {
			all = append(all, nil)
		}
		all[len(all)-1] = append(all[len(all)-1], e)
	}
	return all
}

func areaTable(methods []entry) typeset.Table {
	caption := "Area, and " + methods[0].quality() + " at three deferral rates"
	if len(methods[0].stages) > 2 {
		caption = "Area, and " + methods[0].quality() + " at three shares of the range of cost"
	}
	caption += ", deferring to " + methods[0].stages[len(methods[0].stages)-1]
	columns := []column{metricColumn("area", evaluate.MetricArea, higher)}
	for _, percent := range []int{10, 20, 50} {
		columns = append(columns, column{fmt.Sprintf("at %d%%", percent), higher, func(e entry) stats.Summary {
			return e.sampled(percent*evaluate.Steps/100, true, sampleAccuracy)
		}})
	}
	return entryTable(caption, "method", methods, columns...)
}

func (p *point) verdictTable(task string) typeset.Table {
	table := typeset.Table{
		Caption: "Paired difference in area from the baseline",
		Header:  []string{"method", "baseline", "difference", "95% interval"},
		Labels:  2,
	}
	for _, v := range p.verdicts {
		for _, c := range v.Comparisons {
			if v.Task == task {
				row := labelCells(markDiagnostic(c.Method, c.Diagnostic), v.Baseline, fmt.Sprintf("%+.4f", c.Difference), c.interval())
				if v.Range != nil {
					table.Caption = "Paired difference from the baseline: for the fitted rules over their shared costs, and for the others in area"
				}
				row[2].Best = c.Method == v.Winner
				table.Rows = append(table.Rows, row)
			}
		}
	}
	return table
}

// groupTable lists each group's accuracy and, with its counts, its false-positive rate.
func (p *point) groupTable(task string) typeset.Table {
	type key struct{ method, group string }
	var order []key
	metrics := map[key]map[string]Statistic{}
	for _, m := range p.metrics {
		if k := (key{m.Method, m.Group}); m.Task == task && m.Group != "" && m.N > 0 {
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
	for _, k := range order {
		mean := func(name string, decimals int) string {
			if m, ok := metrics[k][name]; ok {
				return strconv.FormatFloat(float64(m.Mean), 'f', decimals, 64)
			}
			return ""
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
