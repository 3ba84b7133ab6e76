package cli

import (
	"context"
	"fmt"
	"log/slog"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"handoff/internal/cluster"
	"handoff/internal/cluster/coordinator"
	"handoff/internal/cluster/runner"
	"handoff/internal/jobs/job"
	"handoff/pipeline"
	"handoff/workers"
)

// workerFor returns the worker that run and compare start for their own sweep, or nil if there is to be none.
func (f *workerFlags) workerFor(ctx context.Context, conn *connection, c *cluster.Cluster, id string) (*workers.Worker, error) {
	config := f.resolve(conn, conn.stderr.logger(slog.LevelWarn))
	config.Sweep = id // another run on the store has its own worker, with its own flags
	if f.noSlots() && len(config.GPUs) == 0 {
		return nil, nil
	}
	sweep, err := c.Status(ctx, id)
	if err != nil {
		return nil, err
	}
	if len(config.GPUs) == 0 && slices.Contains(sweep.Devices, job.CUDA) && sweep.Jobs.Done < sweep.Jobs.Total {
		problem := workers.CheckGPUs(ctx, f.gpuConfig())
		elsewhere, err := c.HasWorker(ctx, job.CUDA)
		switch {
		case err != nil:
			return nil, err
		case problem == nil:
			config.GPUs = f.gpuConfig().GPUs
		case !elsewhere:
			return nil, fmt.Errorf("the sweep trains on CUDA, and no CUDA worker is connected (--slots 0 waits for one): %w", problem)
		}
	}
	if err := f.allowCommands(ctx, &config, c, sweep); err != nil {
		return nil, err
	}
	return workers.New(ctx, config)
}

// gpuConfig is the config with the GPUs that were named, or else the first.
func (f *workerFlags) gpuConfig() workers.Config {
	config := f.config
	if len(config.GPUs) == 0 {
		config.GPUs = []int{0}
	}
	return config
}

// hasGPU reports whether the local worker would have a GPU. One that was named counts even if it
// does not work, so that the worker says why and nothing falls back to the CPU.
func (f *workerFlags) hasGPU(ctx context.Context) bool {
	return len(f.config.GPUs) > 0 || !f.noSlots() && workers.CheckGPUs(ctx, f.gpuConfig()) == nil
}

// hasGPUFor returns hasGPU, or nil if there is no handoff-cuda and the config's commands reserve GPUs: those are then theirs.
func (f *workerFlags) hasGPUFor(config *pipeline.Config) func(context.Context) bool {
	if _, missing := runner.FindCUDA(); missing != nil && config.CommandGPUs() > 0 {
		return nil
	}
	return f.hasGPU
}

// allowCommands lets the local worker run its own sweep's commands, and finds the GPUs that they reserve.
func (f *workerFlags) allowCommands(ctx context.Context, config *workers.Config, c *cluster.Cluster, sweep coordinator.Status) error {
	most := 0
	for _, class := range sweep.Devices {
		gpus, isCommand := class.CommandGPUs()
		config.AllowCommands, most = config.AllowCommands || isCommand, max(most, gpus)
	}
	if !config.AllowCommands || sweep.Jobs.Done == sweep.Jobs.Total {
		return nil
	}
	if slices.Contains(sweep.Devices, job.CUDA) { // or the worker would keep its GPUs for commands alone
		if err := workers.CheckGPUs(ctx, *config); err != nil {
			return err
		}
	}
	for len(f.config.GPUs) == 0 && len(config.GPUs) < most && most <= visibleGPUs() {
		config.GPUs = append(config.GPUs, len(config.GPUs))
	}
	if most <= len(config.GPUs) {
		return nil
	}
	if elsewhere, err := c.HasWorker(ctx, job.CommandOn(most)); err != nil || elsewhere {
		return err
	}
	return fmt.Errorf("a command reserves %s, and no worker has that many; name them with --gpus (--slots 0 waits for a worker)", count(most, "GPU"))
}

// visibleGPUs counts this process's GPUs without loading a driver.
func visibleGPUs() int {
	if list, restricted := os.LookupEnv("CUDA_VISIBLE_DEVICES"); restricted {
		list, _, _ = strings.Cut(list, "-1") // CUDA stops at a device that is not there
		return len(strings.Fields(strings.ReplaceAll(list, ",", " ")))
	}
	devices, _ := filepath.Glob("/dev/nvidia[0-9]*") // the pattern is sound
	return len(devices)
}
