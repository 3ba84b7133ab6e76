// Package device gives a binary the commands that compute on the backend that it holds: bench
// and selftest.
package device

import (
	"context"

	"github.com/spf13/cobra"

	"handoff/internal/jobs/job"
	"handoff/internal/nn/lowered"
)

// Device is the hardware that a binary computes on.
type Device struct {
	Class job.Device
	// Name names the hardware, or says why it cannot be used.
	Name func() (string, error)
	// Backend returns a backend. Within a job, ctx is the job's.
	Backend func(ctx context.Context, o Options) (lowered.Backend, error)
	// Sound is set for hardware that one fault spoils for the rest of the process, and reports
	// whether it still works.
	Sound func() bool
	// Peak, if set, measures the FLOP/s that the hardware can reach.
	Peak func(o Options) (float64, error)
	// Kernels, if set, names the kernels in use, where the class has several sets.
	Kernels func() (string, error)
}

// Options configures a backend.
type Options struct {
	Precision string // fp32 or bf16
	Threads   int    // of a CPU; 0 means all
	// Profile, if set, is called after each step of a run.
	Profile func(lowered.Timing)
}

// Commands returns the device's commands.
func (d Device) Commands() []*cobra.Command {
	return []*cobra.Command{d.benchCommand(), d.selftestCommand()}
}
