package stats

import (
	"math"

	"gonum.org/v1/gonum/stat/distuv"
)

// RiskTest tests that the mean loss of independent units is above a limit. Rejecting that
// certifies the limit (Angelopoulos et al. 2021, Learn then Test).
type RiskTest struct {
	Units int
	// Fractional says that a unit's loss can lie anywhere in [0, 1], and is not just 0 or 1.
	Fractional bool
}

// PValue is the p-value of the summed loss of all units. It is the exact binomial tail, or the
// Hoeffding-Bentkus bound for fractional losses.
func (t RiskTest) PValue(loss, limit float64) float64 {
	n := float64(t.Units)
	switch {
	case limit >= 1:
		return 0
	case loss >= n*limit:
		return 1
	}
	// A sum of fractions that should be whole may lie just above it.
	const slack = 1e-7
	tail := distuv.Binomial{N: n, P: limit}.CDF(max(0, math.Ceil(loss-slack)))
	if !t.Fractional {
		return tail
	}
	mean := max(loss, 0) / n
	divergence := (1 - mean) * math.Log((1-mean)/(1-limit))
	if mean > 0 {
		divergence += mean * math.Log(mean/limit)
	}
	return min(math.Exp(-n*divergence), math.E*tail)
}
