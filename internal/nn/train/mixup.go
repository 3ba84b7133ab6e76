package train

import (
	"slices"

	"gonum.org/v1/gonum/mathext"

	"handoff/internal/nn/graph"
	"handoff/internal/nn/loss"
	"handoff/internal/nn/lowered"
	"handoff/internal/nn/model"
	"handoff/internal/rng"
)

const feedMixup = "training/mixup"

// mixup trains on blends of two examples (Zhang et al. 2018). As in torchvision, a step draws one lambda
// from Beta(alpha, alpha), and each row's partner is the row before it. The loss is lambda times that
// on the row's own targets plus 1 - lambda times that on its partner's, so it suits any loss.
type mixup struct {
	alpha float64
	draws rng.Stream
}

// apply changes how a network learns. The loss sees every row of logits twice.
func (mixup) apply(t *model.Training) {
	t.Examples = func(x graph.Tensor) graph.Tensor {
		all, row := x.Reshape(1, -1), x.Len()/x.Dim(0)
		if row == x.Len() {
			return x
		}
		partners := all.Slice(x.Len()-row, x.Len()).Concat(all.Slice(0, x.Len()-row))
		lambda := x.Builder().Floats(feedMixup, 1)
		return all.Mul(lambda).Add(partners.Mul(lambda.Complement())).Reshape(x.Shape()...)
	}
	plain := t.Loss
	t.Loss = func(logits graph.Tensor) graph.Tensor {
		all := logits.Reshape(1, -1)
		return plain(all.Concat(all).Reshape(-1, logits.Dim(1), logits.Dim(2)))
	}
}

// feed takes the place of Targets.feed.
func (m mixup) feed(feeds lowered.Feeds, targets Targets, at []int32, step int) {
	lambda := float32(mathext.InvRegIncBeta(m.alpha, m.alpha, m.draws.Float(uint64(step))))
	feeds[feedMixup] = lowered.Data{Floats: append(feeds[feedMixup].Floats[:0], lambda)}
	last := len(at) - 1
	targets.feed(feeds, slices.Concat(at, at[last:], at[:last]))
	weights := feeds[loss.FeedWeight].Floats
	half := len(weights) / 2
	for i := range half { // the mean is over twice the rows
		weights[i] *= 2 * lambda
		weights[half+i] *= 2 * (1 - lambda)
	}
}
