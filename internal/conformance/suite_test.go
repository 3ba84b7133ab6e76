package conformance

import (
	"testing"

	"handoff/internal/reference"
)

// Rounding to bfloat16, and nothing else, must fit the tolerances for that precision.
func TestRoundedReferenceConforms(t *testing.T) {
	names := map[string]bool{}
	for _, c := range Cases() {
		if names[c.Name] {
			t.Errorf("two cases are named %s", c.Name)
		}
		names[c.Name] = true
		if result := c.Run(reference.Backend{BFloat16: true}, BF16); result.Err != nil {
			t.Errorf("%s: %v", c.Name, result.Err)
		}
	}
}
