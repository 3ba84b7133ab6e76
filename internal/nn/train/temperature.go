package train

import (
	"math"
	"slices"

	"handoff/internal/nn/loss"
)

// The range of a fitted temperature. Rows that are all classified correctly would drive it to zero.
const minTemperature, maxTemperature = 0.05, 20

// Temperatures returns, for each task, the divisor of the logits that minimises the cross-entropy
// (Guo et al. 2017). A task with no labelled rows gets 1.
func Temperatures(logits []float32, classes int, t Targets) []float64 {
	labels, weights := t.Columns[loss.FeedLabel].Ints, t.Columns[loss.FeedWeight].Floats
	temperatures := make([]float64, t.Tasks)
	for task := range temperatures {
		// The loss is convex in 1/T, with the slope E[g] - g_y, so bisection finds its minimum.
		low, high := 1.0/maxTemperature, 1.0/minTemperature
		for high/low > 1+1e-6 {
			middle, slope := math.Sqrt(low*high), 0.0
			for i := task; i < len(labels); i += t.Tasks {
				if g := logits[i*classes:][:classes]; weights[i] > 0 {
					slope += meanLogit(g, middle) - float64(g[labels[i]])
				}
			}
			if slope >= 0 {
				high = middle
			}
			if slope <= 0 || math.IsNaN(slope) {
				low = middle
			}
		}
		temperatures[task] = 1 / math.Sqrt(low*high)
	}
	return temperatures
}

// meanLogit returns the mean of g under softmax(scale * g).
func meanLogit(g []float32, scale float64) float64 {
	top := slices.Max(g)
	var sum, total float64
	for _, v := range g {
		e := math.Exp(scale * float64(v-top))
		sum, total = sum+e*float64(v), total+e
	}
	return sum / total
}
