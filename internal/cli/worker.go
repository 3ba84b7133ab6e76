package cli

import (
	"log/slog"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"handoff/internal/fault"
	"handoff/internal/storage/ledger"
	"handoff/workers"
)

// workerFlags is the flags of a command that runs jobs.
type workerFlags struct {
	config   workers.Config
	cacheGiB float64
	flags    *pflag.FlagSet
}

// addMachineFlags adds only the flags that name a worker's hardware.
func addMachineFlags(cmd *cobra.Command) *workerFlags {
	f := &workerFlags{flags: cmd.Flags()}
	c, flags := &f.config, cmd.Flags()
	flags.IntSliceVar(&c.GPUs, "gpus", nil, "GPUs to use, such as 0,1")
	flags.StringVar(&c.CacheDir, "cache-dir", "", "folder for local copies of an S3 store's files (default: in the user's cache folder)")
	flags.Float64Var(&f.cacheGiB, "cache-size", ledger.DefaultCacheBytes>>30, "the most that folder holds, in GiB")
	return f
}

func addWorkerFlags(cmd *cobra.Command) *workerFlags {
	f := addMachineFlags(cmd)
	c, flags := &f.config, cmd.Flags()
	flags.IntVar(&c.Slots, "slots", 0, "jobs that run at once on the CPU; with run, 0 leaves them all to other workers (default: by the number of cores)")
	flags.IntVar(&c.Threads, "threads", 0, "cores that the running jobs share (default: all)")
	flags.IntVar(&c.GPUSlots, "gpu-slots", 0, "the most jobs that share one GPU, memory allowing (default 4)")
	flags.DurationVar(&c.CheckpointInterval, "checkpoint-interval", 0, "time between a job's checkpoints (default 1m)")
	flags.DurationVar(&c.HangTimeout, "hang-timeout", 0, "end a job that shows no progress for this long (default 15m)")
	flags.DurationVar(&c.DrainTimeout, "drain-timeout", 0, "time that a stopped job has to save a checkpoint (default 25s)")
	return f
}

func (f *workerFlags) noSlots() bool { return f.flags.Changed("slots") && f.config.Slots == 0 }

// check refuses the values that a workers.Config would silently read as something else.
func (f *workerFlags) check() error {
	c := f.config
	if c.Slots < 0 {
		return fault.Inputf("--slots cannot be negative")
	}
	for name, positive := range map[string]bool{
		"gpu-slots":           c.GPUSlots > 0,
		"checkpoint-interval": c.CheckpointInterval > 0,
		"hang-timeout":        c.HangTimeout > 0,
		"drain-timeout":       c.DrainTimeout > 0,
		"cache-size":          f.cacheGiB > 0,
	} {
		if f.flags.Changed(name) && !positive {
			return fault.Inputf("--%s must be more than 0", name)
		}
	}
	return nil
}

func (f *workerFlags) resolve(conn *connection, log *slog.Logger) workers.Config {
	config, options := f.config, conn.options()
	if f.noSlots() {
		config.Slots = -1
	}
	config.Store, config.Redis, config.ClaimLife, config.Log = options.Store, options.Redis, options.ClaimLife, log
	config.CacheBytes = int64(f.cacheGiB * (1 << 30))
	return config
}

func workerCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "worker",
		Short: "Take jobs and run them",
		Long: "Take jobs and run them, each in a child process. On SIGTERM or Ctrl-C the running jobs\n" +
			"save a checkpoint and are handed back, and the worker exits with 0.",
		Args: cobra.NoArgs,
	}
	conn, flags, listen := addConnectionFlags(cmd), addWorkerFlags(cmd), addMetricsFlag(cmd)
	conn.addClaimFlag(cmd)
	cmd.Flags().BoolVar(&flags.config.AllowCommands, "allow-commands", false, "run the programs that configs name as commands, with this user's rights")
	conn.stderr.service = true
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		if err := flags.check(); err != nil {
			return err
		}
		worker, err := workers.New(cmd.Context(), flags.resolve(conn, conn.stderr.logger(slog.LevelInfo)))
		if err != nil {
			return err
		}
		defer worker.Close()
		stop, err := listen.serveWorker(conn, worker)
		if err != nil {
			return err
		}
		defer stop()
		return worker.Run(cmd.Context())
	}
	return cmd
}
