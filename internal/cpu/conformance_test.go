package cpu

import (
	"testing"

	"handoff/internal/conformance"
)

func TestConformance(t *testing.T) {
	for name, backend := range map[string]Backend{"assembly": {}, "portable": {Portable: true}} {
		t.Run(name, func(t *testing.T) {
			for _, c := range conformance.Cases() {
				if result := c.Run(backend, conformance.FP32); result.Err != nil {
					t.Errorf("%s: %v", c.Name, result.Err)
				}
			}
		})
	}
}
