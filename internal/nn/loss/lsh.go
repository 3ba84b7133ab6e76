package loss

import (
	"handoff/internal/fault"
	"handoff/internal/nn/graph"
)

// LSH is the binary loss of Cortes et al. 2016, made consistent by Mozannar and Sontag 2020. With
// y = ±1, h = g_1 - g_0, r = -g_D, c = QueryCost and c(x) = c + (1 - c) P(expert is wrong | x):
//
//	exp((r - y h) / 2) + max(c, 1 - a) exp(-beta r),  beta = sqrt((1 - c(x)) / c(x))
const LSH = "lsh"

const (
	// lshFloor bounds c(x) from below, and so beta by about 10.
	lshFloor = 0.01
	// lshCap is the exponent beyond which exp continues along its tangent. A flat cap would leave
	// the worst rows with no gradient.
	lshCap = 5
)

func init() {
	register(LSH, definition{
		Traits:   Traits{Feeds: []string{FeedLabel, FeedCorrect, FeedExpertError}},
		settings: []string{"query_cost"},
		resolve:  resolveLSH,
		score:    func(_ []float64, deferLogit float64) float64 { return deferLogit },
		// The loss is consistent only where c(x) is at most a half.
		keeps: func(s Spec, expertRight float64) bool { return s.QueryCost+(1-s.QueryCost)*(1-expertRight) > 0.5 },
		each: func(b batch) graph.Tensor {
			c, r := b.QueryCost, b.deferring(b.logits).Neg()
			yh := b.classLogits().Mul(b.oneHotLabel().Affine(2, -1)).Sum(-1)
			// Where c(x) > 1/2 deferring never pays. With beta held at 1 there, the optimum has r > 0.
			cx := b.floats(FeedExpertError).Affine(1-c, c).Clamp(lshFloor, 0.5)
			beta := cx.Complement().Div(cx).Log().Scale(0.5).Exp()
			cost := b.floats(FeedCorrect).Affine(c-1, 1)
			return cappedExp(r.Sub(yh).Scale(0.5)).Add(cappedExp(r.Mul(beta).Neg()).Mul(cost))
		},
	})
}

func cappedExp(t graph.Tensor) graph.Tensor {
	const underflow = -100
	return t.Clamp(underflow, lshCap).Exp().Mul(t.Affine(1, -lshCap).ReLU().Affine(1, 1))
}

func resolveLSH(spec *Spec, classes, _ int) error {
	if classes != 2 {
		return fault.Setting("", "%s is for two classes, and the data has %d", LSH, classes)
	}
	if !(spec.QueryCost >= 0 && spec.QueryCost <= 1) {
		return fault.Setting("query_cost", "must be between 0 and 1 for %s, not %g", LSH, spec.QueryCost)
	}
	return nil
}
