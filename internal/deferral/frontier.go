package deferral

import (
	"cmp"
	"math"
	"slices"
	"sort"

	"gonum.org/v1/gonum/floats"
	"gonum.org/v1/gonum/stat"
)

// Frontier is the accuracy of some of a curve's policies along an axis, from Low to High. It is
// linear between neighbours, which is what mixing the two at random gives, and flat beyond the ends.
type Frontier struct {
	Low, High float64

	curve *Curve
	knots []int // along the axis
	axis  func(knot int) float64
	// A row starts at start on the axis, and each of its moves takes it on by step.
	start func(row int) float64
	step  func(Move) float64
}

// OverCost returns the frontier of some knots over a range of the mean cost.
func (c *Curve) OverCost(knots []int, low, high float64) *Frontier {
	return (&Frontier{
		Low: low, High: high, curve: c, axis: c.MeanCost,
		start: func(row int) float64 { return c.Cost(0, row) }, step: func(m Move) float64 { return m.Cost },
	}).through(knots)
}

// OverSpent returns the frontier of some knots over the range that Curve.Area has.
func (c *Curve) OverSpent(knots []int) *Frontier {
	if c.OneStep() {
		return c.OverRate(knots)
	}
	return c.OverAllCosts(knots)
}

// OverAllCosts returns the frontier of some knots from the first stage alone to the dearest way through all.
func (c *Curve) OverAllCosts(knots []int) *Frontier {
	return c.OverCost(knots, c.Costs[0], c.Costs[0]+c.laterCost())
}

// OverRate returns the frontier of some knots over all deferral rates.
func (c *Curve) OverRate(knots []int) *Frontier {
	return (&Frontier{
		High: 1, curve: c, axis: c.Rate,
		start: func(int) float64 { return 0 }, step: func(m Move) float64 { return float64(min(m.To, 1) - min(m.From, 1)) },
	}).through(knots)
}

func (f *Frontier) through(knots []int) *Frontier {
	f.knots = slices.Clone(knots)
	slices.SortStableFunc(f.knots, func(a, b int) int { return cmp.Compare(f.axis(a), f.axis(b)) })
	return f
}

// Find returns the position at a share of the way from Low to High.
func (f *Frontier) Find(share float64) Position {
	x := f.Low + share*(f.High-f.Low)
	i := sort.Search(len(f.knots)-1, func(i int) bool { return f.axis(f.knots[i]) >= x })
	if after := f.axis(f.knots[i]); i > 0 && after > x {
		before := f.axis(f.knots[i-1])
		return Position{Knot: f.knots[i-1], Next: f.knots[i], Fraction: (x - before) / (after - before)}
	}
	return Position{Knot: f.knots[i]}
}

// derivatives returns those of Area by the accuracy of each of the knots, and by its place on the axis.
func (f *Frontier) derivatives() (byAccuracy, byPlace []float64) {
	n := len(f.knots)
	byAccuracy, byPlace = make([]float64, n), make([]float64, n)
	clip := func(x float64) float64 { return max(f.Low, min(x, f.High)) }
	width := f.High - f.Low
	byAccuracy[0] += (clip(f.axis(f.knots[0])) - f.Low) / width
	byAccuracy[n-1] += (f.High - clip(f.axis(f.knots[n-1]))) / width
	for i := 1; i < n; i++ {
		from, to := f.axis(f.knots[i-1]), f.axis(f.knots[i])
		inside := (clip(to) - clip(from)) / width
		if inside == 0 {
			continue
		}
		along := ((clip(from)+clip(to))/2 - from) / (to - from)
		slope := (f.curve.Accuracy(f.knots[i]) - f.curve.Accuracy(f.knots[i-1])) / (to - from)
		for end, weight := range [2]float64{inside * (1 - along), inside * along} {
			byAccuracy[i-1+end] += weight
			byPlace[i-1+end] -= slope * weight
		}
	}
	return byAccuracy, byPlace
}

// Area is the mean accuracy from Low to High.
func (f *Frontier) Area() float64 {
	weights, _ := f.derivatives()
	var area float64
	for i, knot := range f.knots {
		area += weights[i] * f.curve.Accuracy(knot)
	}
	return area
}

// RowAreas returns each row's mean quality from Low to High. Their mean is Area.
func (f *Frontier) RowAreas() []float64 {
	weights, _ := f.derivatives()
	areas := make([]float64, f.curve.Len())
	f.addWeighted(areas, weights, func(row int) float64 { return f.curve.quality(0, row) }, f.curve.Gain)
	if f.curve.Sparse() { // what unanswered rows are charged belongs to no one row
		floats.AddConst(f.Area()-stat.Mean(areas, nil), areas)
	}
	return areas
}

// Influence returns each row's first-order effect on Area, as Curve.Influence does. A row acts through
// its quality under each policy, and through where its cost puts that policy on the axis.
func (f *Frontier) Influence() []float64 {
	_, byPlace := f.derivatives()
	influence := f.RowAreas()
	f.addWeighted(influence, byPlace, f.start, f.step)
	mean := stat.Mean(influence, nil)
	for row := range influence {
		influence[row] -= mean
	}
	return influence
}

// addWeighted adds to each row's sum the weighted sum, over the knots, of a quantity of that row.
func (f *Frontier) addWeighted(sums, weights []float64, start func(row int) float64, step func(Move) float64) {
	order := make([]int, len(f.knots))
	var later float64 // the weight of the knots that have not been passed
	for i := range order {
		order[i], later = i, later+weights[i]
	}
	slices.SortFunc(order, func(a, b int) int { return cmp.Or(cmp.Compare(f.knots[a], f.knots[b]), cmp.Compare(a, b)) })
	for row := range sums {
		sums[row] += later * start(row)
	}
	passed := 0
	for _, i := range order {
		for _, m := range f.curve.Between(passed, f.knots[i]) {
			sums[m.Row] += later * step(m)
		}
		passed, later = f.knots[i], later-weights[i]
	}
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
