//go:build gpu

package gpu

import (
	"context"
	"os"
	"sync"

	"github.com/spf13/cobra"

	"handoff/internal/cli/command"
	"handoff/internal/cli/device"
	"handoff/internal/cluster/runner"
	"handoff/internal/jobs/handlers"
	"handoff/internal/jobs/job"
	"handoff/internal/nn/lowered"
	"handoff/internal/version"
)

// Main is the whole of the program handoff-cuda, and never returns. Started by a worker, it runs
// that worker's jobs on the first GPU that it can see. Otherwise its arguments ask for bench or selftest.
func Main() {
	d := cuda()
	runner.ServeIfChild(func() (runner.Config, error) {
		set := handlers.OnDevice(func(ctx context.Context, precision string) (lowered.Backend, error) {
			return d.Backend(ctx, device.Options{Precision: precision})
		})
		name, err := d.Name()
		return runner.Config{Handler: set.Run, Kinds: set.Versions(), Device: d.Class, DeviceName: name}, err
	})
	root := &cobra.Command{Use: "handoff-cuda", Short: "Run Handoff's jobs on an NVIDIA GPU", Version: version.String()}
	root.AddCommand(d.Commands()...)
	os.Exit(command.Execute(root))
}

// cuda opens the GPU when it is first needed, and keeps it until the process ends.
func cuda() device.Device {
	open := sync.OnceValues(func() (*gpu, error) { return openGPU(runner.Reserve) })
	return device.Device{
		Class: job.CUDA,
		Name: func() (string, error) {
			card, err := open()
			if err != nil {
				return "", err
			}
			return card.Name(), nil
		},
		Sound: func() bool {
			card, err := open()
			return err == nil && card.Sound()
		},
		Backend: func(ctx context.Context, o device.Options) (lowered.Backend, error) {
			card, err := open()
			if err != nil {
				return nil, err
			}
			return card.Backend(ctx, o.Precision, o.Profile)
		},
	}
}
