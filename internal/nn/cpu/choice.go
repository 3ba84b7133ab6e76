package cpu

import (
	"fmt"
	"log/slog"
	"os"
	"slices"
	"sync"

	"handoff/internal/fault"
	"handoff/internal/nn/cpu/kernel"
)

const kernelsVariable = "HANDOFF_KERNELS"

var processKernels = sync.OnceValues(func() (kernel.Set, error) {
	return chooseKernels(kernel.Set(os.Getenv(kernelsVariable)), kernel.Supported(), kernel.Compare, slog.Default())
})

// Kernels returns the set that this process uses: the one that HANDOFF_KERNELS names, or else the
// fastest that the processor has.
func Kernels() (kernel.Set, error) { return processKernels() }

// chooseKernels gives AVX-512 only once it has given the bits of AVX2 on this very processor, because
// a cluster relies on the two being the same.
func chooseKernels(asked kernel.Set, supported []kernel.Set, compare func(a, b kernel.Set) error, log *slog.Logger) (kernel.Set, error) {
	set := asked
	switch {
	case asked == "":
		set = supported[0]
	case !slices.Contains(kernel.Sets(), asked):
		return "", fault.Inputf("%s is %q, which names no kernels; this processor has %q", kernelsVariable, asked, supported)
	case !slices.Contains(supported, asked):
		return "", fault.Inputf("%s is %q, which this processor cannot run; it has %q", kernelsVariable, asked, supported)
	}
	if set != kernel.AVX512 {
		return set, nil
	}
	switch err := compare(kernel.AVX512, kernel.AVX2); {
	case err == nil:
		return set, nil
	case asked == set:
		return "", fault.Final(fmt.Errorf("%s is %q, but those kernels differ from AVX2's on this processor: %w", kernelsVariable, asked, err))
	default:
		log.Warn("using the AVX2 kernels, as the AVX-512 ones differ from them on this processor", "difference", err)
		return kernel.AVX2, nil
	}
}

func (b Backend) kernels() (kernel.Set, error) {
	if b.Kernels != "" {
		return b.Kernels, nil
	}
	return Kernels()
}
