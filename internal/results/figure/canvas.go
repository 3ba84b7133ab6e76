package figure

import (
	"fmt"
	"image/color"
	"io"
	"os"
	"strings"
	"unicode"

	"gonum.org/v1/plot/font"
	"gonum.org/v1/plot/vg"
	"gonum.org/v1/plot/vg/vgpdf"
	"gonum.org/v1/plot/vg/vgsvg"
)

// svgCanvas fixes the width of each text, so that a viewer without our font keeps the layout.
type svgCanvas struct {
	*vgsvg.Canvas
	text   *lettering
	widths []vg.Length
}

// FillString implements vg.Canvas.
func (c *svgCanvas) FillString(face font.Face, at vg.Point, label string) {
	c.widths = append(c.widths, c.text.width(label, face.Font.Size))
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
type pdfCanvas struct {
	*vgpdf.Canvas
	text *lettering
}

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
	c.text.fill(c, face.Font.Size, at, label)
}
