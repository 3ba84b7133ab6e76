package imported

import (
	"math"
	"slices"
)

// Kind is what the values in a file mean.
type Kind string

// The kinds of prediction.
const (
	Probabilities Kind = "probabilities"
	Percentages   Kind = "percentages"
	Logits        Kind = "logits" // or log-probabilities
	Answers       Kind = "answers"
)

// Form says how a file's values become probabilities.
type Form struct {
	Kind Kind `json:"kind"`
	// Binary says that there are two classes, and a value for the second alone.
	Binary bool `json:"binary,omitzero"`
	// Narrow says that a float32 holds every value exactly.
	Narrow bool `json:"narrow,omitzero"`
}

// width returns how many values one task of one row has.
func (f Form) width(classes int) int {
	if f.Binary || f.Kind == Answers {
		return 1
	}
	return classes
}

// convert fills p with the probabilities that the values of one task of one row stand for. All
// zeros mean that there is no answer.
func (f Form) convert(p, values []float64) {
	switch {
	case f.Kind == Answers:
		clear(p)
		if answer := int(values[0]); answer >= 0 && answer < len(p) {
			p[answer] = 1
		}
	case f.Kind == Logits && f.Binary:
		softmax(p, []float64{0, values[0]})
	case f.Kind == Logits:
		softmax(p, values)
	case f.Binary:
		p[1] = min(max(values[0], 0), 1)
		p[0] = 1 - p[1]
	case f.Kind == Percentages:
		for class, v := range values {
			p[class] = max(v, 0) / 100
		}
	default:
		// Probabilities are not scaled to sum to 1, which would break ties that the model has.
		for class, v := range values {
			p[class] = max(v, 0)
		}
	}
}

func softmax(p, logits []float64) {
	highest, sum := slices.Max(logits), 0.0
	for class, v := range logits {
		p[class] = math.Exp(v - highest)
		sum += p[class]
	}
	for class := range p {
		p[class] /= sum
	}
}
