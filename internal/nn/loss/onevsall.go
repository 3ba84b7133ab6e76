package loss

import (
	"math"
	"slices"

	"handoff/internal/nn/graph"
)

// OneVsAll is the loss of Verma and Nalisnick 2022. With phi(t) = log(1 + e^-t):
//
//	phi(g_y) + sum over k != y of phi(-g_k) + a phi(g_D) + (1 - a) phi(-g_D)
//
// With several experts the last two terms are summed over those who answered (Verma et al. 2023).
const OneVsAll = "one-vs-all"

func init() {
	register(OneVsAll, definition{
		Traits:        Traits{Feeds: []string{FeedLabel, FeedCorrect}},
		score:         logitMargin,
		gain:          sigmoidGain,
		probabilities: normalizedSigmoids,
		each: func(b batch) graph.Tensor {
			terms := logistic(b.logits, b.oneHotLabel().Concat(b.byExpert(FeedCorrect)))
			if b.Experts == 0 {
				return terms.Sum(-1)
			}
			return terms.Slice(0, b.classes).Sum(-1).Add(b.deferring(terms).Mul(b.byExpert(FeedAnswered)).Sum(-1))
		},
	})
}

// sigmoidGain is sigmoid(g_D) - sigmoid(max g_y), in a form that keeps its sign where both round to 1.
func sigmoidGain(classLogits []float64, deferLogit float64) float64 {
	top := slices.Max(classLogits)
	return sigmoid(deferLogit)*sigmoid(-top) - sigmoid(top)*sigmoid(-deferLogit)
}

// normalizedSigmoids scales the classes' sigmoids, each an estimate of P(y | x), to sum to 1.
func normalizedSigmoids(classLogits []float64) []float64 {
	logSigmoids := make([]float64, len(classLogits))
	for i, g := range classLogits {
		logSigmoids[i] = min(g, 0) - math.Log1p(math.Exp(-math.Abs(g)))
	}
	return softmax(logSigmoids)
}
