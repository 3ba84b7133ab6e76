package workers

import (
	"cmp"
	"log/slog"
	"runtime"
	"time"

	"handoff/internal/cluster/queue"
	"handoff/internal/fault"
)

// The defaults of a Config.
const (
	defaultGPUSlots           = 4
	defaultCheckpointInterval = time.Minute
	defaultHangTimeout        = 15 * time.Minute
	defaultDrainTimeout       = 25 * time.Second // Kubernetes and Slurm allow 30 s
)

// Config says where a worker finds jobs and how it runs them. Every zero value has a default.
// Unlike the command, it takes none from HANDOFF_STORE or HANDOFF_REDIS.
type Config struct {
	Store string // a directory or s3://bucket/prefix; default .handoff
	Redis string // a redis:// or rediss:// URL; default: the store's embedded queue
	Sweep string // the ID of the only sweep whose jobs it takes; default: every sweep's

	// Slots is how many jobs run on the CPU at once. The default is 1 beside GPUs, and otherwise one
	// for each core up to four, or for every four cores if that is more. Negative means none.
	// A worker with GPUs has one slot more, for jobs that train no base model.
	Slots    int
	Threads  int   // the cores that the running jobs share; default: all
	GPUs     []int // as CUDA numbers the devices that this process may see
	GPUSlots int   // the most jobs that share one GPU, memory allowing; default 4

	// AllowCommands lets the worker run the programs that a config names as commands, with the rights of
	// this process. Its GPUs then serve commands even if there is no handoff-cuda.
	AllowCommands bool

	// Runner is the program that runs jobs on the CPU, as a path or a name on PATH: the handoff
	// command, or any that calls jobs.ServeIfRunner. The default is this process's own.
	Runner string
	// CUDARunner is the program that runs jobs on a GPU. The default is $HANDOFF_CUDA_RUNNER, or
	// handoff-cuda beside this process's program or on PATH.
	CUDARunner string

	CheckpointInterval time.Duration // default 1 min
	HangTimeout        time.Duration // a job that shows no life for this long has hung; default 15 min
	DrainTimeout       time.Duration // how long a stopped job may take to save a checkpoint; default 25 s
	ClaimLife          time.Duration // how long the worker may be silent before its jobs move; default 6 s

	CacheDir   string // for local copies of a remote store's files; default: in the user's cache folder
	CacheBytes int64  // default 20 GiB

	Log *slog.Logger // default: none
}

func (c Config) withDefaults() (Config, error) {
	c.Threads = cmp.Or(c.Threads, runtime.GOMAXPROCS(0))
	switch {
	case c.Slots < 0:
		c.Slots = 0
	case c.Slots == 0 && len(c.GPUs) > 0:
		c.Slots = 1
	case c.Slots == 0:
		// Small jobs finish sooner side by side than in turn on all cores; memory sets the limit.
		c.Slots = max(min(c.Threads, 4), c.Threads/4)
	}
	c.GPUSlots = cmp.Or(c.GPUSlots, defaultGPUSlots)
	c.CheckpointInterval = cmp.Or(c.CheckpointInterval, defaultCheckpointInterval)
	c.HangTimeout = cmp.Or(c.HangTimeout, defaultHangTimeout)
	c.DrainTimeout = cmp.Or(c.DrainTimeout, defaultDrainTimeout)
	c.ClaimLife = cmp.Or(c.ClaimLife, queue.DefaultClaimLife)
	c.Log = cmp.Or(c.Log, slog.New(slog.DiscardHandler))
	return c, c.check()
}

func (c Config) check() error {
	switch {
	case c.Threads < 0 || c.GPUSlots < 0 || c.CacheBytes < 0:
		return fault.Inputf("a worker's threads, GPU slots and cache size cannot be negative")
	case c.CheckpointInterval < 0 || c.DrainTimeout < 0:
		return fault.Inputf("a worker's checkpoint interval and drain timeout cannot be negative")
	case c.ClaimLife < time.Second || c.HangTimeout < time.Second:
		return fault.Inputf("a worker's claim life and hang timeout must be at least 1s")
	case c.Slots == 0 && len(c.GPUs) == 0:
		return fault.Inputf("a worker needs at least one slot or a GPU")
	}
	seen := map[int]bool{}
	for _, gpu := range c.GPUs {
		if gpu < 0 || seen[gpu] {
			return fault.Inputf("GPUs are numbered from 0, and each is named once; got %v", c.GPUs)
		}
		seen[gpu] = true
	}
	return nil
}
