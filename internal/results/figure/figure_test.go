package figure

import (
	"bytes"
	"math"
	"slices"
	"testing"

	"gonum.org/v1/plot"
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
