package bench

import (
	"math"
	"testing"

	"handoff/internal/fault"
	"handoff/internal/nn/reference"
)

func TestABatchBeyondAnyMemoryIsRefused(t *testing.T) {
	for _, inference := range []bool{false, true} {
		o := Options{Arch: "resnet8", Batch: math.MaxInt, Rounds: 1, Steps: 20, Inference: inference}
		if _, err := Run(t.Context(), reference.Backend{}, o); !fault.IsInput(err) {
			t.Errorf("%+v gave %v", o, err)
		}
	}
}
