package stats

import (
	"math"

	"gonum.org/v1/gonum/stat/distuv"
)

// power is the chance with which a difference of the size seen should show.
const power = 0.8

// Evidence is what is known of a paired difference.
type Evidence struct {
	Differences []float64 // one for each seed
	// RowVariance is what the sample of test rows gives the mean, and SeedRowVariance what it gives the
	// difference of one seed. They are equal if the rows act alike on all seeds, and the first is
	// smaller by the number of seeds if each has rows of its own.
	RowVariance, SeedRowVariance float64
	Comparisons                  int
}

// eachAlpha is the chance that one interval misses, so that those of all comparisons hold together (Bonferroni).
func (e Evidence) eachAlpha() float64 { return alpha / float64(max(e.Comparisons, 1)) }

// Interval returns the mean difference. Its interval covers two sources of chance, the seeds and the
// sample of test rows.
//
// Each source keeps its own quantile (Banerjee 1961). Pooled degrees of freedom would trust two or
// three seeds that happen to agree. With one seed only the rows count.
func (e Evidence) Interval() Interval {
	s, each := Moments(e.Differences), e.eachAlpha()
	half := distuv.UnitNormal.Quantile(1-each/2) * math.Sqrt(e.RowVariance)
	if s.N > 1 {
		half = math.Hypot(half, s.halfWidth(each))
	}
	return Interval{Value: s.Mean, Low: s.Mean - half, High: s.Mean + half}
}

// Settles reports whether the interval would probably leave out 0 with so many seeds, and so many times
// the test rows, if the true difference is the one that was seen. One seed says nothing of more.
func (e Evidence) Settles(seeds int, rowFactor float64) bool {
	s, each := Moments(e.Differences), e.eachAlpha()
	rows, seedHalf, seedVariance := e.RowVariance, 0.0, 0.0
	if n := float64(s.N); s.N > 1 {
		shared := max((n*e.RowVariance-e.SeedRowVariance)/(n-1), 0)
		rows = shared + max(e.RowVariance-shared, 0)*n/float64(seeds)
		s.N = seeds
		seedHalf, seedVariance = s.halfWidth(each), s.Std*s.Std/float64(seeds)
	}
	rows /= rowFactor
	half := math.Hypot(distuv.UnitNormal.Quantile(1-each/2)*math.Sqrt(rows), seedHalf)
	return half+distuv.UnitNormal.Quantile(power)*math.Sqrt(rows+seedVariance) < math.Abs(s.Mean)
}
