package figure

import (
	"bytes"
	"fmt"
	"image"
	"image/color"
	"image/png"
	"math"
	"os"
	"path/filepath"
	"slices"
	"testing"

	"golang.org/x/image/font/gofont/goregular"
	"gonum.org/v1/plot"
	"gonum.org/v1/plot/font"
	"gonum.org/v1/plot/vg"
)

func TestTicks(t *testing.T) {
	for _, c := range []struct {
		ticks plot.ConstantTicks
		want  []string
	}{
		{linearTicks(-0.01, 1.01, 7, false), []string{"0.0", "0.2", "0.4", "0.6", "0.8", "1.0"}},
		{linearTicks(0.8841, 0.8912, 5, false), []string{"0.886", "0.888", "0.890"}},
		{linearTicks(0.9, 2.1, 7, true), []string{"1", "2"}},
		{logTicks(900, 21000, 7), []string{"1000", "2000", "5000", "10000", "20000"}},
		{logTicks(0.9e-8, 1.1, 5), []string{"1e-07", "1e-05", "0.001", "0.1"}},
	} {
		var labels []string
		for _, tick := range c.ticks {
			labels = append(labels, tick.Label)
		}
		if !slices.Equal(labels, c.want) {
			t.Errorf("the ticks are %v, want %v", labels, c.want)
		}
	}
}

func TestDegenerateSeriesStillDraw(t *testing.T) {
	nan := math.NaN()
	for name, s := range map[string]Series{
		"none":      {},
		"one point": {X: []float64{1}, Y: []float64{0}, Spread: []float64{nan}},
		"undefined": {X: []float64{1, 2}, Y: []float64{nan, math.Inf(1)}},
		"huge":      {X: []float64{1e-300, 1e300}, Y: []float64{-1e30, 1e38}},
	} {
		s.Label = name
		svg, err := Figure{Panels: []Panel{{X: Axis{Log: true}, Series: []Series{s}}}}.Render("svg")
		if err != nil || bytes.Contains(svg, []byte("NaN")) || !bytes.Contains(svg, []byte(">"+name+"<")) {
			t.Errorf("%s: error %v in\n%s", name, err, svg)
		}
	}
}

func TestPNGHoldsWhatWasDrawn(t *testing.T) {
	c := newPNG(40, 30, newLettering(nil))
	c.SetColor(Series{Style: 3}.color(140))
	c.FillString(font.DefaultCache.Lookup(sans(20), 20), vg.Point{X: 20, Y: 2}, "Жg")
	var file bytes.Buffer
	if _, err := c.WriteTo(&file); err != nil {
		t.Fatal(err)
	}
	read, err := png.Decode(&file)
	if err != nil {
		t.Fatal(err)
	}
	if drawn := c.Image().(*image.RGBA).Pix; !bytes.Equal(read.(*image.RGBA).Pix, drawn) || slices.Min(drawn) == 255 {
		t.Error("the file differs from the picture, or the picture is blank")
	}
}

func TestNoTwoSeriesShareAColour(t *testing.T) {
	var p Panel
	for i := range palette {
		p.Series = append(p.Series, Series{Label: fmt.Sprint(i), Style: i % 3 * len(palette)})
	}
	panels := Figure{Panels: []Panel{p, {Series: p.Series[5:]}}}.withDistinctColours().Panels
	colours := map[color.Color]bool{}
	for _, s := range panels[0].Series {
		colours[s.color(255)] = true
	}
	if len(colours) != len(palette) || panels[1].Series[0].Style != panels[0].Series[5].Style {
		t.Errorf("%d series have %d colours, or one changes between panels", len(palette), len(colours))
	}
}

// The Go font has a character that the built-in one lacks, as a Chinese font has many.
func TestASecondFontSuppliesWhatTheFirstLacks(t *testing.T) {
	const label = "a\uf800"
	path := filepath.Join(t.TempDir(), "font.ttf")
	if err := os.WriteFile(path, goregular.TTF, 0o600); err != nil {
		t.Fatal(err)
	}
	second, err := LoadFont(path)
	if err != nil {
		t.Fatal(err)
	}
	drawn := func(l *lettering) []byte {
		c := newPNG(60, 30, l)
		l.fill(c, 20, vg.Point{Y: 5}, label)
		return c.Image().(*image.RGBA).Pix
	}
	with, without := newLettering(second), newLettering(nil)
	if with.glyph('\uf800').font != second || with.glyph('a').font == second || without.glyph('\uf800').index != 0 || bytes.Equal(drawn(with), drawn(without)) {
		t.Error("the second font is not used, or not only where it is needed")
	}
}
