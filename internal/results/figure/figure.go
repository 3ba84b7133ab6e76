// Package figure draws plots for a paper, as PDF, SVG and PNG.
package figure

import (
	"bytes"
	"cmp"
	"fmt"

	"gonum.org/v1/plot/vg"
	"gonum.org/v1/plot/vg/draw"
	"gonum.org/v1/plot/vg/vgpdf"
	"gonum.org/v1/plot/vg/vgsvg"
)

// DefaultWidth is that of one column of a paper, in inches.
const DefaultWidth = 3.3

// The size of a figure. Its height follows from its panels and its legend.
const (
	margin      = 4 * vg.Length(1)
	tallest     = 2.35 * vg.Inch // of a panel
	shortest    = 1.4 * vg.Inch
	narrowest   = 1.5 * vg.Inch
	titleHeight = 11 * vg.Length(1)
)

// Figure is one or more panels above a common legend.
type Figure struct {
	Panels  []Panel
	Columns int     // of panels; 0 means as many as fit
	Width   float64 // in inches; 0 means DefaultWidth
	Font    *Font   // optional
}

// Panel is one pair of axes. It has series, or else the rows of a forest plot.
type Panel struct {
	Title  string
	X, Y   Axis
	Series []Series
	Rows   []Row
}

// Axis spans the data, and whatever else Include lists.
type Axis struct {
	Label    string
	Include  []float64
	Log      bool // all values must be positive
	Whole    bool // ticks lie on whole numbers only
	Fraction bool // InPercent applies to it
}

// Shape is the way that a series is drawn.
type Shape int

// The shapes.
const (
	Curve   Shape = iota // a line with a few marks that tell it from others
	Marked               // a line with a mark at every point
	Line                 // a line without marks
	Steps                // a histogram, whose X holds the bins' edges and so has one more value than Y
	Scatter              // small dots
	Named                // large marks, each with its name beside it
	Bars                 // stacked on those of the panel's other series, at X = 0, 1, ...; the axis Includes their total
)

// Plain is the style of black dots.
const Plain = 7

// Series is one entry of the legend. Points whose X or Y is NaN are left out.
type Series struct {
	Label  string
	Style  int // series with the same style share a colour and a mark
	Shape  Shape
	Dashed bool
	X, Y   []float64
	Names  []string  // of the points of a Named series, or of Bars
	Spread []float64 // if present, a band reaches this far on either side of Y
}

// Formats returns the file extensions that Render knows.
func Formats() []string { return []string{"pdf", "svg", "png"} }

// grid is the place of a figure's panels.
type grid struct {
	rows, columns int
	tile          vg.Point  // the size of each, with its labels
	title         vg.Length // the part of that height which is for a title
}

func (f Figure) arrange(width vg.Length, text *lettering) grid {
	n := max(len(f.Panels), 1)
	g := grid{columns: cmp.Or(f.Columns, max(int(width/narrowest), 1))}
	g.rows = (n + g.columns - 1) / g.columns
	g.columns = (n + g.rows - 1) / g.rows
	g.tile.X = width / vg.Length(g.columns)
	g.tile.Y = min(max(0.72*g.tile.X, shortest), tallest)
	if g.columns == 1 && g.rows > 1 {
		g.tile.Y = shortest
	}
	for _, p := range f.Panels[:min(len(f.Panels), 1)] {
		if p.Rows != nil {
			g.tile.Y = newForest(p.Rows, text).height() + forestRow*vg.Length(len(inLines(text.style(8), p.X.Label, forestLabel*g.tile.X)))
		}
		if p.Title != "" {
			g.tile.Y, g.title = g.tile.Y+titleHeight, titleHeight
		}
	}
	return g
}

// Render returns the content of the figure's file in one of Formats.
func (f Figure) Render(format string) (_ []byte, err error) {
	defer catchFontFailure(&err)
	f = f.withDistinctColours()
	width, text := vg.Length(cmp.Or(f.Width, DefaultWidth))*vg.Inch, newLettering(f.Font)
	g, legend := f.arrange(width, text), newLegend(f.Panels, width-2*margin, text)
	height := g.tile.Y*vg.Length(g.rows) + legend.height() + 2*margin

	var canvas vg.CanvasWriterTo
	switch format {
	case "pdf":
		canvas = pdfCanvas{vgpdf.New(width, height), text}
	case "svg":
		canvas = &svgCanvas{Canvas: vgsvg.New(width, height), text: text}
	case "png":
		canvas = newPNG(width, height, text)
	default:
		return nil, fmt.Errorf("unknown figure format %q", format)
	}
	page := draw.Crop(draw.New(canvas), margin, -margin, margin, -margin)
	legend.draw(page)
	drawPanels(f.Panels, g, text, draw.Crop(page, 0, 0, legend.height(), 0))

	var file bytes.Buffer
	if _, err := canvas.WriteTo(&file); err != nil {
		return nil, fmt.Errorf("drawing a %s figure: %w", format, err)
	}
	return file.Bytes(), nil
}
