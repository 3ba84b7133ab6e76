package conformance

import (
	"cmp"
	"fmt"
	"math"
	"slices"
)

// Tolerances on one element, relative to its own size plus the root mean square of its array.
const (
	// exact is for ops that only move or choose numbers.
	exact = 0
	// rounded allows a few float32 roundings, and polynomial exp and log.
	rounded = 4e-6
	// summed allows float32 sums of thousands of terms in any order.
	summed = 2e-5
	// transformed allows Winograd's transforms, which magnify rounding about tenfold.
	transformed = 1e-4
	// halved allows one rounding to bfloat16, whose neighbours are up to 2^-7 apart.
	halved = 1.0 / 256
)

// judge compares results, with the tolerances of one precision.
type judge struct{ precision Precision }

// elements checks every element. NaN and infinities must appear exactly where they are expected.
func (j *judge) elements(what string, got, want []float32, tolerance float64) error {
	if len(got) != len(want) {
		return fmt.Errorf("%s has %d elements, want %d", what, len(got), len(want))
	}
	typical := rootMeanSquare(want)
	for i := range want {
		g, w := float64(got[i]), float64(want[i])
		if g == w || math.IsNaN(g) && math.IsNaN(w) {
			continue
		}
		allowed := tolerance * (math.Abs(w) + typical)
		if !within(math.Abs(g-w), allowed) {
			return fmt.Errorf("%s[%d] of %d is %g, want %g within %.2g", what, i, len(want), g, w, allowed)
		}
	}
	return nil
}

// pick returns the tolerance for the precision under test.
func (j *judge) pick(fp32, bf16 float64) float64 {
	if j.precision == BF16 {
		return bf16
	}
	return fp32
}

// summary is the size of an array, and of its error.
type summary struct {
	name        string
	size, error float64
}

// arrays checks the errors of a network's arrays against their sizes. Some gradients are exactly 0
// but for rounding, such as that of a bias before a batch norm, so no size counts for less than a
// tenth of the median.
func (j *judge) arrays(summaries []summary, tolerance float64) error {
	bySize := slices.SortedFunc(slices.Values(summaries), func(a, b summary) int { return cmp.Compare(a.size, b.size) })
	least := bySize[len(bySize)/2].size / 10
	for _, s := range summaries {
		if size := max(s.size, least); !within(s.error, tolerance*size) {
			return fmt.Errorf("%s is off by %.2g of its size, and %.2g is allowed", s.name, s.error/size, tolerance)
		}
	}
	return nil
}

// within reports whether an error is allowed. One that is NaN or infinite never is.
func within(err, allowed float64) bool { return err == 0 || err/allowed <= 1 }

// rootMeanSquare ignores elements that are not finite.
func rootMeanSquare(x []float32) float64 {
	total := 0.0
	for _, v := range x {
		if square := float64(v) * float64(v); square < math.Inf(1) {
			total += square
		}
	}
	return math.Sqrt(total / float64(len(x)))
}
