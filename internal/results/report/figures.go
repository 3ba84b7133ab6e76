package report

import (
	"slices"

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
	Wide    bool   `json:"wide,omitzero"` // it needs the width of a page
	plot    figure.Figure
}

func onePanel(file, caption string, p figure.Panel) Figure {
	return Figure{File: file, Caption: caption, plot: figure.Figure{Panels: []figure.Panel{p}}}
}

func unitAxis(label string) figure.Axis { return figure.Axis{Label: label, Include: []float64{0, 1}} }

func fractionAxis(label string, include ...float64) figure.Axis {
	return figure.Axis{Label: label, Include: include, Fraction: true}
}

// extend adds the mean over seeds to a series, within a band of one standard deviation.
func extend(s *figure.Series, x float64, y stats.Summary) {
	s.X, s.Y, s.Spread = append(s.X, x), append(s.Y, y.Mean), append(s.Spread, y.Std)
}

// style is the same for a cascade's rule in every sweep.
func (e entry) style() int {
	if rule := slices.Index(deferral.Names(), e.name()); e.cascade && rule >= 0 {
		return rule
	}
	return e.index
}

// series starts a method's series.
func (e entry) series(shape figure.Shape) figure.Series {
	return figure.Series{Label: e.label(), Style: e.style(), Shape: shape, Dashed: e.diagnostic()}
}

// figures returns the figures of one point, each named after its kind alone.
func (p *point) figures() []placed {
	var all []placed
	for _, q := range p.panels {
		if len(q.shown()) == 0 {
			continue
		}
		for _, f := range slices.Concat(q.frontierFigures(), q.curveFigures(), q.confidenceFigures(), q.teamFigures()) {
			all = append(all, placed{f, append(slices.Clone(p.Values), q.Name)})
		}
	}
	if len(p.histories) > 0 {
		all = append(all, placed{Figure{File: "training", Caption: "Training", plot: p.trainingFigure()}, append(slices.Clone(p.Values), "")})
	}
	return all
}

// named completes the files and captions of the point's figures. The files are not yet safe as names.
func (p *point) named(figures []placed) []Figure {
	var all []Figure
	for _, f := range figures {
		task := f.values[len(p.Values)]
		f.File, f.Caption = join("_", f.File, task, p.Label), join(": ", p.look.name(task), f.Caption)
		all = append(all, f.Figure)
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
		p := figure.Panel{X: xAxis, Y: fractionAxis(yLabel)}
		for _, e := range q.shown() {
			if !byCost && q.Methods[e.index].ByRate == nil {
				continue
			}
			s := e.series(figure.Curve)
			for step := range evaluate.Steps + 1 {
				// With area@last the figure ends, as that metric does, at the last stage's own cost.
				if at := e.sampled(step, byCost, x).Mean; !byCost || q.look.Metric != evaluate.AreaToLast || at <= 1+noise {
					extend(&s, at, e.sampled(step, byCost, y))
				}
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
			curves(fractionAxis("Deferral rate", 0, 1), false, sampleRate, quality, sampleAccuracy)))
	} else {
		all = append(all, onePanel(family+"accuracy", "System accuracy against coverage",
			curves(fractionAxis("Coverage", 0, 1), false, coverage, "System accuracy", sampleAccuracy)))
	}
	first := q.Methods[q.Baseline].ByRate[0]
	if first.RelativeCost.Defined() && q.Team == 0 { // a team has no last stage
		all = append(all, onePanel(family+"cost", quality+" against cost, relative to the last stage alone",
			curves(figure.Axis{Label: "Relative cost"}, true, sampleCost, quality, sampleAccuracy)))
	}
	if first.AUROC.Defined() {
		all = append(all,
			onePanel(family+"auroc", "AU-ROC against coverage",
				curves(fractionAxis("Coverage", 0, 1), false, coverage, "AU-ROC", func(s evaluate.Sample) evaluate.Number { return s.AUROC })),
			onePanel(family+"aupr", "AU-PR against coverage",
				curves(fractionAxis("Coverage", 0, 1), false, coverage, "AU-PR", func(s evaluate.Sample) evaluate.Number { return s.AUPR })))
	}
	return all
}

// epochMetric is something that a history may hold for each epoch.
type epochMetric struct {
	name string // in history.csv
	axis figure.Axis
	of   func(stage.Epoch) *float64
}

func epochMetrics() []epochMetric {
	return []epochMetric{
		{"loss", figure.Axis{Label: "Training loss"}, func(e stage.Epoch) *float64 { return &e.Loss }},
		{"holdout_accuracy", fractionAxis("Held-out accuracy"), func(e stage.Epoch) *float64 { return e.HoldoutAccuracy }},
		{"lr", figure.Axis{Label: "Learning rate"}, func(e stage.Epoch) *float64 { return &e.LearningRate }},
	}
}

func (p *point) trainingFigure() figure.Figure {
	var f figure.Figure
	for _, quantity := range epochMetrics() {
		panel := figure.Panel{X: figure.Axis{Label: "Epoch", Whole: true}, Y: quantity.axis}
		for i, h := range p.histories {
			s := figure.Series{Label: h.model, Style: i}
			for epoch := range h.runs[0].Epochs {
				var values []float64
				for _, seed := range h.runs {
					if epoch < len(seed.Epochs) && quantity.of(seed.Epochs[epoch]) != nil {
						values = append(values, *quantity.of(seed.Epochs[epoch]))
					}
				}
				if len(values) > 0 {
					extend(&s, float64(epoch+1), stats.Moments(values))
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
