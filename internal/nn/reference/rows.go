package reference

import (
	"math"
	"slices"

	"handoff/internal/nn/lowered"
)

// reduced maps a flat index in [Outer, Mid, Inner] to the one in [Outer, Inner].
func reduced(v lowered.View, i int) int { return i/(v.Mid*v.Inner)*v.Inner + i%v.Inner }

// expanded maps a flat index in [Outer, Inner] to that of its m-th element in [Outer, Mid, Inner].
func expanded(v lowered.View, i, m int) int { return (i/v.Inner*v.Mid+m)*v.Inner + i%v.Inner }

func sum(op lowered.Sum, x, w, y []float32) {
	sums := make([]float64, len(y))
	for i, v := range x {
		term := float64(op.Scale) * float64(v)
		if w != nil {
			term *= float64(w[i])
		}
		sums[reduced(op.View, i)] += term
	}
	store(y, sums)
}

func broadcast(op lowered.Broadcast, x, y []float32) {
	for i := range y {
		y[i] = op.Scale * x[reduced(op.View, i)]
	}
}

func firstMaximum(v lowered.View, x []float32, i int) int {
	best := expanded(v, i, 0)
	for m := range v.Mid {
		if at := expanded(v, i, m); x[at] > x[best] {
			best = at
		}
	}
	return best
}

func maximum(v lowered.View, x, y []float32) {
	for i := range y {
		y[i] = x[firstMaximum(v, x, i)]
	}
}

func maximumGrad(v lowered.View, dy, x, dx []float32) {
	clear(dx)
	for i, d := range dy {
		dx[firstMaximum(v, x, i)] = d
	}
}

func rank(v lowered.View, x, y []float32) {
	clear(y)
	for i := range x {
		for m := range v.Mid {
			other := expanded(v, reduced(v, i), m)
			if x[other] > x[i] || x[other] == x[i] && other < i {
				y[i]++
			}
		}
	}
}

func logSoftmax(op lowered.LogSoftmax, x, y []float32) {
	for r := range op.Rows {
		row := x[r*op.K:][:op.K]
		largest, total := float64(slices.Max(row)), 0.0
		for _, v := range row {
			total += math.Exp(float64(v) - largest)
		}
		logTotal := math.Log(total)
		for k, v := range row {
			y[r*op.K+k] = float32(float64(v) - largest - logTotal)
		}
	}
}

func logSoftmaxGrad(op lowered.LogSoftmaxGrad, dy, y, dx []float32) {
	for r := range op.Rows {
		total := 0.0
		for _, d := range dy[r*op.K:][:op.K] {
			total += float64(d)
		}
		for i := r * op.K; i < (r+1)*op.K; i++ {
			dx[i] = float32(float64(dy[i]) - math.Exp(float64(y[i]))*total)
		}
	}
}

func gather(op lowered.Gather, x []float32, index []int32, y []float32) {
	clear(y)
	for r, k := range index {
		if k >= 0 && int(k) < op.K {
			y[r] = x[r*op.K+int(k)]
		}
	}
}

func scatter(op lowered.Scatter, x []float32, index []int32, y []float32) {
	clear(y)
	for r, k := range index {
		if k >= 0 && int(k) < op.K {
			y[r*op.K+int(k)] = x[r]
		}
	}
}

func concat(op lowered.Concat, a, b, y []float32) {
	for r := range op.Rows {
		row := y[r*(op.A+op.B):]
		copy(row, a[r*op.A:][:op.A])
		copy(row[op.A:], b[r*op.B:][:op.B])
	}
}

func slice(op lowered.Slice, x, y []float32) {
	for r := range op.Rows {
		copy(y[r*(op.To-op.From):], x[r*op.K:][op.From:op.To])
	}
}
