package cli

import (
	"context"
	"fmt"
	"os"
	"syscall"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"handoff/internal/cli/device"
	"handoff/internal/cluster/runner"
	"handoff/internal/fault"
	"handoff/internal/jobs/job"
	"handoff/internal/nn/cpu"
	"handoff/internal/nn/lowered"
	"handoff/internal/pipeline/yamltree"
)

// computeCommands injects the CPU backend. For a GPU, the commands pass to the CUDA runner.
func computeCommands() []*cobra.Command {
	commands := device.Device{
		Class:   job.CPU,
		Name:    func() (string, error) { return cpu.ProcessorName(), nil },
		Backend: func(_ context.Context, o device.Options) (lowered.Backend, error) { return cpuBackend(o), nil },
		Peak:    func(o device.Options) float64 { return cpuBackend(o).Peak() },
	}.Commands()
	for _, cmd := range commands {
		offerCUDA(cmd)
	}
	return commands
}

func cpuBackend(o device.Options) cpu.Backend {
	backend := cpu.Backend{Threads: o.Threads}
	if o.Profile != nil {
		backend.Profile = func(t cpu.Timing) {
			o.Profile(device.Timing{Op: t.Op, Shape: t.Shape, Elapsed: t.Elapsed, FLOPs: t.FLOPs})
		}
	}
	return backend
}

// offerCUDA gives a command --device. With cuda, the process becomes the CUDA runner's command of
// the same name.
func offerCUDA(cmd *cobra.Command) {
	asked := cmd.Flags().String("device", "cpu", "cpu or cuda")
	onCPU := cmd.RunE
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		switch job.Device(*asked) {
		case job.CPU:
			return onCPU(cmd, args)
		case job.CUDA:
			path, err := runner.FindCUDA()
			if err == nil {
				err = runner.CheckDriver(cmd.Context(), path)
			}
			if err != nil {
				return err
			}
			argv := []string{path, cmd.Name()}
			cmd.Flags().Visit(func(f *pflag.Flag) {
				if f.Name != "device" {
					argv = append(argv, "--"+f.Name+"="+f.Value.String())
				}
			})
			return fmt.Errorf("starting %s: %w", path, syscall.Exec(path, argv, os.Environ()))
		}
		return fault.Inputf("%s", yamltree.Unknown("device", *asked, []string{"cpu", "cuda"}))
	}
}
