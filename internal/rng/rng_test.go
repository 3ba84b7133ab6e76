package rng

import (
	"math"
	"testing"
)

// The published first outputs of SplitMix64 from the seed 0.
func TestIsSplitMix64(t *testing.T) {
	for i, want := range []uint64{0xe220a8397b1dcdaf, 0x6e789e6aa1b965f4, 0x06c45d188009454f} {
		if got := Stream(0).At(uint64(i)); got != want {
			t.Errorf("output %d is %#x, want %#x", i, got, want)
		}
	}
}

func TestStreamsAreUniformAndUncorrelated(t *testing.T) {
	const n = 20_000
	streams := []Stream{New(0, "a"), New(1, "a"), New(0, "b"), New(0, "a").Sub(0), New(0, "a").Sub(1)}
	for i, a := range streams {
		for j, b := range streams[:i+1] {
			var sum float64
			for k := range uint64(n) {
				sum += (a.Float(k) - 0.5) * (b.Float(k) - 0.5)
			}
			want := 0.0
			if i == j {
				want = 1
			}
			if got := 12 * sum / n; !(math.Abs(got-want) < 4/math.Sqrt(n)) {
				t.Errorf("streams %d and %d have correlation %.4f, want %v", i, j, got, want)
			}
		}
	}
}
