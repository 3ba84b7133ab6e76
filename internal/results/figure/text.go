package figure

import (
	"fmt"
	"image/color"
	"math"
	"os"
	"slices"
	"strings"

	xfont "golang.org/x/image/font"
	"golang.org/x/image/font/sfnt"
	"golang.org/x/image/math/fixed"
	"gonum.org/v1/plot/font"
	"gonum.org/v1/plot/text"
	"gonum.org/v1/plot/vg"

	"handoff/internal/results/typeset"
)

const (
	// longestLabel is more characters than any label has room for.
	longestLabel = 160
	// largestFont is more bytes than a collection of Chinese, Japanese and Korean fonts has.
	largestFont = 256 << 20
)

// Font supplies the characters that the built-in font lacks.
type Font = sfnt.Font

// LoadFont reads a TrueType or OpenType file, or the first font of a collection.
func LoadFont(path string) (*Font, error) {
	info, err := os.Stat(path)
	if err != nil {
		return nil, err
	}
	if !info.Mode().IsRegular() || info.Size() > largestFont {
		return nil, fmt.Errorf("%s is not a font file of at most %d MiB", path, largestFont>>20)
	}
	data, err := os.ReadFile(path)
	if err != nil {
		return nil, err
	}
	var first *Font
	collection, err := sfnt.ParseCollection(data)
	if err == nil {
		first, err = collection.Font(0)
	}
	if err != nil {
		return nil, fmt.Errorf("%s is not a .ttf, .otf or .ttc font that keeps to the format; try another, such as Noto Sans CJK: %w", path, err)
	}
	return first, nil
}

func sans(size vg.Length) font.Font {
	return font.Font{Typeface: "Liberation", Variant: "Sans", Size: size}
}

// lettering is a text.Handler that takes each character from the first of its fonts that has it.
type lettering struct {
	text.Plain
	fonts  []*Font
	buffer sfnt.Buffer
}

func newLettering(extra *Font) *lettering {
	l := &lettering{Plain: text.Plain{Fonts: font.DefaultCache}, fonts: []*Font{font.DefaultCache.Lookup(sans(1), 1).Face}}
	if extra != nil {
		l.fonts = append(l.fonts, extra)
	}
	return l
}

func (l *lettering) style(size vg.Length) text.Style {
	return text.Style{Color: color.Black, Font: sans(size), YAlign: text.YCenter, Handler: l}
}

// glyph is one character of a font. Index 0, an empty box, stands for one that no font has.
type glyph struct {
	font    *Font
	index   sfnt.GlyphIndex
	advance vg.Length // at size 1
}

func (l *lettering) glyph(r rune) glyph {
	for _, f := range l.fonts {
		if index, _ := f.GlyphIndex(&l.buffer, r); index != 0 { // a damaged table lacks the character
			em := fixed.I(int(f.UnitsPerEm()))
			advance, _ := f.GlyphAdvance(&l.buffer, index, em, xfont.HintingNone)
			return glyph{f, index, vg.Length(advance) / vg.Length(em)}
		}
	}
	return glyph{font: l.fonts[0], advance: 1} // the room that a viewer's own font will want in an SVG
}

func (l *lettering) width(label string, size vg.Length) vg.Length {
	var width vg.Length
	for _, r := range label {
		width += l.glyph(r).advance * size
	}
	return width
}

// Box implements text.Handler.
func (l *lettering) Box(label string, f font.Font) (width, height, depth vg.Length) {
	_, height, depth = l.Plain.Box("", f)
	return l.width(label, f.Size), height, depth
}

// Draw implements text.Handler.
func (l *lettering) Draw(c vg.Canvas, label string, style text.Style, at vg.Point) {
	sin, cos := math.Sincos(style.Rotation)
	lines, align := l.Lines(label), style.XAlign
	style.XAlign = text.XLeft
	for i, line := range lines {
		along, up := vg.Length(align)*l.width(line, style.Font.Size), vg.Length(len(lines)-1-i)*1.15*style.Font.Size
		l.Plain.Draw(c, line, style, at.Add(vg.Point{X: along*vg.Length(cos) - up*vg.Length(sin), Y: along*vg.Length(sin) + up*vg.Length(cos)}))
	}
}

// fill draws a label as outlines.
func (l *lettering) fill(c vg.Canvas, size vg.Length, at vg.Point, label string) {
	var path vg.Path
	for _, r := range label {
		g := l.glyph(r)
		em := fixed.I(int(g.font.UnitsPerEm()))
		if segments, err := g.font.LoadGlyph(&l.buffer, g.index, em, nil); err == nil {
			path = append(path, outline(segments, at, size/vg.Length(em))...)
		}
		at.X += g.advance * size
	}
	if len(path) > 0 {
		c.Fill(path)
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

// Undrawable returns the characters of the figure that none of its fonts has. The PDF and the PNG show
// a box for each.
func (f Figure) Undrawable() []rune {
	l := newLettering(f.Font)
	var lacking []rune
	f.Relabel(func(label string) string {
		for _, r := range typeset.Printable(label) {
			if l.glyph(r).index == 0 && !slices.Contains(lacking, r) {
				lacking = append(lacking, r)
			}
		}
		return label
	})
	return lacking
}

// shorten makes user text one printable line that fits the room, by cutting out its middle.
func shorten(style text.Style, label string, room vg.Length) string {
	label = strings.TrimSpace(typeset.Printable(label))
	runes := []rune(label)
	for keep := min(len(runes)-1, longestLabel) / 2; keep > 0 && style.Width(label) > room; keep-- {
		label = string(runes[:keep]) + "..." + string(runes[len(runes)-keep:])
	}
	return label
}

// inLines breaks a label between words into at most three lines that fit the room.
func inLines(style text.Style, label string, room vg.Length) []string {
	const most = 3
	lines := []string{""}
	for word := range strings.FieldsSeq(typeset.Printable(label)) {
		last := &lines[len(lines)-1]
		if joined := strings.TrimSpace(*last + " " + word); *last == "" || len(lines) == most || style.Width(joined) <= room {
			*last = joined
		} else {
			lines = append(lines, word)
		}
	}
	for i, line := range lines {
		lines[i] = shorten(style, line, room)
	}
	return lines
}
