package deferral

import "math"

// Threshold is a method's own cut: it defers the scores above Value.
type Threshold struct {
	Value     float64 `json:"value"`
	Inclusive bool    `json:"inclusive,omitzero"` // a score equal to Value is deferred too
}

// Strict returns the t for which the cut is exactly score > t.
func (t Threshold) Strict() float64 {
	if t.Inclusive {
		return math.Nextafter(t.Value, math.Inf(-1))
	}
	return t.Value
}
