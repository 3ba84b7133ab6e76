package report

import (
	"fmt"
	"slices"

	"handoff/internal/deferral/evaluate"
	"handoff/internal/results/typeset"
)

// OperatingPoint is a row of operating_points.csv.
type OperatingPoint struct {
	Seed         int64           `json:"seed"`
	Method       string          `json:"method"`
	Task         string          `json:"task"`
	Target       string          `json:"target"`
	Threshold    evaluate.Number `json:"threshold"`
	Certified    *bool           `json:"certified"` // nil for a target without a guarantee
	Rate         evaluate.Number `json:"deferral_rate"`
	Accuracy     evaluate.Number `json:"accuracy"`
	RelativeCost evaluate.Number `json:"relative_cost"`
}

func (p *point) operatingPoints() []OperatingPoint {
	all := []OperatingPoint{}
	for _, t := range p.trials {
		for i, m := range t.Methods {
			for _, o := range m.Points {
				row := OperatingPoint{
					Seed: t.seed, Method: t.methods[i], Task: t.Name, Target: o.Target.String(), Threshold: o.Threshold,
					Rate: o.Test.Rate, Accuracy: o.Test.Accuracy, RelativeCost: o.Test.RelativeCost,
				}
				if o.Target.Cost == nil {
					row.Certified = &o.Certified
				}
				all = append(all, row)
			}
		}
	}
	return all
}

// targets returns the targets that any of the entries has, each once.
func targets(entries []entry) []string {
	var all []string
	for _, e := range entries {
		for _, o := range e.Methods[e.index].Points {
			if !slices.Contains(all, o.Target.String()) {
				all = append(all, o.Target.String())
			}
		}
	}
	return all
}

// operatingPoint returns the entry's point for a target with one seed.
func (e entry) operatingPoint(t trial, target string) (evaluate.OperatingPoint, bool) {
	points := t.Methods[e.index].Points
	i := slices.IndexFunc(points, func(o evaluate.OperatingPoint) bool { return o.Target.String() == target })
	if i < 0 {
		return evaluate.OperatingPoint{}, false
	}
	return points[i], true
}

// certified counts the seeds with which a guarantee holds.
func (e entry) certified(target string) int {
	n := 0
	for _, t := range e.trials {
		if o, _ := e.operatingPoint(t, target); o.Certified {
			n++
		}
	}
	return n
}

// targetTable lists what each method's thresholds achieved on the test rows.
func targetTable(entries []entry) typeset.Table {
	table := typeset.Table{
		Caption: "Operating points on the test rows",
		Labels:  3,
	}
	if len(entries) > 0 {
		table.Header = []string{"target", "method", "certified", "deferral rate", entries[0].quality(), "relative cost"}
	}
	for _, target := range targets(entries) {
		for _, e := range entries {
			first, ok := e.operatingPoint(e.trial, target)
			if !ok {
				continue
			}
			certified := fmt.Sprintf("%d of %d", e.certified(target), len(e.trials))
			switch {
			case first.Target.Cost != nil:
				certified = ""
			case e.certified(target) == len(e.trials):
				certified = "yes"
			case e.certified(target) == 0:
				certified = "no"
			}
			row := labelCells(target, e.label(), certified)
			for _, value := range []func(evaluate.Sample) evaluate.Number{sampleRate, sampleAccuracy, sampleCost} {
				row = append(row, typeset.Cell{Text: e.look.meanAndStd(e.over(func(t trial) evaluate.Number {
					o, _ := e.operatingPoint(t, target)
					return value(o.Test)
				}))})
			}
			table.Rows = append(table.Rows, row)
		}
	}
	return dropEmptyColumns(table)
}

// unmetTargets says which guarantees no method gives with every seed.
func (p *point) unmetTargets() []string {
	var notes []string
	for _, task := range p.tasks() {
		entries := p.entries(task, false)
		for _, target := range targets(entries) {
			met := slices.ContainsFunc(entries, func(e entry) bool {
				o, ok := e.operatingPoint(e.trial, target)
				return ok && (o.Target.Cost != nil || e.certified(target) == len(e.trials))
			})
			if !met {
				notes = append(notes, join(": ", task, fmt.Sprintf("the target %s cannot be met: no method is certified for it with every seed; "+
					"it needs better stages, a lower target or more calibration rows", target)))
			}
		}
	}
	return notes
}
