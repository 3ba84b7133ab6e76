//go:build !linux

package cpu

import "handoff/internal/nn/cpu/kernel"

// allocate returns n zeros.
func allocate(n int) (memory []float32, release func() error, err error) {
	return kernel.Aligned(n), func() error { return nil }, nil
}
