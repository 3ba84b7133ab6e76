package figure

import (
	"slices"

	"gonum.org/v1/plot/text"
	"gonum.org/v1/plot/vg"
	"gonum.org/v1/plot/vg/draw"
)

// The parts of a legend's entry, in points.
const (
	sampleWidth vg.Length = 16
	labelGap    vg.Length = 3
	columnGap   vg.Length = 8
	rowHeight   vg.Length = 9.5
	legendGap   vg.Length = 4 // below the panels
)

// legend lies below the panels, where it can hide no data, in as many columns as fit.
type legend struct {
	entries []Series
	style   text.Style
	columns int
	pitch   vg.Length // from one column to the next
}

func newLegend(panels []Panel, room vg.Length, letters *lettering) legend {
	l := legend{style: letters.style(7)}
	var widest vg.Length
	for _, panel := range panels {
		for _, s := range panel.Series {
			s.Label = shorten(l.style, s.Label, room-sampleWidth-labelGap)
			listed := slices.ContainsFunc(l.entries, func(e Series) bool { return e.Label == s.Label && e.Style == s.Style })
			if s.Label != "" && !listed {
				l.entries = append(l.entries, s)
				widest = max(widest, l.style.Width(s.Label))
			}
		}
	}
	l.pitch = sampleWidth + labelGap + widest + columnGap
	l.columns = max(1, min(len(l.entries), int((room+columnGap)/l.pitch)))
	if rows := l.rows(); rows > 0 {
		l.columns = (len(l.entries) + rows - 1) / rows
	}
	return l
}

func (l legend) rows() int { return (len(l.entries) + l.columns - 1) / l.columns }

func (l legend) height() vg.Length { return vg.Length(l.rows())*rowHeight + legendGap }

func (l legend) draw(c draw.Canvas) {
	left := c.Center().X - (vg.Length(l.columns)*l.pitch-columnGap)/2
	for i, s := range l.entries {
		x := left + vg.Length(i%l.columns)*l.pitch
		y := c.Min.Y + (vg.Length(l.rows()-i/l.columns)-0.5)*rowHeight
		if s.Shape != Scatter && s.Shape != Named {
			c.StrokeLine2(s.line(), x, y, x+sampleWidth, y)
		}
		if s.Shape != Steps && s.Shape != Line && s.Shape != Bars {
			c.DrawGlyphNoClip(s.mark(), vg.Point{X: x + sampleWidth/2, Y: y})
		}
		c.FillText(l.style, vg.Point{X: x + sampleWidth + labelGap, Y: y}, s.Label)
	}
}
