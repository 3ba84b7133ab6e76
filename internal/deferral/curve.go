package deferral

import (
	"math"
	"sort"

	"gonum.org/v1/gonum/floats"
	"gonum.org/v1/gonum/stat"
)

// Curve is what a family of policies does on some rows as its threshold falls. It has a knot before
// any move, where the first stage answers alone, and one after each group of tied moves. It is linear
// between knots: a tie is deferred together, in expectation, so the order of the rows changes no figure.
type Curve struct {
	System
	moves   []Move    // by falling score
	made    []int32   // by knot: the number of moves made
	right   []float64 // by knot: the summed quality
	reached [][]int32 // by stage, then by knot: the rows that it or a later stage answers; nil for the first
	paid    []float64 // by knot: the summed cost; nil where it follows from reached
	extra   [][]float64
	skips   bool // its policies may leave stages out
}

// NewCurve returns the curve of moves that run the stages in turn, and takes the moves over. The
// system must have rows, and no score may be NaN.
func NewCurve(s System, moves []Move) *Curve { return newCurve(s, moves, false) }

func newCurve(s System, moves []Move, skips bool) *Curve {
	sortMoves(moves)
	endsKnot := func(i int) bool { return i+1 == len(moves) || moves[i+1].Score != moves[i].Score }
	knots := 1
	for i := range moves {
		if endsKnot(i) {
			knots++
		}
	}
	c := &Curve{
		System: s, moves: moves, extra: s.extraCosts(), skips: skips,
		made: make([]int32, knots), right: make([]float64, knots), reached: make([][]int32, len(s.Stages)),
	}
	for stage := 1; stage < len(s.Stages); stage++ {
		c.reached[stage] = make([]int32, knots)
	}
	if skips || s.costsVary() {
		c.paid = make([]float64, knots)
	}
	var right, paid float64
	for row := range s.Len() {
		right, paid = right+s.quality(0, row), paid+s.Cost(0, row)
	}
	knot, reached := 0, make([]int32, len(s.Stages))
	addKnot := func(made int) {
		c.made[knot], c.right[knot] = int32(made), right
		for stage := 1; stage < len(reached); stage++ {
			c.reached[stage][knot] = reached[stage]
		}
		if c.paid != nil {
			c.paid[knot] = paid
		}
		knot++
	}
	addKnot(0)
	for i, m := range moves {
		right, paid = right+s.Gain(m), paid+m.Cost
		for stage := m.From + 1; stage <= m.To; stage++ {
			reached[stage]++
		}
		for stage := m.To + 1; stage <= m.From; stage++ {
			reached[stage]--
		}
		if endsKnot(i) {
			addKnot(i + 1)
		}
	}
	if s.Sparse() {
		c.chargeUnanswered()
	}
	return c
}

// Cuts is the number of knots, from the first, that some threshold gives. That is all of them
// unless scores of minus infinity keep some rows from ever moving.
func (c *Curve) Cuts() int { return c.KnotAt(math.Inf(-1)) + 1 }

// KnotAt returns the knot at which the moves with score > threshold are made.
func (c *Curve) KnotAt(threshold float64) int {
	return sort.Search(len(c.made)-1, func(knot int) bool { return c.moves[c.made[knot]].Score <= threshold })
}

// Threshold returns a t for which score > t gives the knot: infinite at either end, and otherwise
// the highest score that stays.
func (c *Curve) Threshold(knot int) float64 {
	switch knot {
	case 0:
		return math.Inf(1)
	case len(c.made) - 1:
		return math.Inf(-1)
	}
	return c.moves[c.made[knot]].Score
}

// Between returns the moves that lead from one knot to a later one. The caller must not change them.
func (c *Curve) Between(from, to int) []Move { return c.moves[c.made[from]:c.made[to]] }

// Advance updates the stage that answers each row, from one knot to a later one.
func (c *Curve) Advance(stages []int8, from, to int) {
	for _, m := range c.Between(from, to) {
		stages[m.Row] += m.To - m.From
	}
}

// Accuracy is the mean quality at a knot.
func (c *Curve) Accuracy(knot int) float64 { return c.right[knot] / float64(c.Len()) }

// Reached is the share of rows that a stage or a later one answers at a knot.
func (c *Curve) Reached(stage, knot int) float64 {
	if stage == 0 {
		return 1
	}
	return float64(c.reached[stage][knot]) / float64(c.Len())
}

