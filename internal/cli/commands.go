package cli

import (
	"context"
	"fmt"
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

// hasGPUFor is hasGPU, but that without handoff-cuda the GPUs are for a config's commands, if those reserve any.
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
