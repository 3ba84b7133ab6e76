package synth

import (
	"bytes"
	"math"
	"strings"
	"testing"

	"gonum.org/v1/gonum/stat"
)

func TestEveryCharacterHasItsOwnOutline(t *testing.T) {
	lines := strings.Split(strokes, "\n")
	seen := map[string]bool{}
	for class, line := range lines {
		if seen[line] || len(outline(class)[0]) < 2 {
			t.Errorf("%c has the outline %q", Alphabet[class], line)
		}
		seen[line] = true
	}
	if len(lines) != len(Alphabet) {
		t.Errorf("%d outlines for %d characters", len(lines), len(Alphabet))
	}
}

func TestMoreTrainingGlyphsKeepTheOthers(t *testing.T) {
	var few, many Glyphs
	few.SetDefaults()
	many.SetDefaults()
	few.Train = 15
	if !bytes.Equal(few.Draw(3).Pixels, many.Draw(3).Pixels) || !bytes.Equal(few.Draw(15+3).Pixels, many.Draw(many.Train+3).Pixels) {
		t.Error("the number of training rows changed an image")
	}
	if bytes.Equal(few.Draw(3).Pixels, few.Draw(15+3).Pixels) || few.Label(15+3) != 3 {
		t.Error("a test row repeats a training row, or has the wrong label")
	}
}

// Over many components, means and variances that are uniform on (0, 10) average 5.
func TestGaussiansHaveUniformMoments(t *testing.T) {
	g := Gaussians{Train: 500, Test: 500, Dimensions: 100, GroupShare: []float64{0.5}}
	s := g.Sample(0)
	cells := make([][]float64, 4*g.Dimensions)
	for i, v := range s.Features {
		row := i / g.Dimensions
		cell := i%g.Dimensions*4 + int(2*s.Groups[row]+s.Labels[row])
		cells[cell] = append(cells[cell], float64(v))
	}
	var means, variances []float64
	for _, values := range cells {
		mean, variance := stat.MeanVariance(values, nil)
		means, variances = append(means, mean), append(variances, variance)
	}
	for name, values := range map[string][]float64{"means": means, "variances": variances} {
		if mean, std := stat.MeanStdDev(values, nil); !(math.Abs(mean-5) < 0.6 && math.Abs(std-10/math.Sqrt(12)) < 0.4) {
			t.Errorf("the %s average %v, with deviation %v", name, mean, std)
		}
	}
}

func TestEachSeedDrawsItsGroupShare(t *testing.T) {
	g := Gaussians{Train: 2000, Test: 1, Dimensions: 1, GroupShare: []float64{0.2, 0.6}}
	least, most := 1.0, 0.0
	for seed := range int64(50) {
		share := 0.0
		for _, group := range g.Sample(seed).Groups {
			share += float64(group) / 2001
		}
		least, most = min(least, share), max(most, share)
	}
	if !(least > 0.16 && least < 0.26 && most > 0.54 && most < 0.64) {
		t.Errorf("the shares run from %v to %v", least, most)
	}
}
