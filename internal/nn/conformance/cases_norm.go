package conformance

import (
	"fmt"
	"math"
	"math/rand/v2"

	"handoff/internal/nn/lowered"
)

func normCases() []Case {
	var cases []Case
	for _, size := range [][2]int{{1, 8}, {2, 1}, {37, 5}, {75, 24}, {9, 136}, {2050, 16}} {
		rows, c := size[0], size[1]
		label := fmt.Sprintf("%dx%d", rows, c)
		x := activations(rows * c)
		cases = append(cases,
			check(label, lowered.BatchStats{Rows: rows, C: c}, summed, of(x), of(floats(2*c))),
			check(label, lowered.RunningStats{Rows: rows, C: c, Momentum: 0.1}, rounded, of(floats(2*c), state(2*c)), of(updated(1))))
		for _, act := range []lowered.Func{lowered.Identity, lowered.ReLU, lowered.ReLU6, lowered.SiLU} {
			cases = append(cases, batchNormCases(label+"-"+funcName(act), lowered.Norm{Rows: rows, C: c, Eps: 1e-5, Act: act})...)
		}
	}
	farFromZero := func(r *rand.Rand, _ int) float64 { return 100 + r.NormFloat64() }
	poisoned := activations(40).from(listed(1, math.NaN(), -1))
	return append(cases,
		// The means dominate the allowance, which comes to 7e-4 on variances of 1.
		check("large-mean", lowered.BatchStats{Rows: 3000, C: 8}, 1e-5, of(activations(3000*8).from(farFromZero)), of(floats(16))),
		check("keeps-nan", lowered.BatchNorm{Norm: lowered.Norm{Rows: 5, C: 8, Eps: 1e-5, Act: lowered.ReLU}}, rounded,
			of(poisoned, floats(16).from(positive), state(8), state(8), operand{}), of(activations(40))))
}

func batchNormCases(label string, n lowered.Norm) []Case {
	// The inputs lie on a lattice that keeps z at least 1/20 from the corners of ReLU and ReLU6,
	// where rounding could decide a derivative.
	x := activations(n.Rows * n.C).from(func(r *rand.Rand, _ int) float64 { return float64(r.IntN(25)-12) / 2 })
	stats := floats(2 * n.C).from(func(r *rand.Rand, i int) float64 {
		if i < n.C {
			return float64(r.IntN(5)-2) / 2
		}
		return []float64{0.25, 1, 4}[r.IntN(3)]
	})
	gamma := state(n.C).from(func(r *rand.Rand, _ int) float64 { return []float64{-1, 0.5, 1, 2}[r.IntN(4)] })
	beta := state(n.C).from(func(r *rand.Rand, _ int) float64 { return float64(r.IntN(9)-4)/4 + 1.0/16 })
	running := stats
	running.storage = lowered.State
	full, perChannel, none := activations(n.Rows*n.C), floats(n.C), operand{}

	forward, params, data := lowered.BatchNorm{Norm: n}, lowered.BatchNormGradParams{Norm: n}, lowered.BatchNormGradData{Norm: n}
	cases := []Case{
		check(label, forward, rounded, of(full, stats, gamma, beta, none), of(full)),
		check(label+"-inference", forward, rounded, of(full, running, gamma, beta, none), of(full)),
		check(label, params, summed, of(full, x, stats, gamma, beta, none), of(perChannel, perChannel)),
		check(label, data, rounded, of(full, x, stats, gamma, beta, none, perChannel, perChannel), of(full, none)),
	}
	label += "-residual"
	if n.Act == lowered.Identity || n.Act == lowered.ReLU {
		cases = append(cases, check(label, forward, rounded, of(full, stats, gamma, beta, full), of(full)))
	}
	if n.Act == lowered.ReLU {
		y := full.from(func(r *rand.Rand, _ int) float64 { return max(r.NormFloat64(), 0) })
		cases = append(cases,
			check(label, params, summed, of(full, x, stats, gamma, beta, y), of(perChannel, perChannel)),
			check(label, data, rounded, of(full, x, stats, gamma, beta, y, perChannel, perChannel), of(full, full)))
	}
	return cases
}
