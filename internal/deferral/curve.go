package deferral

import (
	"cmp"
	"math"
	"slices"
	"sort"
)

// Curve is a system's accuracy as the threshold falls. It has a knot before any move and one after
// each group of tied moves, and is linear between knots: a tie is deferred together, in
// expectation. Knots hold counts, so the order of the rows cannot change any figure.
type Curve struct {
	System
	moves   []Move    // by falling score
	made    []int32   // by knot: the number of moves made
	right   []int32   // by knot: the number of right answers
	reached [][]int32 // by stage, then by knot: the number of rows that ran it; nil for the first stage
}

// NewCurve returns the curve of moves, which it takes over. The system must have rows, and no
// score may be NaN.
func NewCurve(s System, moves []Move) *Curve {
	slices.SortFunc(moves, func(a, b Move) int { return cmp.Compare(b.Score, a.Score) })
	c := &Curve{System: s, moves: moves, reached: make([][]int32, len(s.Outputs))}
	c.made, c.right = make([]int32, 0, len(moves)+1), make([]int32, 0, len(moves)+1)
	var right int32
	for row := range s.Labels {
		right += int32(s.correct(0, row))
	}
	reached := make([]int32, len(s.Outputs))
	addKnot := func(made int) {
		c.made, c.right = append(c.made, int32(made)), append(c.right, right)
		for stage := 1; stage < len(reached); stage++ {
			c.reached[stage] = append(c.reached[stage], reached[stage])
		}
	}
	addKnot(0)
	for i, m := range moves {
		right += int32(m.Gain)
		for stage := m.From + 1; stage <= m.To; stage++ {
			reached[stage]++
		}
		if i+1 == len(moves) || moves[i+1].Score != m.Score {
			addKnot(i + 1)
		}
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
		stages[m.Row] = max(stages[m.Row], m.To)
	}
}

func (c *Curve) share(count int32) float64 { return float64(count) / float64(len(c.Labels)) }

// Accuracy is the share of right answers at a knot.
func (c *Curve) Accuracy(knot int) float64 { return c.share(c.right[knot]) }

// Reached is the share of rows that run a stage at a knot.
func (c *Curve) Reached(stage, knot int) float64 {
	if stage == 0 {
		return 1
	}
	return c.share(c.reached[stage][knot])
}

// Rate is the share of rows that leave the first stage at a knot.
func (c *Curve) Rate(knot int) float64 { return c.Reached(1, knot) }

// Spent is where a knot lies in the range of cost, from 0 to 1. With two stages it equals Rate.
func (c *Curve) Spent(knot int) float64 {
	var spent float64
	for stage := 1; stage < len(c.Costs); stage++ {
		spent += c.Reached(stage, knot) * c.extraCost(stage-1, stage)
	}
	return spent
}

// RelativeCost is the mean summed cost of the stages run at a knot, over the last stage's cost.
func (c *Curve) RelativeCost(knot int) float64 {
	var sum float64
	for stage, cost := range c.Costs {
		sum += cost * c.Reached(stage, knot)
	}
	return sum / c.Costs[len(c.Costs)-1]
}

// Position is a place on a curve: Fraction of the way from a knot to the next.
type Position struct {
	Knot     int
	Fraction float64
}

// Of interpolates a quantity that is known at the knots.
func (p Position) Of(at func(knot int) float64) float64 {
	start := at(p.Knot)
	if p.Fraction == 0 {
		return start
	}
	return start + p.Fraction*(at(p.Knot+1)-start)
}

// Find returns the first position at which axis, Rate or Spent, reaches x. For x = 1 it is the end
// of the curve, where every stage runs.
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
	return Position{Knot: knot - 1, Fraction: (x - before) / (axis(knot) - before)}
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

// RowAreas returns the share of the range of cost over which each row is answered rightly. Their
// mean is Area.
func (c *Curve) RowAreas() []float64 {
	areas := make([]float64, len(c.Labels))
	for row := range areas {
		areas[row] = c.correct(0, row)
	}
	for knot := 1; knot < len(c.made); knot++ {
		after := 1 - (c.Spent(knot-1)+c.Spent(knot))/2
		for _, m := range c.Between(knot-1, knot) {
			areas[m.Row] += float64(m.Gain) * after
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
			influence[m.Row] += c.extraCost(int(m.From), int(m.To)) * gained
		}
	}
	mean := 2*c.Area() - c.Accuracy(0)
	for row := range influence {
		influence[row] -= mean
	}
	return influence
}
