package deferral

import (
	"math"
	"slices"
)

// A member of a team may not have answered every row, and a policy may send them one of the others. Such
// a row is paid for. Together, those of one member count as the lower of two: the first stage's own
// answers to them, and the member's accuracy on the rows that they were sent and did answer. So no gain
// is claimed that was not seen, and a loss that was seen is charged in full.

// Answers reports whether a stage gave an answer of its own to a row.
func (o *Outcome) Answers(row int) bool { return o.Unanswered == nil || !o.Unanswered[row] }

// Answered returns the rows on which a stage gave an answer of its own.
func (o *Outcome) Answered() []int {
	rows := make([]int, 0, o.Len())
	for row := range o.Len() {
		if o.Answers(row) {
			rows = append(rows, row)
		}
	}
	return rows
}

// FallBack returns the outcome with another's in the rows that lack an answer, which it marks as Unanswered.
func (o Outcome) FallBack(other *Outcome) Outcome {
	if !slices.ContainsFunc(o.Quality, math.IsNaN) {
		return o
	}
	o.Quality, o.Positive, o.Unanswered = slices.Clone(o.Quality), slices.Clone(o.Positive), make([]bool, o.Len())
	for row, quality := range o.Quality {
		if !math.IsNaN(quality) {
			continue
		}
		o.Quality[row], o.Unanswered[row] = other.Quality[row], true
		if o.Positive != nil && other.Positive != nil {
			o.Positive[row] = other.Positive[row]
		}
	}
	return o
}

// Sparse reports whether some stage lacks an answer to some row.
func (s System) Sparse() bool {
	return slices.ContainsFunc(s.Stages, func(o Outcome) bool { return o.Unanswered != nil })
}

// credit counts the rows that are sent to one stage, and sums their qualities.
type credit struct {
	answered, right      float64
	unanswered, fallback float64
}

// add adds a row, or with a weight of -1 takes it away.
func (c *credit) add(o *Outcome, row int, weight float64) {
	if o.Answers(row) {
		c.answered, c.right = c.answered+weight, c.right+weight*o.Quality[row]
	} else {
		c.unanswered, c.fallback = c.unanswered+weight, c.fallback+weight*o.Quality[row]
	}
}

// excess is how much of the fallback's summed quality does not count.
func (c credit) excess() float64 { return max(c.fallback-c.unanswered*c.right/max(c.answered, 1), 0) }

// Credited returns the system in which unanswered rows have the quality that counts, given the stage that
// each row is sent to.
func (s System) Credited(stages []int8) System {
	credits := make([]credit, len(s.Stages))
	for row, stage := range stages {
		credits[stage].add(&s.Stages[stage], row, 1)
	}
	s.Stages = slices.Clone(s.Stages)
	for stage, c := range credits {
		if o := &s.Stages[stage]; c.excess() > 0 {
			o.Quality = slices.Clone(o.Quality)
			for row, unanswered := range o.Unanswered {
				if unanswered {
					o.Quality[row] *= 1 - c.excess()/c.fallback
				}
			}
		}
	}
	return s
}

// chargeUnanswered takes off each knot's quality what does not count.
func (c *Curve) chargeUnanswered() {
	credits := make([]credit, len(c.Stages))
	for knot := 1; knot < len(c.made); knot++ {
		for _, m := range c.Between(knot-1, knot) {
			credits[m.From].add(&c.Stages[m.From], int(m.Row), -1)
			credits[m.To].add(&c.Stages[m.To], int(m.Row), 1)
		}
		for _, member := range credits[1:] {
			c.right[knot] -= member.excess()
		}
	}
}

// SureGain is Gain if a row that its stage did not answer counts as wrong, as it must for a guarantee.
func (s System) SureGain(m Move) float64 {
	sure := func(stage int8) float64 {
		if o := &s.Stages[stage]; o.Answers(int(m.Row)) {
			return o.Quality[m.Row]
		}
		return 0
	}
	return sure(m.To) - sure(m.From)
}
