package deferral

import (
	"math"
	"sort"

	"gonum.org/v1/gonum/floats"
	"gonum.org/v1/gonum/stat"
)

// Knots lists all of the curve's knots, for a Frontier that is the curve itself.
func (c *Curve) Knots() []int {
	knots := make([]int, len(c.made))
	for i := range knots {
		knots[i] = i
	}
	return knots
}

// InfluenceAt returns each row's effect on the accuracy at a knot, with mean 0.
func (c *Curve) InfluenceAt(knot int) []float64 {
	influence := make([]float64, c.Len())
	for row := range influence {
		influence[row] = c.quality(0, row) - c.Accuracy(knot)
	}
	for _, m := range c.Between(0, knot) {
		influence[m.Row] += c.Gain(m)
	}
	if c.Sparse() { // what unanswered rows are charged belongs to no one row
		floats.AddConst(-stat.Mean(influence, nil), influence)
	}
	return influence
}

// UpTo returns the frontier over the first share of its range.
func (f *Frontier) UpTo(share float64) *Frontier {
	part := *f
	part.High = f.Low + share*(f.High-f.Low)
	// The knots after the first that lies beyond the end have no weight.
	within := sort.Search(len(f.knots)-1, func(i int) bool { return f.axis(f.knots[i]) > part.High })
	part.knots = f.knots[:within+1]
	return &part
}

// AccuracyAt returns the accuracy at a share of the way from Low to High, and each row's first-order
// effect on it. A row that is handed on takes the place of one at the margin, whose gain is the
// frontier's slope. A single row's gain says little of that slope, so it is measured over a window
// that narrows as the rows grow in number.
func (f *Frontier) AccuracyAt(share float64) (accuracy float64, influence []float64) {
	rows, at := f.curve.Len(), f.Find(share)
	reach := math.Pow(float64(rows), -1.0/3) / 2
	before, after := max(share-reach, 0), min(share+reach, 1)
	slope := (f.Find(after).Of(f.curve.Accuracy) - f.Find(before).Of(f.curve.Accuracy)) / ((after - before) * (f.High - f.Low))

	ends := Frontier{curve: f.curve, knots: []int{at.Knot, at.Next}}
	weights := []float64{1 - at.Fraction, at.Fraction}
	influence = make([]float64, rows)
	ends.addWeighted(influence, weights, func(row int) float64 { return f.curve.quality(0, row) }, f.curve.Gain)
	floats.Scale(-slope, weights)
	ends.addWeighted(influence, weights, f.start, f.step)
	floats.AddConst(-stat.Mean(influence, nil), influence)
	return at.Of(f.curve.Accuracy), influence
}
