// Package assign gives each row one of a few options, some of which can take only so many rows,
// so that the summed value is largest. That is a transportation problem, which it solves exactly.
package assign

import (
	"math"

	"handoff/internal/rng"
)

// Solve returns each row's option, and each option's price: the dual solution. Every row has an option
// whose value less its price is highest, and an option with places to spare has the price 0.
//
// values is by option and then by row. Option 0 can take all rows, whatever places says, and has finite
// values. In another, minus infinity bars a row. Rows that tie for the last places get them in an order
// that is fixed, but unrelated to their own.
//
// Each row starts at its best option under a guess at the prices, and idle rows, which value all options
// alike, take the places that are left. Then each row too many is passed on along the cheapest chain of
// options that ends at one with too few (successive shortest paths), and the prices move to match.
func Solve(values [][]float64, places []int) (chosen []int, prices []float64) {
	options, rows := len(values), len(values[0])
	s := solver{
		values: values, chosen: make([]int, rows), prices: guessPrices(values, places),
		excess: make([]int, options), idle: make([]int, options), leaving: make([][]queue, options),
		distance: make([]float64, options), via: make([]step, options), settled: make([]bool, options),
	}
	for row := range s.chosen {
		best := 0
		for option, price := range s.prices {
			if values[option][row]-price > values[best][row]-s.prices[best] {
				best = option
			}
		}
		s.chosen[row] = best
		s.excess[best]++
	}
	// Option 0 has a place more than there are rows, so it ends with an idle row, and the lowest price.
	s.idle[0], s.excess[0] = rows+1-s.excess[0], 0
	for option := 1; option < options; option++ {
		if s.excess[option] -= min(places[option], rows); s.excess[option] < 0 && s.prices[option] == 0 {
			s.idle[option], s.excess[option] = -s.excess[option], 0
		}
		s.idle[0], s.excess[0] = s.idle[0]-s.excess[option], s.excess[0]-s.excess[option]
	}
	for option := range options {
		for s.excess[option] > 0 {
			s.passOn(option)
		}
	}
	prices = make([]float64, options)
	for option, price := range s.prices {
		if s.idle[option] == 0 {
			prices[option] = max(price-s.prices[0], 0)
		}
	}
	return s.chosen, prices
}

// guessPrices solves a sample of the rows. A good guess leaves few rows to pass on, and a bad one only costs time.
func guessPrices(values [][]float64, places []int) []float64 {
	const fewRows, thinning = 4, 4
	rows := len(values[0])
	if rows <= fewRows {
		return make([]float64, len(values))
	}
	sample, less := make([][]float64, len(values)), make([]int, len(places))
	for option := range values {
		sample[option], less[option] = make([]float64, rows/thinning), (places[option]+thinning/2)/thinning
		for i := range sample[option] {
			sample[option][i] = values[option][i*thinning+int(rng.Stream(1).At(uint64(i))%thinning)]
		}
	}
	_, prices := Solve(sample, less)
	return prices
}

type solver struct {
	values [][]float64
	chosen []int // by row; all the rest is by option
	prices []float64
	excess []int // the rows, idle ones too, less the places
	idle   []int
	// leaving[a][b] holds the rows of a by what they lose in going to b. It is made when a search first
	// reaches a, and a row that has since left is dropped when it comes to the front.
	leaving [][]queue

	// These are for one search.
	distance []float64
	via      []step
	settled  []bool
}

// step is how a search reached an option.
type step struct {
	from int
	row  int32
}

const idleRow = -1

// passOn takes one row from an option, by Dijkstra's algorithm on the losses less the prices.
func (s *solver) passOn(source int) {
	for option := range s.distance {
		s.distance[option], s.settled[option] = math.Inf(1), false
	}
	at := source
	for s.distance[at] = 0; s.excess[at] >= 0; { // any row can go to option 0, and its idle rows anywhere
		s.settled[at] = true
		next := -1
		for to := range s.queues(at) {
			if s.settled[to] {
				continue
			}
			if first, ok := s.front(at, to); ok {
				if d := s.distance[at] + max(first.loss-s.prices[at]+s.prices[to], 0); d < s.distance[to] {
					s.distance[to], s.via[to] = d, step{at, first.row}
				}
			}
			if next < 0 || s.distance[to] < s.distance[next] {
				next = to
			}
		}
		at = next
	}
	for option, settled := range s.settled {
		if settled {
			s.prices[option] += s.distance[at] - s.distance[option]
		}
	}
	s.excess[source]--
	s.excess[at]++
	for ; at != source; at = s.via[at].from {
		if via := s.via[at]; via.row == idleRow {
			s.idle[via.from]--
			s.idle[at]++
		} else {
			s.chosen[via.row] = at
			s.enqueue(int(via.row))
		}
	}
}

func (s *solver) queues(option int) []queue {
	if s.leaving[option] == nil {
		s.leaving[option] = make([]queue, len(s.values))
		for row, chosen := range s.chosen {
			if chosen == option {
				s.enqueue(row)
			}
		}
	}
	return s.leaving[option]
}

// enqueue notes where a row could go from the option that it has: to 0, or to one that it prefers to 0.
func (s *solver) enqueue(row int) {
	from, luck := s.chosen[row], uint32(rng.Stream(0).At(uint64(row)))
	for to := range s.leaving[from] {
		if to != from && (to == 0 || s.values[to][row] > s.values[0][row]) {
			s.leaving[from][to].push(candidate{s.values[from][row] - s.values[to][row], luck, int32(row)})
		}
	}
}

// front returns the row that loses least in going from one option to another.
func (s *solver) front(from, to int) (candidate, bool) {
	q := &s.leaving[from][to]
	for len(*q) > 0 && s.chosen[(*q)[0].row] != from {
		q.pop()
	}
	if len(*q) > 0 && (s.idle[from] == 0 || (*q)[0].loss < 0) {
		return (*q)[0], true
	}
	return candidate{row: idleRow}, s.idle[from] > 0
}

type candidate struct {
	loss float64
	luck uint32 // breaks ties, so that a file which is sorted by class favours no class
	row  int32
}

func (c candidate) precedes(d candidate) bool {
	return c.loss < d.loss || c.loss == d.loss && c.luck < d.luck
}

// queue is a binary heap. That of container/heap would allocate for each of millions of candidates.
type queue []candidate

func (q *queue) push(c candidate) {
	h := append(*q, c)
	for i := len(h) - 1; i > 0 && h[i].precedes(h[(i-1)/2]); i = (i - 1) / 2 {
		h[i], h[(i-1)/2] = h[(i-1)/2], h[i]
	}
	*q = h
}

func (q *queue) pop() {
	h, last := *q, len(*q)-1
	h[0], *q = h[last], h[:last]
	for i, child := 0, 1; child < last; i, child = child, 2*child+1 {
		if child+1 < last && h[child+1].precedes(h[child]) {
			child++
		}
		if !h[child].precedes(h[i]) {
			break
		}
		h[i], h[child] = h[child], h[i]
	}
}
