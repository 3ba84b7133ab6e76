package loss

import (
	"slices"

	"handoff/internal/nn/graph"
)

// Realizable is the loss of Mozannar et al. 2023:
//
//	-alpha log(s_y + a s_D) + (1 - alpha) CE over the L classes
const Realizable = "realizable"

func init() {
	register(Realizable, definition{
		Traits:   Traits{Feeds: []string{FeedLabel, FeedCorrect}, TuneThreshold: true},
		settings: []string{"alpha"},
		resolve:  resolveAlpha(1),
		score: func(classLogits []float64, deferLogit float64) float64 {
			s := softmax(append(slices.Clone(classLogits), deferLogit))
			return s[len(classLogits)] - slices.Max(s[:len(classLogits)])
		},
		each: func(b batch) graph.Tensor {
			a, alpha, logS := b.floats(FeedCorrect), b.alpha(), b.logits.LogSoftmax()
			alone := logS.Gather(b.ints(FeedLabel))
			helped := alone.Concat(b.deferring(logS)).LogSumExp()
			system := helped.Mul(a).Add(alone.Mul(a.Complement()))
			return b.crossEntropy(b.classLogits()).Mul(alpha.Complement()).Sub(system.Mul(alpha))
		},
	})
}
