package reference

import (
	"math"

	"handoff/internal/nn/lowered"
	"handoff/internal/rng"
)

func sigmoid(x float64) float64 { return 1 / (1 + math.Exp(-x)) }

func indicator(holds bool) float64 {
	if holds {
		return 1
	}
	return 0
}

func function(op lowered.Unary, x float64) float64 {
	switch op.Func {
	case lowered.ReLU:
		return max(x, 0)
	case lowered.ReLU6:
		return min(max(x, 0), 6)
	case lowered.SiLU:
		return x * sigmoid(x)
	case lowered.Sigmoid:
		return sigmoid(x)
	case lowered.Softplus:
		return max(x, 0) + math.Log1p(math.Exp(-math.Abs(x)))
	case lowered.Exp:
		return math.Exp(x)
	case lowered.Log:
		return math.Log(x)
	case lowered.Abs:
		return math.Abs(x)
	case lowered.Affine:
		return float64(op.A)*x + float64(op.B)
	case lowered.Clamp:
		return min(max(x, float64(op.A)), float64(op.B))
	}
	return x
}

func derivative(op lowered.Unary, x float64) float64 {
	switch op.Func {
	case lowered.ReLU:
		return indicator(x > 0)
	case lowered.ReLU6:
		return indicator(x > 0 && x < 6)
	case lowered.SiLU:
		return sigmoid(x) * (1 + x*sigmoid(-x))
	case lowered.Sigmoid:
		return sigmoid(x) * sigmoid(-x)
	case lowered.Softplus:
		return sigmoid(x)
	case lowered.Exp:
		return math.Exp(x)
	case lowered.Log:
		return 1 / x
	case lowered.Abs:
		return indicator(x > 0) - indicator(x < 0)
	case lowered.Affine:
		return float64(op.A)
	case lowered.Clamp:
		return indicator(x >= float64(op.A) && x <= float64(op.B))
	}
	return 1
}

func unary(op lowered.Unary, x, y []float32) {
	for i, v := range x {
		y[i] = float32(function(op, float64(v)))
	}
}

func unaryGrad(op lowered.Unary, dy, x, dx []float32) {
	for i, v := range x {
		dx[i] = float32(float64(dy[i]) * derivative(op, float64(v)))
	}
}

func binary(op lowered.Binary, a, b, y []float32) {
	for i, left := range a {
		right := b[reduced(op.View, i)]
		switch op.Operator {
		case lowered.Add:
			y[i] = left + right
		case lowered.Sub:
			y[i] = left - right
		case lowered.Mul:
			y[i] = left * right
		case lowered.Div:
			y[i] = left / right
		case lowered.Greater:
			y[i] = float32(indicator(left > right))
		}
	}
}

func choose(cond, a, b, y []float32) {
	for i := range y {
		y[i] = b[i]
		if cond[i] != 0 {
			y[i] = a[i]
		}
	}
}

func dropout(op lowered.Dropout, x []float32, draw int32, y []float32) {
	stream := rng.Stream(op.Stream).Sub(uint64(draw))
	for i, v := range x {
		y[i] = 0
		if stream.At(uint64(i/op.Block))>>40 >= op.Threshold() {
			y[i] = v * (1 / (1 - op.Rate))
		}
	}
}
