package report

import (
	"fmt"
	"slices"

	"handoff/internal/deferral/evaluate"
	"handoff/internal/results/figure"
)

// sparseBin is the fewest rows from which the calibration plot shows a share.
const sparseBin = 5

// confidenceFigures returns the plots of appendices D and E.4 of Jitkrittum et al. (2023).
func (q *panel) confidenceFigures() []Figure {
	if slices.ContainsFunc(q.trials, func(t trial) bool { return t.Confidences == nil }) {
		return nil
	}
	stages := fmt.Sprintf(" (stage 1 is %s, stage 2 is %s)", q.stages[0], q.stages[1])
	return []Figure{
		onePanel("calibration", "What stage 1's confidence says of the gain from deferring"+stages, q.calibration()),
		{File: "confidence-histograms", Caption: "Confidences by class group" + stages, plot: q.histograms()},
		onePanel("confidence-scatter", fmt.Sprintf("Both confidences on a sample of test rows, with seed %d", q.seed)+stages, q.scatter()),
	}
}

func (q *panel) calibration() figure.Panel {
	ideal := figure.Series{Label: "1 - confidence", Style: 2, Shape: figure.Line, Dashed: true, X: []float64{0, 1}, Y: []float64{1, 0}}
	p := figure.Panel{X: unitAxis("Confidence of stage 1"), Y: unitAxis("Share of rows"), Series: []figure.Series{ideal}}
	for style, event := range []struct {
		label string
		count func(evaluate.CalibrationBin) int
	}{
		{"1 wrong, 2 right", func(b evaluate.CalibrationBin) int { return b.Mended }},
		{"1 wrong", func(b evaluate.CalibrationBin) int { return b.Wrong }},
	} {
		s := figure.Series{Label: event.label, Style: style, Shape: figure.Marked}
		for i := range evaluate.CalibrationBins {
			extend(&s, (float64(i)+0.5)/evaluate.CalibrationBins, q.over(func(t trial) evaluate.Number {
				bin := t.Confidences.Calibration[i]
				if bin.Rows < sparseBin {
					return evaluate.Undefined()
				}
				return evaluate.Number(event.count(bin)) / evaluate.Number(bin.Rows)
			}))
		}
		p.Series = append(p.Series, s)
	}
	return p
}

// classGroups starts a series for each class group that has rows.
func (q *panel) classGroups(shape figure.Shape) map[int]figure.Series {
	labels := [2]string{"other classes", "classes singled out"}
	groups := map[int]figure.Series{}
	for i, group := range q.Confidences.Groups {
		if group.Rows > 0 {
			groups[i] = figure.Series{Label: labels[i], Style: 3 * i, Shape: shape}
		}
		if q.Confidences.Groups[1-i].Rows == 0 {
			return map[int]figure.Series{i: {Label: "all classes", Shape: shape}}
		}
	}
	return groups
}

func (q *panel) histograms() figure.Figure {
	f := figure.Figure{Columns: 2}
	groups := q.classGroups(figure.Steps)
	for quantity, label := range [4]string{"max p1", "max p2", "max p2 - max p1", "p2[y] - p1[y]"} {
		low := float64(-(quantity / 2)) // the last two are differences
		p := figure.Panel{X: figure.Axis{Label: label}, Y: figure.Axis{Include: []float64{0}}}
		if quantity%f.Columns == 0 {
			p.Y.Label = "Share of rows"
		}
		for group := range q.Confidences.Groups {
			s, ok := groups[group]
			if !ok {
				continue
			}
			for bin := range evaluate.HistogramBins {
				extend(&s, low+(1-low)*float64(bin)/evaluate.HistogramBins, q.over(func(t trial) evaluate.Number {
					g := t.Confidences.Groups[group]
					return evaluate.Number(g.Histograms[quantity][bin]) / evaluate.Number(g.Rows)
				}))
			}
			s.X, s.Spread = append(s.X, 1), nil
			p.Series = append(p.Series, s)
		}
		f.Panels = append(f.Panels, p)
	}
	return f
}

func (q *panel) scatter() figure.Panel {
	p := figure.Panel{X: unitAxis("Confidence of stage 1"), Y: unitAxis("Confidence of stage 2")}
	groups := q.classGroups(figure.Scatter)
	for i, group := range q.Confidences.Groups {
		if s, ok := groups[i]; ok {
			for _, at := range group.Scatter {
				s.X, s.Y = append(s.X, float64(at[0])), append(s.Y, float64(at[1]))
			}
			p.Series = append(p.Series, s)
		}
	}
	return p
}
