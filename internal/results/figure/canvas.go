package figure

import (
	"fmt"
	"image/color"
	"io"
	"os"
	"strings"
	"unicode"

	xfont "golang.org/x/image/font"
	"golang.org/x/image/font/sfnt"
	"golang.org/x/image/math/fixed"
	"gonum.org/v1/plot/font"
	"gonum.org/v1/plot/vg"
	"gonum.org/v1/plot/vg/vgpdf"
	"gonum.org/v1/plot/vg/vgsvg"
)

// svgCanvas fixes the width of each text, so that a viewer without our font keeps the layout.
type svgCanvas struct {
	*vgsvg.Canvas
	widths []vg.Length
}

// FillString implements vg.Canvas.
func (c *svgCanvas) FillString(face font.Face, at vg.Point, label string) {
	c.widths = append(c.widths, face.Width(label))
	c.Canvas.FillString(face, at, label)
}

// WriteTo implements io.WriterTo.
func (c *svgCanvas) WriteTo(w io.Writer) (int64, error) {
	var file strings.Builder
	if _, err := c.Canvas.WriteTo(&file); err != nil {
		return 0, err
	}
	const tag = "<text "
	parts := strings.Split(strings.ReplaceAll(file.String(), "family:Liberation Sans;", "family:Liberation Sans,Arial,sans-serif;"), tag)
	for i, width := range c.widths {
		parts[i+1] = fmt.Sprintf(`textLength="%.2f" lengthAdjust="spacingAndGlyphs" %s`, width.Points(), parts[i+1])
	}
	n, err := io.WriteString(w, strings.Join(parts, tag))
	return int64(n), err
}

// pdfCanvas works around two faults of vgpdf.
type pdfCanvas struct{ *vgpdf.Canvas }

// catchFontFailure is deferred. vgpdf converts its fonts in the temporary folder, and panics if it cannot.
func catchFontFailure(err *error) {
	failure := recover()
	text, _ := failure.(string)
	if cause, found := strings.CutPrefix(text, "vgpdf: could not generate font data for PDF: "); found {
		*err = fmt.Errorf("a PDF needs the temporary folder %s; set TMPDIR to a folder that exists and has room: %s", os.TempDir(), cause)
	} else if failure != nil {
		panic(failure)
	}
}

// SetColor implements vg.Canvas. vgpdf would take premultiplied channels for plain ones, and turn
// every translucent colour grey.
func (c pdfCanvas) SetColor(paint color.Color) {
	if plain, ok := paint.(color.NRGBA); ok {
		paint = color.RGBA(plain)
	}
	c.Canvas.SetColor(paint)
}

// FillString implements vg.Canvas. It draws text beyond ASCII as outlines, as vgpdf would garble it.
func (c pdfCanvas) FillString(face font.Face, at vg.Point, label string) {
	if !strings.ContainsFunc(label, func(r rune) bool { return r > unicode.MaxASCII }) {
		c.Canvas.FillString(face, at, label)
		return
	}
	var buffer sfnt.Buffer
	em := fixed.I(int(face.Face.UnitsPerEm()))
	scale := face.Font.Size / vg.Length(em)
	for _, r := range label {
		glyph, _ := face.Face.GlyphIndex(&buffer, r) // glyph 0, an empty box, stands for any other
		segments, err := face.Face.LoadGlyph(&buffer, glyph, em, nil)
		if err != nil {
			continue
		}
		c.Fill(outline(segments, at, scale))
		advance, _ := face.Face.GlyphAdvance(&buffer, glyph, em, xfont.HintingNone) // it loaded, so it has one
		at.X += vg.Length(advance) * scale
	}
}

func outline(segments sfnt.Segments, origin vg.Point, scale vg.Length) vg.Path {
	var path vg.Path
	var pen vg.Point
	for _, segment := range segments {
		var p [3]vg.Point
		for i, arg := range segment.Args {
			p[i] = vg.Point{X: origin.X + vg.Length(arg.X)*scale, Y: origin.Y - vg.Length(arg.Y)*scale}
		}
		switch segment.Op {
		case sfnt.SegmentOpMoveTo:
			path.Move(p[0])
		case sfnt.SegmentOpLineTo:
			path.Line(p[0])
		case sfnt.SegmentOpQuadTo: // PDF has only cubic curves
			path.CubeTo(pen.Add(p[0].Sub(pen).Scale(2.0/3)), p[1].Add(p[0].Sub(p[1]).Scale(2.0/3)), p[1])
		case sfnt.SegmentOpCubeTo:
			path.CubeTo(p[0], p[1], p[2])
		}
		pen = path[len(path)-1].Pos
	}
	return path
}
