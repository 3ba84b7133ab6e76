package assign

import (
	"math"
	"math/rand/v2"
	"slices"
	"testing"
)

// bruteForce returns the best sum for the rows from one on, by trying every assignment.
func bruteForce(values [][]float64, room []int, row int) float64 {
	if row == len(values[0]) {
		return 0
	}
	best := math.Inf(-1)
	for option := range values {
		if option == 0 || room[option] > 0 {
			room[option]--
			best = max(best, values[option][row]+bruteForce(values, room, row+1))
			room[option]++
		}
	}
	return best
}

func draw(options, rows int, value func(option, row int) float64) [][]float64 {
	values := make([][]float64, options)
	for option := range values {
		for row := range rows {
			values[option] = append(values[option], value(option, row))
		}
	}
	return values
}

// certify returns the summed value, having checked the conditions under which no assignment has more.
func certify(t testing.TB, values [][]float64, room, chosen []int, prices []float64) (sum float64) {
	t.Helper()
	taken := make([]int, len(values))
	for row, own := range chosen {
		taken[own]++
		sum += values[own][row]
		for other := range values {
			if !(values[own][row]-prices[own] >= values[other][row]-prices[other]-1e-9) {
				t.Fatalf("at the prices %v, row %d prefers option %d to its own, %d", prices, row, other, own)
			}
		}
	}
	for option, price := range prices {
		full := option > 0 && taken[option] == room[option]
		if option > 0 && taken[option] > room[option] || !(price == 0 || price > 0 && full) {
			t.Fatalf("option %d has %d rows, room for %d and the price %v", option, taken[option], room[option], price)
		}
	}
	return sum
}

func TestSolveEqualsBruteForce(t *testing.T) {
	r := rand.New(rand.NewPCG(1, 2))
	for trial := range 2000 {
		options, rows := 2+r.IntN(3), r.IntN(8)
		values := draw(options, rows, func(option, _ int) float64 {
			switch {
			case option > 0 && r.IntN(8) == 0:
				return math.Inf(-1)
			case trial%2 == 0: // many ties
				return float64(r.IntN(3) + min(option, 1))
			}
			return r.NormFloat64() + float64(min(option, 1))
		})
		room := make([]int, options)
		for option := range room {
			room[option] = r.IntN(4)
		}
		chosen, prices := Solve(values, room)
		if got, want := certify(t, values, room, chosen, prices), bruteForce(values, room, 0); !(math.Abs(got-want) < 1e-9) {
			t.Fatalf("%v with room %v: got %v, which sums to %v, and the best is %v", values, room, chosen, got, want)
		}
	}
}

func TestTiesFavourNoPartOfTheRows(t *testing.T) {
	chosen, _ := Solve(draw(2, 2000, func(option, _ int) float64 { return float64(option) }), []int{0, 1000})
	if early := len(slices.DeleteFunc(chosen[:1000], func(option int) bool { return option == 0 })); early < 440 || early > 560 {
		t.Errorf("the first half of the rows has %d of the 1000 places", early)
	}
}

// crowded returns a problem in which nearly all rows want some expert, and most the same one.
func crowded(rows, experts int, capacity float64) (values [][]float64, room []int) {
	r := rand.New(rand.NewPCG(3, 4))
	need := draw(1, rows, func(int, int) float64 { return r.Float64() })[0]
	values = draw(experts+1, rows, func(option, row int) float64 {
		return need[row]*float64(option)/float64(experts) + 0.05*r.Float64()
	})
	return values, slices.Repeat([]int{int(capacity * float64(rows))}, experts+1)
}

func TestLargeSolutionsAreOptimal(t *testing.T) {
	for _, capacity := range []float64{0.01, 0.05, 0.3} {
		values, room := crowded(3000, 20, capacity)
		chosen, prices := Solve(values, room)
		certify(t, values, room, chosen, prices)
	}
}

func BenchmarkSolve100000RowsAnd20Experts(b *testing.B) {
	for name, capacity := range map[string]float64{"scarce": 0.01, "just enough": 0.05, "ample": 0.2} {
		values, room := crowded(100_000, 20, capacity)
		b.Run(name, func(b *testing.B) {
			var chosen []int
			var prices []float64
			for b.Loop() {
				chosen, prices = Solve(values, room)
			}
			certify(b, values, room, chosen, prices)
		})
	}
}
