package imported

import (
	"fmt"
	"slices"
	"strings"

	"handoff/internal/dataset/agree"
	"handoff/internal/dataset/join"
)

const joinAdvice = "to join the rows, give the file and the labels a column named id"

// reading is another way to read a file than the one that was taken, and how accurate that would be.
type reading struct {
	agree.Score
	rows            []int // nil if they stay as they are
	changes, advice []string
}

func (r reading) with(change, advice string) reading {
	r.changes, r.advice = append(slices.Clip(r.changes), change), append(slices.Clip(r.advice), advice)
	return r
}

// String says what differs and what to do about it. It is empty if nothing differs.
func (r reading) String() string {
	if r.changes == nil {
		return ""
	}
	return strings.Join(r.changes, ", and ") + ". " + strings.Join(r.advice, ". ")
}

// rowOrders returns the rows as they were read, and in each order that IDs hint at and do not prove.
func (p *Predictions) rowOrders() []reading {
	orders := []reading{{}}
	s, ok := p.file.contents.(*sheet)
	if !ok || s.match.By != "" && !s.lent {
		return orders
	}
	if s.lent && s.match.Rows != nil {
		own := make([]int, s.Len())
		for row, from := range s.match.Rows {
			own[from] = row
		}
		orders = append(orders, reading{rows: own}.with("with its rows in their own order",
			fmt.Sprintf("It was joined to %s, which seems not to be in the order of the labels; %s", p.want.Lent.File(), joinAdvice)))
	}
	for _, rows := range [][]int{s.match.Other, join.Of(s.Table).Sorted()} {
		if len(rows) == s.Len() && !slices.IsSorted(rows) {
			orders = append(orders, reading{rows: rows}.with("with its rows in the order of its IDs", "If that is so, sort it; or, "+joinAdvice))
		}
	}
	return orders
}

// readings returns those that are far more accurate than the one taken, with the rows in one order,
// either sign, and the columns as they are or in their best order.
func (p *Predictions) readings(v picks, rows reading) []reading {
	var better []reading
	labels := p.want.Labels
	negated := rows.with("with the opposite sign", "If its values are losses or distances, save their negatives")
	for i, r := range []reading{rows, negated} {
		answers := inOrder([][]int32{v.highest, v.lowest}[i], rows.rows)
		if answers == nil {
			continue
		}
		if r.changes != nil && agree.Beats(answers, v.highest, labels) {
			r.Score = agree.Of(answers, labels)
			better = append(better, r)
		}
		if order := p.betterOrder(answers, inOrder(v.second, rows.rows)); order != nil {
			moved := agree.Reorder(answers, order)
			if r.changes == nil || agree.Beats(moved, v.highest, labels) {
				r.Score = agree.Of(moved, labels)
				better = append(better, r.with(p.describeOrder(order)))
			}
		}
	}
	return better
}

// inOrder returns the values of some rows, or all as they are if none are named.
func inOrder[T any](values []T, rows []int) []T {
	if rows == nil || values == nil {
		return values
	}
	moved, tasks := make([]T, 0, len(values)), len(values)/len(rows)
	for _, row := range rows {
		moved = append(moved, values[row*tasks:][:tasks]...)
	}
	return moved
}

func (p *Predictions) betterOrder(answers []int32, second []float64) []int32 {
	labels, swap := p.want.Labels, []int32{1, 0}
	if agree.Falls(second, labels) && agree.Of(agree.Reorder(answers, swap), labels).FarAbove(agree.Of(answers, labels)) {
		return swap
	}
	return agree.Order(answers, labels, len(p.want.Classes))
}

func (p *Predictions) describeOrder(order []int32) (change, advice string) {
	names := p.namesIn(func(class int) int { return int(order[class]) })
	change = "with its classes in the order " + list(names)
	if p.Binary && p.held == nil {
		change = "with the opposite sign, as a score for class " + names[1]
	}
	switch {
	case p.named:
		return change, "The file names them otherwise, so correct it, or the labels"
	case p.want.SetsClasses && p.held == nil && !p.want.Declared && p.want.Order == nil:
		return change, "If that is so of all the files, give --classes " + list(names) + p.orSet(names)
	}
	return change, "If that is so, save it in the order of the labels' classes" + p.orSet(names)
}
