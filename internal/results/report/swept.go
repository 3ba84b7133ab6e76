package report

import (
	"cmp"
	"math"
	"slices"
	"strconv"

	"handoff/internal/results/figure"
)

// slice is the points that differ only in one numeric key, in the order of its values.
type slice struct {
	values []string // of the other keys, and empty for this one
	points []*point
}

func numericValue(p *point, key int) (float64, bool) {
	x, err := strconv.ParseFloat(p.Values[key], 64)
	return x, err == nil && !math.IsNaN(x) && !math.IsInf(x, 0)
}

func (s *sweep) slices(key int) []*slice {
	var all []*slice
	byOthers := map[string]*slice{}
	for _, p := range s.points {
		if _, ok := numericValue(p, key); !ok {
			continue
		}
		values := slices.Clone(p.Values)
		values[key] = ""
		others := s.describe(append(values, ""))
		if byOthers[others] == nil {
			byOthers[others] = &slice{values: values}
			all = append(all, byOthers[others])
		}
		byOthers[others].points = append(byOthers[others].points, p)
	}
	for _, sl := range all {
		slices.SortStableFunc(sl.points, func(a, b *point) int {
			x, _ := numericValue(a, key)
			y, _ := numericValue(b, key)
			return cmp.Compare(x, y)
		})
	}
	return slices.DeleteFunc(all, func(sl *slice) bool { return len(sl.points) < 2 })
}

// figures returns the figures of a metric against a swept value, each named after its kind alone.
func (s *sweep) figures() []placed {
	var all []placed
	tasks, metrics := s.tasks(), s.sweptMetrics()
	for key, name := range s.keys {
		for _, sl := range s.slices(key) {
			for _, task := range tasks {
				for _, metric := range metrics {
					if panel := sl.panel(key, name, task, metric); len(panel.Series) > 0 {
						f := onePanel("sweep-"+metric.name+"_"+name, metric.title+" against "+s.look.name(name), panel)
						all = append(all, placed{f, append(slices.Clone(sl.values), task)})
					}
				}
			}
		}
	}
	return all
}

// named completes the files and captions of figures that span points. The files are not yet safe as names.
func (s *sweep) named(figures []placed) []Figure {
	var all []Figure
	for _, f := range figures {
		f.File, f.Caption = join("_", f.File, s.describe(f.values)), join(": ", s.look.settings(s.keysAndTask(), f.values), f.Caption)
		all = append(all, f.Figure)
	}
	return all
}

func (sl *slice) panel(key int, name, task string, metric sweptMetric) figure.Panel {
	// Values that span this factor or more, such as training sizes, get a logarithmic axis.
	const logSpan = 20
	xs := make([]float64, len(sl.points))
	for i, p := range sl.points {
		xs[i], _ = numericValue(p, key)
	}
	panel := figure.Panel{
		X: figure.Axis{
			Label: name,
			Log:   xs[0] > 0 && xs[len(xs)-1] >= logSpan*xs[0],
			Whole: !slices.ContainsFunc(xs, func(x float64) bool { return x != math.Trunc(x) }),
		},
		Y: fractionAxis(metric.title),
	}
	methods, byPoint := lineUp(sl.points, task, metric.name)
	for i, method := range methods {
		series := method.series(figure.Marked)
		for at, entries := range byPoint {
			if entries[i].panel != nil {
				extend(&series, xs[at], entries[i].metric(metric.name))
			}
		}
		panel.Series = append(panel.Series, series)
	}
	return panel
}
