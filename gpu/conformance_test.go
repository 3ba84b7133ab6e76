//go:build gpu

package gpu

import (
	"os"
	"strings"
	"testing"

	"handoff/gpu/internal/gputest"
	"handoff/internal/nn/conformance"
	"handoff/internal/nn/lowered"
)

func open(t *testing.T) *gpu {
	t.Helper()
	d, err := openGPU(nil)
	gputest.Must(t, err)
	t.Cleanup(func() { _ = d.Close() }) // it fails after the faults that some tests cause
	return d
}

func backendOf(t *testing.T, d *gpu, precision string) lowered.Backend {
	t.Helper()
	b, err := d.Backend(t.Context(), precision, nil)
	gputest.Must(t, err)
	return b
}

func conform(t *testing.T, wanted func(conformance.Case) bool) { conformOn(t, open(t), wanted) }

func conformOn(t *testing.T, d *gpu, wanted func(conformance.Case) bool) {
	for name, precision := range map[string]conformance.Precision{"fp32": conformance.FP32, "bf16": conformance.BF16} {
		b := backendOf(t, d, name)
		for _, c := range conformance.Cases() {
			if wanted(c) {
				t.Run(name+"/"+c.Name, func(t *testing.T) { gputest.Must(t, c.Run(b, precision)) })
			}
		}
	}
}

func inFamily(c conformance.Case, families ...string) bool {
	for _, family := range families {
		if strings.HasPrefix(c.Name, family) {
			return true
		}
	}
	return false
}

// isFullNetwork marks the cases with hundreds of convolutions. Checking and timing cuDNN on each
// takes the test driver minutes, so unless HANDOFF_TEST_ALL=1 they run only without it.
func isFullNetwork(c conformance.Case) bool {
	return inFamily(c, "pytorch/resnet18", "pytorch/resnet34", "pytorch/resnet50", "pytorch/mobilenet", "pytorch/efficientnet", "pytorch/densenet")
}

func TestConformance(t *testing.T) {
	t.Setenv("HANDOFF_CUDNN", "required")
	conform(t, func(c conformance.Case) bool { return !isFullNetwork(c) || os.Getenv("HANDOFF_TEST_ALL") == "1" })
}

func TestConformanceWithoutCuDNN(t *testing.T) {
	t.Setenv("HANDOFF_CUDNN", "off")
	conform(t, func(c conformance.Case) bool { return isFullNetwork(c) || inFamily(c, "conv", "mat_mul", "network/") })
}

// In an arena, a stray access may land in a neighbouring value, or in one that is dead. Here each
// value has memory of its own, so the test driver sees them all.
func TestConformanceWithGuardedValues(t *testing.T) {
	t.Setenv("HANDOFF_CUDA_DEBUG", "1")
	conform(t, func(c conformance.Case) bool {
		return !inFamily(c, "pytorch/") && (!c.Large || !inFamily(c, "conv", "mat_mul", "rank")) && !strings.Contains(c.Name, "full-batch")
	})
}
