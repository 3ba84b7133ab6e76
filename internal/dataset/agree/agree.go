// Package agree compares answers with labels, to notice a file that has been read in the wrong order.
// It only ever leads to a refusal or a warning, and never to another reading, so no figure is fitted
// to the labels.
//
// Answers and labels are classes counted from 0. A row in which either is negative does not count.
package agree

import (
	"cmp"
	"math"
	"slices"
)

const (
	// farRatio is how many times as often a reading must be right to be far more accurate.
	farRatio = 1.5
	// The standard deviations that rule out luck: before a refusal, and before a warning is dropped.
	sure, likely = 4, 2.5
	// tellingRows is the fewest rows from which a model is said to be at chance.
	tellingRows = 20
)

// Score is how some answers did.
type Score struct {
	Rows, Right float64
	// Chance is how many would be right, on average, if the same answers were shuffled.
	Chance float64
}

// Of scores the answers.
func Of(answers, labels []int32) Score {
	var s Score
	given, wanted := map[int32]int{}, map[int32]int{}
	for row, answer := range answers {
		if answer < 0 || labels[row] < 0 {
			continue
		}
		given[answer]++
		wanted[labels[row]]++
		if s.Rows++; answer == labels[row] {
			s.Right++
		}
	}
	pairs := 0
	for class, n := range given {
		pairs += n * wanted[class]
	}
	s.Chance = float64(pairs) / max(s.Rows, 1)
	return s
}

// Percent returns the accuracy.
func (s Score) Percent() float64 { return 100 * s.Right / max(s.Rows, 1) }

func (s Score) beatsChance() bool {
	return s.Right-s.Chance > likely*math.Sqrt(s.Chance*(1-s.Chance/max(s.Rows, 1)))
}

// AtChance reports whether there are enough answers to tell, and they say nothing of the labels.
func (s Score) AtChance() bool { return s.Rows >= tellingRows && !s.beatsChance() }

// FarAbove is a sign test, with a margin, of two readings of the same rows.
func (s Score) FarAbove(other Score) bool {
	return s.Right >= farRatio*other.Right && s.Right-other.Right > sure*math.Sqrt(s.Right+other.Right)
}

// Beats reports whether some answers are far more accurate than the assumed ones. It looks at the
// rows in which they differ, so that two swapped classes among a hundred show. There they must beat
// chance too, as naming the commonest class throughout proves nothing.
func Beats(answers, assumed, labels []int32) bool {
	labels = slices.Clone(labels)
	for row := range labels {
		if answers[row] == assumed[row] || answers[row] < 0 || assumed[row] < 0 {
			labels[row] = -1
		}
	}
	s := Of(answers, labels)
	return s.FarAbove(Of(assumed, labels)) && s.beatsChance()
}

// Order returns the class that each answer seems to stand for, or nil unless that beats the answers
// as they are. Among many classes some order fits by luck, so each half of the rows is judged with
// the order that suits the other half.
func Order(answers, labels []int32, classes int) []int32 {
	half := func(row int) uint32 { return uint32(row) * 0x9e3779b1 >> 31 } // rows often repeat in a short pattern
	var orders [2][]int32
	for h := range orders {
		orders[h] = bestOrder(answers, labels, classes, func(row int) bool { return half(row) != uint32(h) })
	}
	moved := slices.Clone(answers)
	for row, answer := range answers {
		if answer >= 0 {
			moved[row] = orders[half(row)][answer]
		}
	}
	if !Beats(moved, answers, labels) {
		return nil
	}
	return bestOrder(answers, labels, classes, func(int) bool { return true })
}

// Reorder returns the answers with each replaced by its class in an order.
func Reorder(answers, order []int32) []int32 {
	moved := slices.Clone(answers)
	for row, answer := range answers {
		if answer >= 0 {
			moved[row] = order[answer]
		}
	}
	return moved
}

// bestOrder pairs answers with labels greedily, the commonest pair first. That is the best order for
// any model that is mostly right, and takes no time or memory for pairs that never occur.
func bestOrder(answers, labels []int32, classes int, use func(row int) bool) []int32 {
	type pair struct{ answer, label int32 }
	weights := map[pair]int{}
	for class := range int32(classes) {
		weights[pair{class, class}] = 1 // half a row, so that a tie leaves a class in its place
	}
	for row, answer := range answers {
		if answer >= 0 && labels[row] >= 0 && use(row) {
			weights[pair{answer, labels[row]}] += 2
		}
	}
	type weighted struct {
		pair
		weight int
	}
	pairs := make([]weighted, 0, len(weights))
	for p, weight := range weights {
		pairs = append(pairs, weighted{p, weight})
	}
	slices.SortFunc(pairs, func(a, b weighted) int {
		return cmp.Or(b.weight-a.weight, int(a.answer-b.answer), int(a.label-b.label))
	})
	order, taken := slices.Repeat([]int32{-1}, classes), make([]bool, classes)
	for _, p := range pairs {
		if order[p.answer] < 0 && !taken[p.label] {
			order[p.answer], taken[p.label] = p.label, true
		}
	}
	free := 0
	for answer := range order {
		if order[answer] < 0 {
			free += slices.Index(taken[free:], false)
			order[answer], taken[free] = int32(free), true
		}
	}
	return order
}

// Falls reports whether a score for the second of two classes surely falls where that is the label.
// It shows a wrong sign even where one class is so rare that the answer is always the same.
func Falls(scores []float64, labels []int32) bool {
	var n, x, y, xx, xy float64
	for row, score := range scores {
		if label := float64(labels[row]); label >= 0 && !math.IsNaN(score) {
			n, x, y, xx, xy = n+1, x+score, y+label, xx+score*score, xy+score*label
		}
	}
	spread := (n*xx - x*x) * (n*y - y*y)
	return spread > 1e-9*n*n && (n*xy-x*y)*math.Sqrt(n/spread) < -sure
}
