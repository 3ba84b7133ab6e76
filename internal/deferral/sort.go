package deferral

import (
	"cmp"
	"math"
	"slices"
)

// sortMoves orders moves by falling score, and keeps ties in their order. It is a radix sort, as a sort by
// comparisons would take most of the time of a curve.
func sortMoves(moves []Move) {
	if slices.IsSortedFunc(moves, func(a, b Move) int { return cmp.Compare(b.Score, a.Score) }) {
		return // a family's moves come sorted, and are so many that the copies below would be costly
	}
	const digitBits, digits = 11, 6
	type keyed struct {
		key   uint64
		place int32
	}
	from, to := make([]keyed, len(moves)), make([]keyed, len(moves))
	var counts [digits][1 << digitBits]int32
	digit := func(key uint64, d int) uint64 { return key >> (d * digitBits) & (1<<digitBits - 1) }
	for i, m := range moves {
		key := math.Float64bits(m.Score)
		if m.Score >= 0 { // the bits of the others already grow as they fall
			key = ^key &^ (1 << 63)
		}
		from[i] = keyed{key, int32(i)}
		for d := range digits {
			counts[d][digit(key, d)]++
		}
	}
	for d := range digits {
		if len(from) == 0 || int(counts[d][digit(from[0].key, d)]) == len(from) {
			continue
		}
		var start int32
		for i, count := range counts[d] {
			counts[d][i], start = start, start+count
		}
		for _, k := range from {
			next := &counts[d][digit(k.key, d)]
			to[*next] = k
			*next++
		}
		from, to = to, from
	}
	unsorted := append([]Move(nil), moves...)
	for i, k := range from {
		moves[i] = unsorted[k.place]
	}
}
