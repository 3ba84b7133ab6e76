package reference

import (
	"math"

	"handoff/internal/nn/lowered"
)

func batchStats(op lowered.BatchStats, x, stats []float32) {
	for c := range op.C {
		mean, variance := 0.0, 0.0
		for r := range op.Rows {
			mean += float64(x[r*op.C+c])
		}
		mean /= float64(op.Rows)
		for r := range op.Rows {
			d := float64(x[r*op.C+c]) - mean
			variance += d * d
		}
		stats[c], stats[op.C+c] = float32(mean), float32(variance/float64(op.Rows))
	}
}

func runningStats(op lowered.RunningStats, stats, running []float32) {
	for i, v := range stats {
		if i >= op.C {
			v *= float32(op.Rows) / float32(max(op.Rows-1, 1))
		}
		running[i] += op.Momentum * (v - running[i])
	}
}

// norm gives the quantities that lowered.Norm names, at the flat index i.
type norm struct {
	lowered.Norm
	x, stats, gamma, beta []float32
}

func (n norm) deviation(c int) float64 { return math.Sqrt(float64(n.stats[n.C+c]) + float64(n.Eps)) }

func (n norm) xhat(i int) float64 {
	return (float64(n.x[i]) - float64(n.stats[i%n.C])) / n.deviation(i%n.C)
}

func (n norm) z(i int) float64 { return float64(n.gamma[i%n.C])*n.xhat(i) + float64(n.beta[i%n.C]) }

func (n norm) dz(i int, dy, y []float32) float64 {
	act := lowered.Unary{Func: n.Act}
	if y != nil {
		return float64(dy[i]) * derivative(act, float64(y[i]))
	}
	return float64(dy[i]) * derivative(act, n.z(i))
}

func batchNorm(n norm, residual, y []float32) {
	for i := range y {
		z := n.z(i)
		if residual != nil {
			z += float64(residual[i])
		}
		y[i] = float32(function(lowered.Unary{Func: n.Act}, z))
	}
}

func batchNormGradParams(n norm, dy, y, dgamma, dbeta []float32) {
	gammaSums, betaSums := make([]float64, n.C), make([]float64, n.C)
	for i := range dy {
		dz := n.dz(i, dy, y)
		gammaSums[i%n.C] += dz * n.xhat(i)
		betaSums[i%n.C] += dz
	}
	store(dgamma, gammaSums)
	store(dbeta, betaSums)
}

func batchNormGradData(n norm, dy, y, dgamma, dbeta, dx, dresidual []float32) {
	for i := range dy {
		c, dz := i%n.C, n.dz(i, dy, y)
		throughStats := (float64(dbeta[c]) + n.xhat(i)*float64(dgamma[c])) / float64(n.Rows)
		dx[i] = float32(float64(n.gamma[c]) / n.deviation(c) * (dz - throughStats))
		if dresidual != nil {
			dresidual[i] = float32(dz)
		}
	}
}
