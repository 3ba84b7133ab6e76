package figure

import (
	"image/color"
	"slices"

	"gonum.org/v1/plot"
	"gonum.org/v1/plot/text"
	"gonum.org/v1/plot/vg"
	"gonum.org/v1/plot/vg/draw"
)

// marksPerCurve is how many marks a Curve carries.
const marksPerCurve = 4

// palette begins with Okabe and Ito's colours for colour-blind readers, and goes on with Paul Tol's. Grey
// replaces their yellow, which is hard to see on white.
var palette = [...]uint32{
	0x0072b2, 0xe69f00, 0x888888, 0xd55e00, 0x009e73, 0xcc79a7, 0x56b4e9, 0x000000,
	0x882255, 0x999933, 0x332288, 0x117733, 0xaa4499, 0x663300, 0x44aa99, 0xee3377,
}

// withDistinctColours gives a series whose colour an earlier one has the next that is free, while any is.
func (f Figure) withDistinctColours() Figure {
	f = f.clone()
	styles, taken := map[string]int{}, map[int]bool{}
	for _, p := range f.Panels {
		for i, s := range p.Series {
			style, ok := styles[s.Label]
			if !ok {
				for style = s.Style; taken[style%len(palette)] && len(taken) < len(palette); {
					style++
				}
				styles[s.Label], taken[style%len(palette)] = style, true
			}
			p.Series[i].Style = style
		}
	}
	return f
}

func (s Series) color(opacity uint8) color.Color {
	rgb := palette[s.Style%len(palette)]
	return color.NRGBA{R: uint8(rgb >> 16), G: uint8(rgb >> 8), B: uint8(rgb), A: opacity}
}

// mark cycles through seven shapes, and color through 16 colours, so 112 styles differ.
func (s Series) mark() draw.GlyphStyle {
	shapes := [...]draw.GlyphDrawer{
		draw.CircleGlyph{}, draw.BoxGlyph{}, draw.CrossGlyph{}, draw.PyramidGlyph{},
		draw.RingGlyph{}, draw.SquareGlyph{}, draw.TriangleGlyph{},
	}
	return draw.GlyphStyle{Color: s.color(255), Radius: 2, Shape: shapes[s.Style%len(shapes)]}
}

func (s Series) line() draw.LineStyle {
	style := draw.LineStyle{Color: s.color(255), Width: 0.9}
	if s.Shape == Bars { // in the legend
		style.Width = 5
	}
	if s.Dashed {
		style.Dashes = []vg.Length{3, 1.8}
	}
	return style
}

// seriesPlotter draws all bands first, so that none hides a line.
type seriesPlotter struct {
	all  []Series
	text *lettering
}

// Plot implements plot.Plotter.
func (sp seriesPlotter) Plot(c draw.Canvas, p *plot.Plot) {
	all := sp.all
	toX, toY := p.Transforms(&c)
	trace := func(s Series, side float64) []vg.Point {
		var points []vg.Point
		for i, y := range s.Y {
			if side != 0 {
				y += side * s.Spread[i]
			}
			if !finite(s.X[i]) || !finite(y) {
				continue
			}
			points = append(points, vg.Point{X: toX(s.X[i]), Y: toY(y)})
			if s.Shape == Steps {
				points = append(points, vg.Point{X: toX(s.X[i+1]), Y: toY(y)})
			}
		}
		return points
	}
	for _, s := range all {
		if s.Spread != nil {
			below := trace(s, -1)
			slices.Reverse(below)
			c.FillPolygon(s.color(uint8(max(45-2*len(all), 18))), append(trace(s, 1), below...))
		}
	}
	for i, s := range all {
		points := trace(s, 0)
		s.draw(c, points, (float64(i)+0.5)/float64(len(all)))
		if len(s.Names) == len(points) {
			s.drawNames(c, points, sp.text.style(6.5))
		}
	}
}

// drawNames writes each name clear of those before it: above and to the left of its point, where no
// frontier passes, or else below it on the side that has room.
func (s Series) drawNames(c draw.Canvas, points []vg.Point, style text.Style) {
	const gap = 4
	var taken []vg.Rectangle
	for i, at := range points {
		name := shorten(style, s.Names[i], c.Size().X/2)
		size := vg.Point{X: style.Width(name), Y: style.Height(name)}
		corner := vg.Point{X: at.X + gap, Y: at.Y - size.Y}
		if corner.X+size.X > c.Max.X {
			corner.X, corner.Y = max(at.X-size.X, c.Max.X-size.X), corner.Y-gap
		}
		if above := (vg.Point{X: at.X - size.X - gap/2, Y: at.Y + gap/2}); above.X >= c.Min.X && above.Y+size.Y <= c.Max.Y {
			corner = above
		}
		step := -size.Y
		if corner.Y < c.Min.Y+size.Y {
			corner.Y, step = max(corner.Y, c.Min.Y), size.Y
		}
		for slices.ContainsFunc(taken, func(r vg.Rectangle) bool {
			return corner.X < r.Max.X && r.Min.X < corner.X+size.X && corner.Y < r.Max.Y && r.Min.Y < corner.Y+size.Y
		}) {
			corner.Y += step
		}
		taken = append(taken, vg.Rectangle{Min: corner, Max: corner.Add(size)})
		c.FillText(style, vg.Point{X: corner.X, Y: corner.Y + size.Y/2}, name)
	}
}

// draw draws the points of a series. phase, from 0 to 1, staggers the marks of different curves.
func (s Series) draw(c draw.Canvas, points []vg.Point, phase float64) {
	if len(points) == 0 {
		return
	}
	mark := s.mark()
	switch s.Shape {
	case Scatter:
		mark.Color, mark.Radius = s.color(140), 1.1
	case Named:
		mark.Radius = 2.6
	default:
		c.StrokeLines(s.line(), points)
	}
	switch {
	case s.Shape == Steps || s.Shape == Line:
	case s.Shape == Curve && len(points) > 3*marksPerCurve:
		for i := range marksPerCurve {
			c.DrawGlyphNoClip(mark, points[int((float64(i)+phase)/marksPerCurve*float64(len(points)))])
		}
	default:
		for _, point := range points {
			c.DrawGlyphNoClip(mark, point)
		}
	}
}
