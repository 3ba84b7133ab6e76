package figure

import (
	"math"

	"gonum.org/v1/plot"
	"gonum.org/v1/plot/vg"
	"gonum.org/v1/plot/vg/draw"
)

// barWidth is the share of its place that a bar fills.
const barWidth = 0.8

func (p Panel) hasBars() bool { return len(p.Series) > 0 && p.Series[0].Shape == Bars }

// stack draws series of Bars on one another.
type stack []Series

// label names each place on the axis, slanting the names if they do not fit side by side.
func (all stack) label(axis *plot.Axis, room vg.Point) {
	names, style := all[0].Names, &axis.Tick.Label
	axis.Min, axis.Max = -barWidth, float64(len(names)-1)+barWidth
	ticks := make(plot.ConstantTicks, len(names))
	for i, name := range names {
		ticks[i] = plot.Tick{Value: float64(i), Label: shorten(*style, name, room.Y/3)}
		if style.Width(ticks[i].Label) > room.X*2/3/vg.Length(len(names)) {
			style.Rotation, style.XAlign, style.YAlign = math.Pi/3, draw.XRight, draw.YCenter
		}
	}
	if axis.Tick.Marker = ticks; style.Rotation != 0 {
		axis.Tick.Length = 0 // a mark would touch the name
		for i := range ticks {
			ticks[i].Label += " "
		}
	}
}

// Plot implements plot.Plotter.
func (all stack) Plot(c draw.Canvas, p *plot.Plot) {
	toX, toY := p.Transforms(&c)
	below := make([]float64, len(all[0].Y))
	for _, s := range all {
		for i, height := range s.Y {
			if !(height > 0) {
				continue
			}
			left, right, bottom, top := toX(s.X[i]-barWidth/2), toX(s.X[i]+barWidth/2), toY(below[i]), toY(below[i]+height)
			c.FillPolygon(s.color(255), []vg.Point{{X: left, Y: bottom}, {X: right, Y: bottom}, {X: right, Y: top}, {X: left, Y: top}})
			below[i] += height
		}
	}
}
