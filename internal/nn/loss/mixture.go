package loss

import "handoff/internal/nn/graph"

// MixtureOfExperts is the loss of Madras et al. 2018. The classifier learns from its cross-entropy
// CE alone, and the rejector rho = sigmoid(g_D) from the rest:
//
//	CE + (1 - rho) detach(CE) + rho (1 - a) log L
const MixtureOfExperts = "mixture-of-experts"

func init() {
	register(MixtureOfExperts, definition{
		Traits: Traits{Feeds: []string{FeedLabel, FeedCorrect}, SeparateRejector: true, Strict: true},
		score:  rejectorMargin,
		each: func(b batch) graph.Tensor {
			ce, rho := b.crossEntropy(b.classLogits()), b.deferring(b.logits).Sigmoid()
			return ce.Add(rho.Complement().Mul(ce.Detach())).Add(rho.Mul(b.expertLoss()))
		},
	})
}
