package report

import (
	"slices"

	"handoff/internal/deferral/evaluate"
	"handoff/internal/results/typeset"
)

// mostClasses is how many classes a table lists. classes.csv has any number.
const mostClasses = 100

// classTable is table 3 of Mozannar and Sontag's appendix: the expert's accuracy on each class, beside
// that of the other stages.
func classTable(stages []entry) typeset.Table {
	table := typeset.Table{Caption: "Accuracy of each stage alone, by class", Header: []string{"class"}, Labels: 1}
	if !slices.ContainsFunc(stages, func(e entry) bool { return !e.isModel(e.index) }) {
		return table
	}
	for _, e := range stages {
		table.Header = append(table.Header, e.label())
	}
	for i, metric := range stages[0].measures(stages[0].trial).Classes {
		if metric.Name != evaluate.MetricAccuracy {
			continue
		}
		if len(table.Rows) == mostClasses {
			return typeset.Table{}
		}
		row := labelCells(metric.Of)
		for _, e := range stages {
			row = append(row, typeset.Cell{Text: e.look.meanAndStd(e.over(func(t trial) evaluate.Number {
				if all := e.measures(t).Classes; i < len(all) && all[i].Of == metric.Of {
					return all[i].Value
				}
				return evaluate.Undefined()
			}))})
		}
		table.Rows = append(table.Rows, row)
	}
	return table
}
