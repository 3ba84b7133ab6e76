//go:build gpu

// Command handoff-cuda runs Handoff's jobs on an NVIDIA GPU. Workers start it, and so do
// `handoff bench` and `handoff selftest` with --device cuda.
package main

import (
	"context"
	"os"
	"sync"
	"time"

	"github.com/spf13/cobra"

	"handoff/gpu"
	"handoff/internal/command"
	"handoff/internal/device"
	"handoff/internal/job"
	"handoff/internal/plan"
	"handoff/internal/runner"
	"handoff/internal/version"
)

func main() {
	root := &cobra.Command{Use: "handoff-cuda", Short: "Run Handoff's jobs on an NVIDIA GPU", Version: version.String()}
	root.AddCommand(cuda().Commands()...)
	os.Exit(command.Execute(root))
}

// cuda opens the GPU when it is first needed, and keeps it until the process ends.
func cuda() device.Device {
	open := sync.OnceValues(func() (*gpu.Device, error) { return gpu.Open(runner.Reserve) })
	return device.Device{
		Class: job.CUDA,
		Name: func() (string, error) {
			card, err := open()
			if err != nil {
				return "", err
			}
			return card.Name(), nil
		},
		Backend: func(ctx context.Context, o device.Options) (plan.Backend, error) {
			card, err := open()
			if err != nil {
				return nil, err
			}
			if o.Profile == nil {
				return card.Backend(ctx, o.Precision, nil)
			}
			return card.Backend(ctx, o.Precision, func(op, shape string, took time.Duration) {
				o.Profile(device.Timing{Op: op, Shape: shape, Elapsed: took})
			})
		},
	}
}
