package loss

import (
	"math"
	"slices"

	"gonum.org/v1/gonum/floats"

	"handoff/internal/fault"
	"handoff/internal/nn/graph"
)

// batch gives the terms that losses are made of. Unless noted, each is [rows, tasks, 1].
type batch struct {
	Spec
	logits  graph.Tensor // [rows, tasks, outputs]
	classes int
}

func (b batch) floats(feed string) graph.Tensor {
	return b.logits.Builder().Floats(feed, b.logits.Dim(0), b.logits.Dim(1), 1)
}

// byExpert returns a feed that is [rows, tasks, experts].
func (b batch) byExpert(feed string) graph.Tensor {
	return b.logits.Builder().Floats(feed, b.logits.Dim(0), b.logits.Dim(1), max(b.Experts, 1))
}

func (b batch) ints(feed string) graph.Tensor {
	return b.logits.Builder().Ints(feed, b.logits.Dim(0), b.logits.Dim(1), 1)
}

// scalar returns a constant that broadcasts to any shape.
func (b batch) scalar(v float64) graph.Tensor { return b.logits.Builder().Full(v, 1) }

// constant returns a constant of the given shape.
func (b batch) constant(values []float64, shape ...int) graph.Tensor {
	data := make([]float32, len(values))
	for i, v := range values {
		data[i] = float32(v)
	}
	return b.logits.Builder().Const(data, shape...)
}

// alpha is [tasks, 1] or [1, 1].
func (b batch) alpha() graph.Tensor { return b.constant(b.Alpha, len(b.Alpha), 1) }

// oneHotLabel is [rows, tasks, L].
func (b batch) oneHotLabel() graph.Tensor {
	return b.ints(FeedLabel).OneHot(b.classes).Reshape(b.logits.Dim(0), b.logits.Dim(1), -1)
}

// classLogits is [rows, tasks, L].
func (b batch) classLogits() graph.Tensor { return b.logits.Slice(0, b.classes) }

// deferring returns the elements of x, which has the shape of the logits, that stand for the experts.
func (b batch) deferring(x graph.Tensor) graph.Tensor { return x.Slice(b.classes, x.Dim(-1)) }

// crossEntropy is -log softmax(logits)_y.
func (b batch) crossEntropy(logits graph.Tensor) graph.Tensor {
	return logits.LogSoftmax().Gather(b.ints(FeedLabel)).Neg()
}

// expertLoss is the cross-entropy of an expert who is certain when right, and guesses when wrong.
func (b batch) expertLoss() graph.Tensor {
	return b.floats(FeedCorrect).Complement().Scale(math.Log(float64(b.classes)))
}

// logistic is -target log sigmoid(t) - (1 - target) log(1 - sigmoid(t)).
func logistic(t, target graph.Tensor) graph.Tensor {
	return t.Neg().Softplus().Mul(target).Add(t.Softplus().Mul(target.Complement()))
}

// resolveAlpha returns the check of an alpha that may not exceed most. Alpha defaults to 1.
func resolveAlpha(most float64) func(*Spec, int, int) error {
	return func(spec *Spec, _, tasks int) error {
		switch n := len(spec.Alpha); {
		case n == 0:
			spec.Alpha = []float64{1}
		case n != 1 && n != tasks:
			return fault.Setting("alpha", "has %d values for %d tasks", n, tasks)
		}
		for _, alpha := range spec.Alpha {
			if !(alpha >= 0 && alpha <= most) {
				return fault.Setting("alpha", "must be between 0 and %g for %s, not %g", most, spec.Name, alpha)
			}
		}
		if slices.Min(spec.Alpha) == slices.Max(spec.Alpha) {
			spec.Alpha = spec.Alpha[:1]
		}
		return nil
	}
}

func softmax(g []float64) []float64 {
	total := floats.LogSumExp(g)
	s := make([]float64, len(g))
	for i, v := range g {
		s[i] = math.Exp(v - total)
	}
	return s
}

func sigmoid(t float64) float64 { return 1 / (1 + math.Exp(-t)) }

// logitMargin is g_D - max g_y.
func logitMargin(classLogits []float64, deferLogit float64) float64 {
	return deferLogit - slices.Max(classLogits)
}

// rejectorMargin is sigmoid(g_D) - 1/2.
func rejectorMargin(_ []float64, deferLogit float64) float64 { return math.Tanh(deferLogit/2) / 2 }
