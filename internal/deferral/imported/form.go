package imported

import (
	"math"
	"slices"

	"handoff/internal/deferral"
)

// Kind is what the values in a file mean.
type Kind string

// The kinds of prediction.
const (
	Probabilities Kind = "probabilities"
	Percentages   Kind = "percentages"
	Logits        Kind = "logits" // or log-probabilities
	Answers       Kind = "answers"
	Confidences   Kind = "confidences" // an answer, and the probability that the model gives it
)

// Form says how a file's values become probabilities.
type Form struct {
	Kind Kind `json:"kind"`
	// Binary says that there are two classes, and that the value for one gives the other's.
	Binary bool `json:"binary,omitzero"`
	// First says that this value is the first class's, and not the second's.
	First bool `json:"first,omitzero"`
	// Order names the class of each column, where the user had to, for files that come later.
	Order []string `json:"order,omitzero"`
	// Narrow says that a float32 holds every value exactly.
	Narrow bool `json:"narrow,omitzero"`
}

// width returns how many values one task of one row has.
func (f Form) width(classes int) int {
	switch {
	case f.Kind == Confidences:
		return 2
	case f.Binary || f.Kind == Answers:
		return 1
	}
	return classes
}

// Columns returns what is known of each row.
func (f Form) Columns() deferral.Columns {
	switch {
	case f.Kind == Answers:
		return deferral.PlainAnswers
	case f.Kind == Confidences && !f.Binary:
		return deferral.HasSignals | deferral.HasConfidence | deferral.HasChance
	}
	return deferral.Classifier
}

// convert fills p with the probabilities that the values of one task of one row stand for. All
// zeros mean that there is no answer. Probabilities that the file does not give are 0.
func (f Form) convert(p, values []float64) {
	switch {
	case f.Kind == Answers:
		clear(p)
		if answer := int(values[0]); answer >= 0 && answer < len(p) {
			p[answer] = 1
		}
	case f.Kind == Confidences:
		clear(p)
		if answer := int(values[0]); answer >= 0 && answer < len(p) {
			// The answer stays the most probable class, even at a confidence of 0 or of a half.
			if p[answer] = max(values[1], math.SmallestNonzeroFloat64); f.Binary {
				p[1-answer] = min(max(1-p[answer], 0), math.Nextafter(p[answer], 0))
			}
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
	if f.First {
		p[0], p[1] = p[1], p[0]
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
