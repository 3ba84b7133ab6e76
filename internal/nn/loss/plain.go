package loss

import "handoff/internal/nn/graph"

// The losses that do not defer.
const (
	CrossEntropy = "cross-entropy" // -log s_y
	Squared      = "squared"       // (g - target)^2
	Absolute     = "absolute"      // |g - target|
)

func init() {
	register(CrossEntropy, definition{
		Traits: Traits{Feeds: []string{FeedLabel}},
		each:   func(b batch) graph.Tensor { return b.crossEntropy(b.logits) },
	})
	register(Squared, definition{
		Traits: Traits{Feeds: []string{FeedTarget}},
		each: func(b batch) graph.Tensor {
			residual := b.logits.Sub(b.floats(FeedTarget))
			return residual.Mul(residual)
		},
	})
	register(Absolute, definition{
		Traits: Traits{Feeds: []string{FeedTarget}},
		each:   func(b batch) graph.Tensor { return b.logits.Sub(b.floats(FeedTarget)).Abs() },
	})
}
