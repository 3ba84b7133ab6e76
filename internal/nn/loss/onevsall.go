package loss

import (
	"math"

	"handoff/internal/nn/graph"
)

// OneVsAll is the loss of Verma and Nalisnick 2022. With phi(t) = log(1 + e^-t):
//
//	phi(g_y) + sum over k != y of phi(-g_k) + a phi(g_D) + (1 - a) phi(-g_D)
const OneVsAll = "one-vs-all"

func init() {
	register(OneVsAll, definition{
		Traits:        Traits{Feeds: []string{FeedLabel, FeedCorrect}},
		score:         logitMargin,
		probabilities: normalizedSigmoids,
		each: func(b batch) graph.Tensor {
			return logistic(b.logits, b.oneHotLabel().Concat(b.floats(FeedCorrect))).Sum(-1)
		},
	})
}

// normalizedSigmoids scales the classes' sigmoids, each an estimate of P(y | x), to sum to 1.
func normalizedSigmoids(classLogits []float64) []float64 {
	logSigmoids := make([]float64, len(classLogits))
	for i, g := range classLogits {
		logSigmoids[i] = min(g, 0) - math.Log1p(math.Exp(-math.Abs(g)))
	}
	return softmax(logSigmoids)
}
