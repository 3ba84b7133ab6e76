// Package figure draws plots that fit one column of a paper, as PDF, SVG and PNG.
package figure

import (
	"bytes"
	"fmt"

	"gonum.org/v1/plot/vg"
	"gonum.org/v1/plot/vg/draw"
	"gonum.org/v1/plot/vg/vgimg"
	"gonum.org/v1/plot/vg/vgpdf"
	"gonum.org/v1/plot/vg/vgsvg"
)

// The size of a figure. Its height follows from its panels and its legend.
const (
	width       = 3.3 * vg.Inch
	margin      = 4 * vg.Length(1)
	panelHeight = 2.35 * vg.Inch
	smallHeight = 1.4 * vg.Inch // of each of several panels
	pngDPI      = 240
)

// Figure is one or more panels above a common legend.
type Figure struct {
	Panels  []Panel
	Columns int // of panels; 0 means 1
}

// Panel is one pair of axes.
type Panel struct {
	X, Y   Axis
	Series []Series
}

// Axis spans the data, and whatever else Include lists.
type Axis struct {
	Label   string
	Include []float64
	Log     bool // all values must be positive
	Whole   bool // ticks lie on whole numbers only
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
	Names  []string  // of the points of a Named series
	Spread []float64 // if present, a band reaches this far on either side of Y
}

// Formats returns the file extensions that Render knows.
func Formats() []string { return []string{"pdf", "svg", "png"} }

// Render returns the content of the figure's file in one of Formats.
func (f Figure) Render(format string) (_ []byte, err error) {
	defer catchFontFailure(&err)
	columns := max(f.Columns, 1)
	rows := (len(f.Panels) + columns - 1) / columns
	legend := newLegend(f.Panels, width-2*margin)
	height := panelHeight
	if len(f.Panels) > 1 {
		height = smallHeight * vg.Length(rows)
	}
	height += legend.height() + 2*margin

	var canvas vg.CanvasWriterTo
	switch format {
	case "pdf":
		canvas = pdfCanvas{vgpdf.New(width, height)}
	case "svg":
		canvas = &svgCanvas{Canvas: vgsvg.New(width, height)}
	case "png":
		canvas = vgimg.PngCanvas{Canvas: vgimg.NewWith(vgimg.UseWH(width, height), vgimg.UseDPI(pngDPI))}
	default:
		return nil, fmt.Errorf("unknown figure format %q", format)
	}
	page := draw.Crop(draw.New(canvas), margin, -margin, margin, -margin)
	legend.draw(page)
	drawPanels(f.Panels, rows, columns, draw.Crop(page, 0, 0, legend.height(), 0))

	var file bytes.Buffer
	if _, err := canvas.WriteTo(&file); err != nil {
		return nil, fmt.Errorf("drawing a %s figure: %w", format, err)
	}
	return file.Bytes(), nil
}
