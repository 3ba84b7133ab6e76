package figure

import (
	"image/color"

	"gonum.org/v1/plot"
	"gonum.org/v1/plot/vg"
	"gonum.org/v1/plot/vg/draw"
)

// The heights of a forest plot's parts.
const (
	forestRow  vg.Length = 9.5
	forestAxis vg.Length = 17
)

// forestLabel is the share of the width that the intervals have at least, and so their axis's label.
const forestLabel = 0.55

// Row is an estimate and its interval in a forest plot. Its dot is solid if the interval leaves out 0.
type Row struct {
	Group            string // the heading of the neighbouring rows that share it
	Label            string
	Style            int
	Value, Low, High float64
}

// forest draws rows from the top down, one unit of the Y axis apart, each group under a heading.
type forest struct {
	lines []Row // a heading has no Label
	text  *lettering
}

func newForest(rows []Row, l *lettering) forest {
	f, group := forest{text: l}, ""
	for _, r := range rows {
		if r.Group != group {
			group, f.lines = r.Group, append(f.lines, Row{Group: r.Group})
		}
		f.lines = append(f.lines, r)
	}
	return f
}

func (f forest) height() vg.Length { return vg.Length(len(f.lines))*forestRow + forestAxis }

// label makes an axis that of the rows.
func (f forest) label(axis *plot.Axis, room vg.Length) {
	var ticks plot.ConstantTicks
	for i, r := range f.lines {
		if r.Label != "" {
			ticks = append(ticks, plot.Tick{Value: -float64(i), Label: shorten(axis.Tick.Label, r.Label, room)})
		}
	}
	axis.Min, axis.Max, axis.Tick.Marker = 0.4-float64(len(f.lines)), 0.6, ticks
	axis.Width, axis.Tick.Width = 0, 0
}

// Plot implements plot.Plotter.
func (f forest) Plot(c draw.Canvas, p *plot.Plot) {
	toX, toY := p.Transforms(&c)
	c.StrokeLine2(draw.LineStyle{Color: color.Black, Width: 0.5}, toX(0), c.Min.Y, toX(0), c.Max.Y)
	for i, r := range f.lines {
		y := toY(-float64(i))
		if r.Label == "" {
			top, bottom := y+forestRow/2, y-forestRow/2
			c.FillPolygon(color.Gray{Y: 238}, []vg.Point{{X: c.Min.X, Y: bottom}, {X: c.Max.X, Y: bottom}, {X: c.Max.X, Y: top}, {X: c.Min.X, Y: top}})
			style := f.text.style(7)
			c.FillText(style, vg.Point{X: c.Min.X + 2, Y: y + 0.7}, shorten(style, r.Group, c.Size().X-4))
			continue
		}
		if !finite(r.Value) {
			continue
		}
		s, at := Series{Style: r.Style}, vg.Point{X: toX(r.Value), Y: y}
		if finite(r.Low) && finite(r.High) {
			c.StrokeLine2(s.line(), toX(r.Low), y, toX(r.High), y)
		}
		c.DrawGlyphNoClip(draw.GlyphStyle{Color: s.color(255), Radius: 2.3, Shape: draw.CircleGlyph{}}, at)
		if settled := r.Low > 0 || r.High < 0; !settled {
			c.DrawGlyphNoClip(draw.GlyphStyle{Color: color.White, Radius: 1.5, Shape: draw.CircleGlyph{}}, at)
		}
	}
}
