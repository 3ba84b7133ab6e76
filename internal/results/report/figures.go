package report

import (
	"cmp"
	"math"
	"slices"
	"strconv"

	"handoff/internal/deferral"
	"handoff/internal/deferral/evaluate"
	"handoff/internal/deferral/stage"
	"handoff/internal/deferral/stats"
	"handoff/internal/results/figure"
)

// Figure is a figure of the report.
type Figure struct {
	File    string `json:"file"` // under figures/, without the extension
	Caption string `json:"caption"`
	plot    figure.Figure
}

func onePanel(file, caption string, p figure.Panel) Figure {
	return Figure{File: file, Caption: caption, plot: figure.Figure{Panels: []figure.Panel{p}}}
}

func unitAxis(label string) figure.Axis { return figure.Axis{Label: label, Include: []float64{0, 1}} }

// extend adds the mean over seeds to a series, within a band of one standard deviation.
func extend(s *figure.Series, x float64, y stats.Summary) {
	s.X, s.Y, s.Spread = append(s.X, x), append(s.Y, y.Mean), append(s.Spread, y.Std)
}

// series starts a method's series. A cascade's rule looks the same in every sweep.
func (e entry) series(shape figure.Shape) figure.Series {
	s := figure.Series{Label: e.label(), Style: e.index, Shape: shape, Dashed: e.diagnostic()}
	if e.cascade {
		s.Style = max(slices.Index(deferral.Names(), e.name()), 0)
	}
	return s
}

// figures returns the figures of one point. Their files are not yet safe as names.
func (p *point) figures() []Figure {
	var all []Figure
	for _, q := range p.panels {
		for _, f := range slices.Concat(q.frontierFigures(), q.curveFigures(), q.confidenceFigures()) {
			f.File, f.Caption = join("_", f.File, q.Name, p.Label), join(": ", q.Name, f.Caption)
			all = append(all, f)
		}
	}
	if len(p.histories) > 0 {
		all = append(all, Figure{File: join("_", "training", p.Label), Caption: "Training", plot: p.trainingFigure()})
	}
	return all
}

// family begins the names of the panel's figures.
func (q *panel) family() string {
	if q.cascade {
		return "cascade-"
	}
	return "defer-"
}

func (q *panel) curveFigures() []Figure {
	type quantity = func(evaluate.Sample) evaluate.Number
	curves := func(xAxis figure.Axis, byCost bool, x quantity, yLabel string, y quantity) figure.Panel {
		p := figure.Panel{X: xAxis, Y: figure.Axis{Label: yLabel}}
		for i := range q.methods {
			e := entry{panel: q, index: i}
			if !byCost && q.Methods[i].ByRate == nil {
				continue
			}
			s := e.series(figure.Curve)
			for step := range evaluate.Steps + 1 {
				extend(&s, e.sampled(step, byCost, x).Mean, e.sampled(step, byCost, y))
			}
			p.Series = append(p.Series, s)
		}
		return p
	}
	coverage := func(s evaluate.Sample) evaluate.Number { return 1 - s.Rate }
	var all []Figure
	family, quality := q.family(), capitalized(q.quality())
	if q.cascade {
		all = append(all, onePanel(family+"accuracy", quality+" against deferral rate",
			curves(unitAxis("Deferral rate"), false, sampleRate, quality, sampleAccuracy)))
	} else {
		all = append(all, onePanel(family+"accuracy", "System accuracy against coverage",
			curves(unitAxis("Coverage"), false, coverage, "System accuracy", sampleAccuracy)))
	}
	first := q.Methods[q.Baseline].ByRate[0]
	if first.RelativeCost.Defined() {
		all = append(all, onePanel(family+"cost", quality+" against cost, relative to the last stage alone",
			curves(figure.Axis{Label: "Relative cost"}, true, sampleCost, quality, sampleAccuracy)))
	}
	if first.AUROC.Defined() {
		all = append(all,
			onePanel(family+"auroc", "AU-ROC against coverage",
				curves(unitAxis("Coverage"), false, coverage, "AU-ROC", func(s evaluate.Sample) evaluate.Number { return s.AUROC })),
			onePanel(family+"aupr", "AU-PR against coverage",
				curves(unitAxis("Coverage"), false, coverage, "AU-PR", func(s evaluate.Sample) evaluate.Number { return s.AUPR })))
	}
	return all
}

func (p *point) trainingFigure() figure.Figure {
	var f figure.Figure
	for _, quantity := range []struct {
		label string
		of    func(stage.Epoch) *float64
	}{
		{"Training loss", func(e stage.Epoch) *float64 { return &e.Loss }},
		{"Held-out accuracy", func(e stage.Epoch) *float64 { return e.HoldoutAccuracy }},
		{"Learning rate", func(e stage.Epoch) *float64 { return &e.LearningRate }},
	} {
		panel := figure.Panel{X: figure.Axis{Label: "Epoch", Whole: true}, Y: figure.Axis{Label: quantity.label}}
		for i, h := range p.histories {
			s := figure.Series{Label: h.model, Style: i}
			for epoch := range h.seeds[0].Epochs {
				var values []float64
				for _, seed := range h.seeds {
					if epoch < len(seed.Epochs) && quantity.of(seed.Epochs[epoch]) != nil {
						values = append(values, *quantity.of(seed.Epochs[epoch]))
					}
				}
				if len(values) > 0 {
					extend(&s, float64(epoch+1), stats.Summarize(values))
				}
			}
			if len(s.X) > 0 {
				panel.Series = append(panel.Series, s)
			}
		}
		if len(panel.Series) > 0 {
			f.Panels = append(f.Panels, panel)
		}
	}
	return f
}

// slice is the points that differ only in one numeric key, in the order of its values.
type slice struct {
	others string // the values of the other keys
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
		var others string
		for i, name := range s.keys {
			if i != key && p.Values[i] != "" {
				others = join(",", others, name+"="+p.Values[i])
			}
		}
		if byOthers[others] == nil {
			byOthers[others] = &slice{others: others}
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

// figures returns the figures of a metric against a swept value.
func (s *sweep) figures() []Figure {
	var all []Figure
	for key, name := range s.keys {
		for _, sl := range s.slices(key) {
			for _, task := range s.tasks() {
				for _, metric := range sweptMetrics() {
					if panel := sl.panel(key, name, task, metric); len(panel.Series) > 0 {
						file := join("_", "sweep-"+metric.name, name, task, sl.others)
						all = append(all, onePanel(file, join(": ", sl.others, task, metric.title+" against "+name), panel))
					}
				}
			}
		}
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
		Y: figure.Axis{Label: metric.title},
	}
	methods, byPoint := lineUp(sl.points, task, metric.name)
	mixed := slices.ContainsFunc(methods, func(e entry) bool { return e.cascade != methods[0].cascade })
	for i, method := range methods {
		series := method.series(figure.Marked)
		if mixed && !method.cascade {
			series.Style += len(deferral.Names())
		}
		for at, entries := range byPoint {
			if entries[i].panel != nil {
				extend(&series, xs[at], entries[i].metric(metric.name))
			}
		}
		panel.Series = append(panel.Series, series)
	}
	return panel
}
