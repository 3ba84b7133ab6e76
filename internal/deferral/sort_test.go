package deferral

import (
	"cmp"
	"math"
	"slices"
	"testing"

	"handoff/internal/rng"
)

func TestSortMovesIsAStableSortByFallingScore(t *testing.T) {
	r := rng.New(0, "sort").Rand()
	special := []float64{0, math.Copysign(0, -1), math.Inf(1), math.Inf(-1), math.SmallestNonzeroFloat64, -math.MaxFloat64, 1, -1}
	for size := range 200 {
		moves := make([]Move, size)
		for i := range moves {
			if moves[i] = (Move{Row: int32(i), Score: r.NormFloat64()}); r.IntN(1+size%4) == 0 {
				moves[i].Score = special[r.IntN(len(special))]
			}
		}
		want := slices.Clone(moves)
		slices.SortStableFunc(want, func(a, b Move) int { return cmp.Compare(b.Score, a.Score) })
		if sortMoves(moves); !slices.Equal(moves, want) {
			t.Fatalf("got %v, want %v", moves, want)
		}
	}
}