// Rate is the share of rows that the first stage does not answer at a knot.
func (c *Curve) Rate(knot int) float64 { return c.Reached(1, knot) }

// Spent is where a knot lies in the range of cost, from 0 for the first stage alone to 1 for all
// stages in turn. With one step it equals Rate.
func (c *Curve) Spent(knot int) float64 {
	if c.OneStep() {
		return c.Rate(knot)
	}
	if c.skips {
		return (c.MeanCost(knot) - c.Costs[0]) / c.laterCost()
	}
	var spent float64
	for stage := 1; stage < len(c.Costs); stage++ {
		spent += c.Reached(stage, knot) * c.extra[stage-1][stage]
	}
	return spent
}

func (c *Curve) laterCost() float64 {
	return max(floats.Sum(c.Costs[1:c.Deciding()])+c.lastCost(), math.SmallestNonzeroFloat64)
}

// MeanCost is the mean summed cost of the stages that run at a knot.
func (c *Curve) MeanCost(knot int) float64 {
	if c.paid != nil {
		return c.paid[knot] / float64(c.Len())
	}
	var sum float64
	for stage, cost := range c.Costs {
		sum += cost * c.Reached(stage, knot)
	}
	return sum
}

// RelativeCost is MeanCost over the last stage's cost, or that of the team's dearest member.
func (c *Curve) RelativeCost(knot int) float64 { return c.MeanCost(knot) / c.lastCost() }

// Position is a place on a curve: Fraction of the way from one knot to another.
type Position struct {
	Knot, Next int
	Fraction   float64
}

// Of interpolates a quantity that is known at the knots.
func (p Position) Of(at func(knot int) float64) float64 {
	start := at(p.Knot)
	if p.Fraction == 0 {
		return start
	}
	return start + p.Fraction*(at(p.Next)-start)
}

// Find returns the first position at which axis, Rate or Spent, reaches x. For x = 1 it is the end
// of the curve, where every stage runs. Like the areas below it is for a common threshold, along which
// both axes only grow; a fitted family has a Frontier.
func (c *Curve) Find(axis func(knot int) float64, x float64) Position {
	last := len(c.made) - 1
	if x >= 1 {
		return Position{Knot: last}
	}
	knot := sort.Search(last, func(knot int) bool { return axis(knot) >= x })
	if knot == 0 || axis(knot) <= x {
		return Position{Knot: knot}
	}
	before := axis(knot - 1)
	return Position{Knot: knot - 1, Next: knot, Fraction: (x - before) / (axis(knot) - before)}
}

// Area is the exact mean of the accuracy over the range of cost.
func (c *Curve) Area() float64 {
	var area, before float64
	for knot := 1; knot < len(c.made); knot++ {
		spent := c.Spent(knot)
		area += (spent - before) * (c.Accuracy(knot-1) + c.Accuracy(knot)) / 2
		before = spent
	}
	return area
}

// RowAreas returns each row's mean quality over the range of cost. Their mean is Area.
func (c *Curve) RowAreas() []float64 {
	areas := make([]float64, c.Len())
	for row := range areas {
		areas[row] = c.quality(0, row)
	}
	for knot := 1; knot < len(c.made); knot++ {
		after := 1 - (c.Spent(knot-1)+c.Spent(knot))/2
		for _, m := range c.Between(knot-1, knot) {
			areas[m.Row] += c.Gain(m) * after
		}
	}
	return areas
}

// Influence returns each row's first-order effect on Area, with mean 0. Their variance over the
// number of rows is the variance of Area over samples of rows.
//
// Besides its own area, a row's moves take their place in the order, and so widen the stretch over
// which the moves before them help.
func (c *Curve) Influence() []float64 {
	influence := c.RowAreas()
	for knot := 1; knot < len(c.made); knot++ {
		gained := (c.Accuracy(knot-1)+c.Accuracy(knot))/2 - c.Accuracy(0)
		for _, m := range c.Between(knot-1, knot) {
			influence[m.Row] += c.extra[m.From][m.To] * gained
		}
	}
	mean := 2*c.Area() - c.Accuracy(0)
	for row := range influence {
		influence[row] -= mean
	}
	return influence
}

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
