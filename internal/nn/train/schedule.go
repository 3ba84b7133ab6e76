package train

import "math"

// learningRate returns the rate of a step, counted from 0 over all epochs. It changes with every
// step: it rises linearly to LR during the warm-up, and cosine then falls to 0 over the steps left.
func (r Recipe) learningRate(step, stepsPerEpoch int) float64 {
	stepsIn := func(epochs float64) int { return int(math.Round(epochs * float64(stepsPerEpoch))) }
	warmup, total := stepsIn(r.WarmupEpochs), r.Epochs*stepsPerEpoch
	lr := r.LR
	for _, milestone := range r.Milestones {
		if step >= stepsIn(milestone) {
			lr *= r.AnnealFactor
		}
	}
	switch {
	case step < warmup:
		return lr * float64(step+1) / float64(warmup)
	case r.Schedule == Cosine:
		return lr * (1 + math.Cos(math.Pi*float64(step-warmup)/float64(total-warmup))) / 2
	}
	return lr
}
