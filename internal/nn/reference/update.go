package reference

import (
	"math"

	"handoff/internal/nn/lowered"
)

func optimize(op lowered.Optimize, scalars []float32, operands [][]float32) {
	for i, decay := range op.Decay {
		p, g, m, v := operands[4*i], operands[4*i+1], operands[4*i+2], operands[4*i+3]
		if op.Method == lowered.SGD {
			sgd(op, scalars[0], decay, p, g, m)
		} else {
			adam(op, scalars, decay, p, g, m, v)
		}
	}
}

func sgd(op lowered.Optimize, lr, decay float32, p, grads, m []float32) {
	for i, g := range grads {
		g += decay * p[i]
		if m != nil {
			m[i] = op.Momentum*m[i] + g
			if op.Nesterov {
				g += op.Momentum * m[i]
			} else {
				g = m[i]
			}
		}
		p[i] -= lr * g
	}
}

func adam(op lowered.Optimize, scalars []float32, decay float32, p, grads, m, v []float32) {
	lr, c1, c2 := scalars[0], scalars[1], scalars[2]
	for i, g := range grads {
		if op.Method == lowered.AdamW {
			p[i] *= 1 - lr*decay
		} else {
			g += decay * p[i]
		}
		m[i] = op.Beta1*m[i] + (1-op.Beta1)*g
		v[i] = op.Beta2*v[i] + (1-op.Beta2)*g*g
		p[i] -= lr / c1 * m[i] / (float32(math.Sqrt(float64(v[i])/float64(c2))) + op.Eps)
	}
}

func accumulate(scalars []float32, operands [][]float32) {
	scale, keep := scalars[0], scalars[1] != 0
	for ; len(operands) > 0; operands = operands[2:] {
		grads, total := operands[0], operands[1]
		if !keep {
			clear(total)
		}
		for i, g := range grads {
			total[i] += scale * g
		}
	}
}

func track(op lowered.Track, loss float32, step int32, meter []float32) {
	meter[lowered.MeterSum] += op.Weight * loss
	meter[lowered.MeterWeight] += op.Weight
	finite := math.Abs(float64(loss)) <= math.MaxFloat32
	if !finite && meter[lowered.MeterBadStep] == 0 {
		meter[lowered.MeterBadStep] = float32(step)
	}
}
