package loss

import (
	"math"
	"slices"

	"gonum.org/v1/gonum/floats"

	"handoff/internal/nn/graph"
)

// LCE is the loss of Mozannar and Sontag 2020, in bits, as its bound on the 0-1 loss needs:
//
//	-(alpha a + 1 - a) log2 s_y - a log2 s_D
//
// With several experts the last term is summed over those who answered (Verma et al. 2023), and the a
// of the first is the largest a_j.
const LCE = "lce"

func init() {
	const mostAlpha = 1000
	register(LCE, definition{
		Traits:   Traits{Feeds: []string{FeedLabel, FeedCorrect}},
		settings: []string{"alpha"},
		resolve:  resolveAlpha(mostAlpha),
		score:    logitMargin,
		gain:     softmaxGain,
		each: func(b batch) graph.Tensor {
			a, logS := b.byExpert(FeedCorrect), b.logits.LogSoftmax()
			classify := func(a graph.Tensor) graph.Tensor {
				return logS.Gather(b.ints(FeedLabel)).Mul(a.Mul(b.alpha()).Add(a.Complement()))
			}
			if b.Experts == 0 {
				return classify(a).Add(b.deferring(logS).Mul(a)).Scale(-1 / math.Ln2)
			}
			a = a.Mul(b.byExpert(FeedAnswered))
			return classify(a.Max(-1)).Add(b.deferring(logS).Mul(a).Sum(-1)).Scale(-1 / math.Ln2)
		},
	})
}

// softmaxGain rests on the optimum, where s_D over the sum of the classes' s is the chance that the
// expert is right. Nothing holds that ratio below 1, so beyond 1 it goes on along its tangent.
func softmaxGain(classLogits []float64, deferLogit float64) float64 {
	total := floats.LogSumExp(classLogits)
	t := deferLogit - total
	return math.Exp(min(t, 0)) + max(t, 0) - math.Exp(slices.Max(classLogits)-total)
}
