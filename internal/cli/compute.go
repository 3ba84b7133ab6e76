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
		Class: job.CPU,
		Name:  func() (string, error) { return cpu.ProcessorName(), nil },
		Backend: func(_ context.Context, o device.Options) (lowered.Backend, error) {
			_, err := cpu.Kernels()
			return cpuBackend(o), err
		},
		Peak: func(o device.Options) (float64, error) { return cpuBackend(o).Peak() },
		Kernels: func() (string, error) {
			set, err := cpu.Kernels()
			return string(set), err
		},
	}.Commands()
	for _, cmd := range commands {
		offerCUDA(cmd)
	}
	return commands
}

func cpuBackend(o device.Options) cpu.Backend {
	return cpu.Backend{Threads: o.Threads, Profile: o.Profile}
}

// onChosenKernels has a command refuse a bad HANDOFF_KERNELS at once, and not when its first runner starts.
func onChosenKernels(cmd *cobra.Command) *cobra.Command {
	run := cmd.RunE
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		if _, err := cpu.Kernels(); err != nil {
			return err
		}
		return run(cmd, args)
	}
	return cmd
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
