package loss

import (
	"math"
	"slices"

	"gonum.org/v1/gonum/floats"

	"handoff/internal/nn/graph"
)

// FeedTeacher is the distribution q that Distill.Soften gives, [rows, tasks, L]. Floats.
const FeedTeacher = "teacher"

// Distill says how a network learns from a teacher's probabilities (Hinton et al. 2015).
type Distill struct {
	Temperature float64 `json:"temperature"`
	Weight      float64 `json:"weight"` // of the teacher; the labels have the rest
}

// Soften turns a teacher's probabilities into those that its logits give at the temperature.
// They need not sum to 1.
func (d Distill) Soften(into []float32, p []float64) {
	q, largest := make([]float64, len(p)), slices.Max(p)
	for k, v := range p {
		q[k] = math.Pow(v/largest, 1/d.Temperature)
	}
	total := floats.Sum(q)
	for k, v := range q {
		into[k] = float32(v / total)
	}
}

// Soft returns Build with softer targets for the classes. With p_T the softmax of the classes' logits
// over T, label smoothing by e and then distillation with the weight w, each of which may be absent, give
//
//	smoothed = (1 - e) loss - e mean_k log p_1k
//	(1 - w) smoothed + w T^2 KL(q || p_T)
func (l *Loss) Soft(smoothing float64, distill *Distill) func(logits graph.Tensor) graph.Tensor {
	return func(logits graph.Tensor) graph.Tensor {
		total, b := l.Build(logits), batch{logits: logits, classes: l.classes}
		blend := func(share float64, each graph.Tensor) {
			total = total.Scale(1 - share).Add(each.Mul(b.floats(FeedWeight)).MeanAll().Scale(share))
		}
		if smoothing > 0 {
			blend(smoothing, b.classLogits().LogSoftmax().Mean(-1).Neg())
		}
		if distill != nil {
			t, q := distill.Temperature, logits.Builder().Floats(FeedTeacher, logits.Dim(0), logits.Dim(1), l.classes)
			logQ := q.Clamp(1e-30, 1).Log() // 0 log 0 is 0
			blend(distill.Weight, b.classLogits().Scale(1/t).LogSoftmax().Sub(logQ).Mul(q).Sum(-1).Scale(-t*t))
		}
		return total
	}
}
