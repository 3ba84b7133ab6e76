package loss

import (
	"math"

	"handoff/internal/nn/graph"
)

// LCE is the loss of Mozannar and Sontag 2020, in bits, as its bound on the 0-1 loss needs:
//
//	-(alpha a + 1 - a) log2 s_y - a log2 s_D
const LCE = "lce"

func init() {
	const mostAlpha = 1000
	register(LCE, definition{
		Traits:   Traits{Feeds: []string{FeedLabel, FeedCorrect}},
		settings: []string{"alpha"},
		resolve:  resolveAlpha(mostAlpha),
		score:    logitMargin,
		each: func(b batch) graph.Tensor {
			a, logS := b.floats(FeedCorrect), b.logits.LogSoftmax()
			classify := logS.Gather(b.ints(FeedLabel)).Mul(a.Mul(b.alpha()).Add(a.Complement()))
			return classify.Add(b.deferring(logS).Mul(a)).Scale(-1 / math.Ln2)
		},
	})
}
