package loss

import (
	"math"

	"handoff/internal/fault"
	"handoff/internal/nn/graph"
)

// Triage is the method of Okati et al. 2021. For each task a batch leaves to the expert, up to a
// share Budget of its rows, those where the classifier's cross-entropy CE most exceeds the expert's
// loss, (1 - a) log L. The classifier learns from the others, and the rejector imitates the choice:
//
//	(1 - left) CE + the logistic loss of g_D against left
const Triage = "triage"

const defaultBudget = 0.5

func init() {
	register(Triage, definition{
		Traits:   Traits{Feeds: []string{FeedLabel, FeedCorrect}, SeparateRejector: true, Strict: true},
		settings: []string{"budget"},
		resolve:  resolveBudget,
		score:    rejectorMargin,
		each: func(b batch) graph.Tensor {
			ce, zero := b.crossEntropy(b.classLogits()), b.scalar(0)
			excess := ce.Sub(b.expertLoss()).Mul(b.floats(FeedWeight).Greater(zero))
			// The slack keeps 0.29 * 100 from being 28.
			places := math.Floor(*b.Budget*float64(ce.Dim(0)) + 1e-9)
			left := excess.Greater(zero).Mul(excess.Rank(0).Affine(-1, places).Greater(zero))
			return ce.Mul(left.Complement()).Add(logistic(b.deferring(b.logits), left))
		},
	})
}

func resolveBudget(spec *Spec, _, _ int) error {
	if spec.Budget == nil {
		spec.Budget = new(defaultBudget)
	}
	if !(*spec.Budget >= 0 && *spec.Budget <= 1) {
		return fault.Setting("budget", "must be between 0 and 1, not %g", *spec.Budget)
	}
	return nil
}
