package loss

import (
	"slices"

	"gonum.org/v1/gonum/floats"

	"handoff/internal/nn/graph"
)

// AsymmetricSoftmax is the loss of Cao et al. 2023. With p the softmax over the L classes, and
// u = s_D / (1 - max s_y) as the chance that the expert is right:
//
//	-log p_y - a log u - (1 - a) log(1 - u)
//
// Here u is sigmoid(g_D - logsumexp(every class's logit but the largest)), which cannot divide by 0.
const AsymmetricSoftmax = "asymmetric-softmax"

func init() {
	register(AsymmetricSoftmax, definition{
		Traits: Traits{Feeds: []string{FeedLabel, FeedCorrect}, Strict: true},
		score: func(classLogits []float64, deferLogit float64) float64 {
			top := floats.MaxIdx(classLogits)
			others := slices.Concat(classLogits[:top], classLogits[top+1:])
			return sigmoid(deferLogit-floats.LogSumExp(others)) - softmax(classLogits)[top]
		},
		each: func(b batch) graph.Tensor {
			const absent = -1e9 // a logit whose exponential is 0
			g := b.classLogits()
			others := g.Rank(-1).Select(g, g.Builder().Full(absent, g.Shape()...))
			return b.crossEntropy(g).Add(logistic(b.deferring(b.logits).Sub(others.LogSumExp()), b.floats(FeedCorrect)))
		},
	})
}
