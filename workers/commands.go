package workers

import (
	"cmp"
	"context"
	"fmt"
	"path/filepath"
	"slices"
	"strings"

	"handoff/internal/cluster/queue"
	"handoff/internal/cluster/runner"
	"handoff/internal/jobs/job"
	"handoff/internal/jobs/workdir"
	"handoff/internal/storage/ledger"
)

// addGPUs opens the intakes of the GPUs: for built-in models, and for commands, whose runner is the CPU's.
func (w *Worker) addGPUs(ctx context.Context, cpu device) error {
	gpus := make([]*device, len(w.config.GPUs))
	for i, index := range w.config.GPUs {
		pin, err := pinOf(index)
		if err != nil {
			return err
		}
		gpus[i] = &device{name: fmt.Sprintf("cuda:%d", index), pin: pin, slots: w.config.GPUSlots, isGPU: true}
	}
	allocator := newAllocator(gpus)
	if _, missing := findCUDARunner(w.config); missing != nil && w.config.AllowCommands {
		w.config.Log.Info("the GPUs serve commands alone", "because", missing)
		for _, gpu := range gpus {
			w.info.Devices = append(w.info.Devices, gpu.name+" for commands")
		}
	} else {
		for i, index := range w.config.GPUs {
			command, hello, err := probeGPU(ctx, w.config, index)
			if err != nil {
				return err
			}
			gpus[i].command, gpus[i].kinds, w.info.Devices = command, hello.Kinds, append(w.info.Devices, hello.DeviceName)
		}
		w.addIntake(intake{allocator: allocator}, queue.Pool{Device: job.CUDA, Kinds: gpus[0].kinds, Slots: len(gpus) * w.config.GPUSlots})
	}
	if w.config.AllowCommands {
		pools := make([]queue.Pool, len(gpus))
		for i := range pools {
			pools[i] = queue.Pool{Device: job.CommandOn(i + 1), Kinds: cpu.kinds, Slots: len(gpus) / (i + 1)}
		}
		w.addIntake(intake{allocator: allocator, host: &cpu}, pools...)
	}
	return nil
}

// idle lists the devices that no job is on. The caller holds the lock.
func (a *allocator) idle() []*device {
	return slices.DeleteFunc(slices.Clone(a.devices), func(d *device) bool { return d.held || len(d.taken) > 0 })
}

// takeWhole returns a slot that holds some whole GPUs and runs on host, or nil if too few are idle.
func (a *allocator) takeWhole(gpus int, host device) (s *slot) {
	a.update(func() {
		idle := a.idle()
		if gpus < 1 || len(idle) < gpus {
			return
		}
		var names []string
		for _, d := range idle[:gpus] {
			d.held, names = true, append(names, strings.TrimPrefix(d.name, "cuda:"))
		}
		host.name = "cuda:" + strings.Join(names, ",")
		s = &slot{allocator: a, device: &host, whole: idle[:gpus]}
	})
	return s
}

// lendWorkplace gives a command its folder and its GPUs. Calling release ends all that is left of the
// command, however its runner has ended. Other jobs get nothing.
func (a *attempt) lendWorkplace(to *runner.Assignment) (release func(), err error) {
	if _, isCommand := a.task.Job.Device.CommandGPUs(); !isCommand || !a.config.AllowCommands {
		return func() {}, nil
	}
	// Beside the cache, the folder can hold links to its files. The system's temporary folder is often in memory.
	a.folder, release, err = workdir.Create(filepath.Join(cmp.Or(a.config.CacheDir, ledger.LocalDir()), "commands"))
	if err != nil {
		return nil, fmt.Errorf("making the command's folder: %w", err)
	}
	var pins []string
	for _, gpu := range a.slot.whole {
		pins = append(pins, gpu.pin)
	}
	to.Workplace = &job.Workplace{Dir: string(a.folder), GPUs: strings.Join(pins, ","), Grace: a.config.DrainTimeout}
	return release, nil
}
