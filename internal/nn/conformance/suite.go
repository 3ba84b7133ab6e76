// Package conformance holds a backend to the reference, for every instruction and for whole
// networks. Tests and the selftest command both run it.
package conformance

import (
	"fmt"
	"slices"

	"handoff/internal/nn/lowered"
)

// Precision is how the backend under test holds activations. It sets the tolerances.
type Precision uint8

// The precisions.
const (
	FP32 Precision = iota
	BF16
)

// Case is one check. Its name is a path, such as "conv/3x3-stride-2".
type Case struct {
	Name string
	// Large marks the few cases that are sized to reach blocked, tiled or threaded code, and
	// the full-sized architectures.
	Large bool

	run func(lowered.Backend, *judge) error
}

// Cases returns the whole suite.
func Cases() []Case {
	return slices.Concat(
		denseCases(), inputCases(), normCases(), elementwiseCases(), rowCases(), updateCases(), fullCases(),
		sessionCases(), lossCases(), networkCases(), recordedCases())
}

// Run checks the backend, and returns nil if it passes. A panic in it is reported as a failure.
func (c Case) Run(backend lowered.Backend, precision Precision) (err error) {
	defer func() {
		if r := recover(); r != nil {
			err = fmt.Errorf("panic: %v", r)
		}
	}()
	return c.run(backend, &judge{precision: precision})
}
