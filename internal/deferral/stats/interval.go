// Package stats holds the intervals and tests behind reports and guarantees. NaN stands for a value
// that is undefined.
package stats

import (
	"math"

	"gonum.org/v1/gonum/stat"
	"gonum.org/v1/gonum/stat/distuv"
)

// alpha is the chance that an interval misses.
const alpha = 0.05

// Summary describes a few independent measurements, such as one for each seed.
type Summary struct {
	N         int
	Mean      float64
	Std       float64 // the sample standard deviation; undefined for one value
	Low, High float64 // the 95% t-interval of the mean; likewise
}

// Summarize describes those of the values that are defined.
func Summarize(values []float64) Summary {
	s := Moments(values)
	if s.N > 1 {
		half := s.halfWidth(alpha)
		s.Low, s.High = s.Mean-half, s.Mean+half
	}
	return s
}

// Moments is Summarize without the interval, whose quantile takes far longer than the rest.
func Moments(values []float64) Summary {
	defined := make([]float64, 0, 16)
	same := true
	for _, v := range values {
		if !math.IsNaN(v) {
			defined = append(defined, v)
			same = same && v == defined[0]
		}
	}
	nan := math.NaN()
	s := Summary{N: len(defined), Mean: nan, Std: nan, Low: nan, High: nan}
	switch {
	case s.N == 0:
	case s.N == 1:
		s.Mean = defined[0]
	case same: // summing would leave rounding errors where there is no spread
		s.Mean, s.Std = defined[0], 0
	default:
		s.Mean, s.Std = stat.MeanStdDev(defined, nil)
	}
	return s
}

func (s Summary) halfWidth(alpha float64) float64 {
	t := distuv.StudentsT{Sigma: 1, Nu: float64(s.N - 1)}.Quantile(1 - alpha/2)
	return t * s.Std / math.Sqrt(float64(s.N))
}

// Interval is an estimate and its 95% interval.
type Interval struct{ Value, Low, High float64 }

// Proportion returns hits / trials with Wilson's score interval.
func Proportion(hits, trials int) Interval {
	if trials == 0 {
		return Interval{math.NaN(), math.NaN(), math.NaN()}
	}
	z := distuv.UnitNormal.Quantile(1 - alpha/2)
	n := float64(trials)
	p := float64(hits) / n
	centre := (p + z*z/(2*n)) / (1 + z*z/n)
	half := z / (1 + z*z/n) * math.Sqrt(p*(1-p)/n+z*z/(4*n*n))
	return Interval{Value: p, Low: min(p, max(0, centre-half)), High: max(p, min(1, centre+half))}
}

// Gap returns the absolute difference of two independent proportions, with the interval that
// follows from Newcombe's (1998) hybrid score interval of the signed difference.
func Gap(a, b Interval) Interval {
	if a.Value < b.Value {
		a, b = b, a
	}
	d := a.Value - b.Value
	low := d - math.Hypot(a.Value-a.Low, b.High-b.Value)
	high := d + math.Hypot(a.High-a.Value, b.Value-b.Low)
	return Interval{Value: d, Low: max(low, 0), High: max(high, -low)}
}
