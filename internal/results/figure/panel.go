package figure

import (
	"image/color"
	"math"
	"strconv"
	"strings"

	"gonum.org/v1/plot"
	"gonum.org/v1/plot/plotter"
	"gonum.org/v1/plot/vg"
	"gonum.org/v1/plot/vg/draw"
)

func drawPanels(panels []Panel, g grid, text *lettering, c draw.Canvas) {
	plots := make([][]*plot.Plot, g.rows)
	for row := range plots {
		plots[row] = make([]*plot.Plot, g.columns)
	}
	for i, panel := range panels {
		if i%g.columns > 0 && panel.Y.Label == panels[i-1].Y.Label {
			panel.Y.Label = ""
		}
		plots[i/g.columns][i%g.columns] = panel.plot(g.tile, text)
	}
	// Titles are drawn here, as a plot would centre its own over its labels too, and at a height of its own.
	cells := draw.Tiles{Rows: g.rows, Cols: g.columns, PadX: 8, PadY: 6 + g.title, PadTop: g.title}
	tiles := plot.Align(plots, cells, c)
	style := text.style(8)
	style.XAlign = draw.XCenter
	for i, panel := range panels {
		p, tile := plots[i/g.columns][i%g.columns], tiles[i/g.columns][i%g.columns]
		p.Draw(tile)
		if data := p.DataCanvas(tile); panel.Title != "" {
			room := min(g.tile.X-margin, 2*(c.Max.X+margin-data.Center().X))
			c.FillText(style, vg.Point{X: data.Center().X, Y: data.Max.Y + 0.65*g.title}, shorten(style, panel.Title, room))
		}
	}
}

func (p Panel) plot(room vg.Point, text *lettering) *plot.Plot {
	const tickPitch = 32 // the least room that a tick's label needs along the X axis, in points
	out := plot.New()
	out.BackgroundColor = nil
	var xs, ys []float64
	for _, s := range p.Series {
		xs, ys = append(xs, s.X...), append(ys, s.Y...)
		for i, spread := range s.Spread {
			ys = append(ys, s.Y[i]-spread, s.Y[i]+spread)
		}
	}
	grid := plotter.NewGrid()
	grid.Vertical = draw.LineStyle{Color: color.Gray{Y: 230}, Width: 0.4}
	grid.Horizontal = grid.Vertical
	yTicks := 5
	if room.Y >= tallest {
		yTicks = 7
	}
	p.Y.apply(&out.Y, ys, yTicks, 0.03, room.Y, text)
	if p.hasBars() {
		p.X.apply(&out.X, xs, 1, 0, room.X, text)
		stack(p.Series).label(&out.X, room)
		grid.Vertical.Color = nil
		out.Add(grid, stack(p.Series))
		return out
	}
	if p.Rows == nil {
		p.X.apply(&out.X, xs, min(max(int(room.X/tickPitch), 4), 7), 0.01, room.X*3/4, text)
		out.Add(grid, seriesPlotter{p.Series, text})
		return out
	}
	for _, r := range p.Rows {
		xs = append(xs, 0, r.Value, r.Low, r.High)
	}
	p.X.apply(&out.X, xs, min(int(room.X*2/3/tickPitch)+1, 9), 0.03, room.X, text)
	out.X.Label.Text = strings.Join(inLines(out.X.Label.TextStyle, p.X.Label, forestLabel*room.X), "\n")
	rows := newForest(p.Rows, text)
	rows.label(&out.Y, (0.95-forestLabel)*room.X)
	grid.Horizontal.Color = nil
	out.Add(grid, rows)
	return out
}

// apply gives an axis its range, widened by the share pad on either side, and at most so many ticks.
func (a Axis) apply(axis *plot.Axis, values []float64, ticks int, pad float64, room vg.Length, text *lettering) {
	low, high := math.Inf(1), math.Inf(-1)
	for _, v := range append(values, a.Include...) {
		if finite(v) {
			low, high = min(low, v), max(high, v)
		}
	}
	switch {
	case low > high:
		low, high, a.Log = 0, 1, false
	case high-low <= 1e-9*max(math.Abs(high), 1e-9):
		a.Log = false
		gap := max(math.Abs(high)/100, 0.01)
		low, high = low-gap, high+gap
	}
	if a.Log && finite(high/low) {
		factor := math.Pow(high/low, pad)
		axis.Min, axis.Max, axis.Scale = low/factor, high*factor, plot.LogScale{}
		axis.Tick.Marker = logTicks(axis.Min, axis.Max, ticks)
	} else {
		axis.Min, axis.Max = low-pad*(high-low), high+pad*(high-low)
		axis.Tick.Marker = linearTicks(axis.Min, axis.Max, ticks, a.Whole)
	}
	axis.Padding, axis.Width = 0, 0.6
	axis.Tick.Width, axis.Tick.Length = 0.6, 2.5
	axis.Tick.Label.Font, axis.Label.TextStyle.Font = sans(7), sans(8)
	axis.Tick.Label.Handler, axis.Label.TextStyle.Handler = text, text
	axis.Label.Padding = 2
	axis.Label.Text = shorten(axis.Label.TextStyle, a.Label, room)
}

func finite(v float64) bool { return !math.IsNaN(v) && !math.IsInf(v, 0) }

// linearTicks returns the densest ticks, at multiples of 1, 2 or 5 times a power of ten, of which
// at most limit fit the range.
func linearTicks(low, high float64, limit int, whole bool) plot.ConstantTicks {
	exponent := int(math.Floor(math.Log10((high - low) / float64(limit+1))))
	if whole {
		exponent = max(exponent, 0)
	}
	for ; ; exponent++ {
		for _, digit := range []float64{1, 2, 5} {
			step := digit * math.Pow10(exponent)
			first, last := math.Ceil(low/step), math.Floor(high/step)
			if last-first >= float64(limit) {
				continue
			}
			var ticks plot.ConstantTicks
			for i := range int(last-first) + 1 {
				value := (first + float64(i)) * step
				label := strconv.FormatFloat(value, 'f', max(-exponent, 0), 64)
				if exponent < -5 || exponent > 5 {
					label = strconv.FormatFloat(value, 'g', 6, 64)
				}
				ticks = append(ticks, plot.Tick{Value: value, Label: label})
			}
			return ticks
		}
	}
}

// logTicks returns ticks at 1, 2 and 5 times the powers of ten, or at fewer if more than limit fit.
func logTicks(low, high float64, limit int) plot.ConstantTicks {
	first, last := int(math.Floor(math.Log10(low))), int(math.Floor(math.Log10(high)))
	for stride, digits := 1, []float64{1, 2, 5}; ; digits = digits[:1] {
		var ticks plot.ConstantTicks
		for exponent := first; exponent <= last; exponent += stride {
			for _, digit := range digits {
				if value := digit * math.Pow10(exponent); value >= low && value <= high {
					ticks = append(ticks, plot.Tick{Value: value, Label: strconv.FormatFloat(value, 'g', 6, 64)})
				}
			}
		}
		if len(ticks) <= limit {
			return ticks
		}
		if len(digits) == 1 {
			stride++
		}
	}
}
