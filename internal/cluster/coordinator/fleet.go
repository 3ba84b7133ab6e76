package coordinator

import (
	"fmt"
	"slices"

	"handoff/internal/cluster/queue"
	"handoff/internal/jobs/job"
)

// class is all that decides which workers can run a job.
type class struct {
	device  job.Device
	kind    string
	version int
}

func classOf(j job.Job) class { return class{j.Device, j.Kind, j.Version} }

// fleet is the workers that were connected at one moment, as one sweep can use them.
type fleet struct {
	workers  []queue.Worker // those that are well, and not kept for another sweep
	warnings []string       // one for each of the unwell
	pools    map[class][]string
	slots    map[job.Device]int
	running  map[queue.AttemptID]queue.RunningJob // on any worker
}

func newFleet(workers []queue.Worker, sweep string) *fleet {
	f := &fleet{pools: map[class][]string{}, slots: map[job.Device]int{}, running: map[queue.AttemptID]queue.RunningJob{}}
	for _, worker := range workers {
		for _, running := range worker.Running {
			f.running[running.AttemptID] = running
		}
		switch {
		case len(worker.Pools) > 0 && !worker.Pools[0].Serves(sweep):
		case worker.Problem != "":
			f.warnings = append(f.warnings, worker.Warning())
		default:
			f.add(worker)
		}
	}
	return f
}

func (f *fleet) add(worker queue.Worker) {
	f.workers = append(f.workers, worker)
	for _, pool := range worker.Pools {
		f.slots[pool.Device] += pool.Slots
		name := pool.Name()
		for kind, version := range pool.Kinds {
			if c := (class{pool.Device, kind, version}); !slices.Contains(f.pools[c], name) {
				f.pools[c] = append(f.pools[c], name)
			}
		}
	}
}

// lack says why no connected worker can run a class of job, and is empty if one can.
func (f *fleet) lack(c class) string {
	switch gpus, isCommand := c.device.CommandGPUs(); {
	case len(f.pools[c]) > 0:
		return ""
	case len(f.warnings) > 0:
		return "needs a worker that is well; " + f.warnings[0]
	case f.slots[c.device] > 0:
		return fmt.Sprintf("needs a worker that runs %s jobs of version %d; the connected ones are of another release", c.kind, c.version)
	case gpus > 0:
		return fmt.Sprintf("needs a worker with --allow-commands and at least %d in --gpus; none is connected", gpus)
	case isCommand:
		return "needs a worker with --allow-commands and a CPU slot; none is connected"
	case c.device == job.CUDA:
		return "needs a CUDA worker; none is connected"
	case len(f.workers) > 0:
		return "needs a worker with a CPU slot; none is connected"
	}
	return "needs a worker; none is connected"
}
