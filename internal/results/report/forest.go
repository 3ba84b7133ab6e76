package report

import (
	"fmt"
	"slices"

	"handoff/internal/results/figure"
)

// rowsPerForest is about how many comparisons fit a page.
const rowsPerForest = 40

// forests returns the forest plots of the comparisons: one for each metric and baseline, continued in
// further figures where it would outgrow a page. Diagnostics would dwarf the rest, so they are drawn only
// if report.methods lists them.
func (s *sweep) forests() []Figure {
	var panels []*figure.Panel
	latest := map[string]*figure.Panel{}
	for _, p := range s.points {
		for _, v := range p.compared {
			var rows []figure.Row
			for _, c := range v.Comparisons {
				if !c.Diagnostic || s.look.Methods != nil {
					rows = append(rows, figure.Row{
						Group: join(": ", p.title, s.look.name(v.Task)), Label: markDiagnostic(c.Method, c.Diagnostic), Style: c.style,
						Value: float64(c.Difference), Low: float64(c.Low), High: float64(c.High),
					})
				}
			}
			if rows == nil {
				continue
			}
			label := fmt.Sprintf("Gain in %s over %s", v.match.metricWords(), s.look.name(v.Baseline))
			if latest[label] == nil || len(latest[label].Rows)+len(rows) > rowsPerForest {
				latest[label] = &figure.Panel{X: figure.Axis{Label: label, Fraction: true}}
				panels = append(panels, latest[label])
			}
			latest[label].Rows = append(latest[label].Rows, rows...)
		}
	}
	var all []Figure
	for i, p := range panels {
		first := p.Rows[0]
		if len(p.Rows) > 1 && !slices.ContainsFunc(p.Rows, func(r figure.Row) bool { return r.Label != first.Label || r.Group == "" }) {
			for k, r := range p.Rows { // one method needs one heading, and not one for each point
				p.Rows[k].Group, p.Rows[k].Label = r.Label, r.Group
			}
		}
		file := "forest"
		if i > 0 {
			file = fmt.Sprint(file, "-", i+1)
		}
		all = append(all, onePanel(file, p.X.Label+", with 95% intervals. A dot is solid where its interval leaves out 0", *p))
	}
	return all
}
