package main

import (
	"cmp"
	"context"
	"fmt"
	"log/slog"
	"slices"
	"time"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"handoff/internal/cluster"
	"handoff/internal/command"
	"handoff/internal/fault"
	"handoff/internal/job"
	"handoff/internal/ledger"
	"handoff/pipeline"
	"handoff/workers"
)

// workerFlags is the flags of a command that runs jobs.
type workerFlags struct {
	config   workers.Config
	cacheGiB float64
	flags    *pflag.FlagSet
}

func addWorkerFlags(cmd *cobra.Command) *workerFlags {
	f := &workerFlags{flags: cmd.Flags()}
	c, flags := &f.config, cmd.Flags()
	flags.IntVar(&c.Slots, "slots", 0, "jobs that run at once on the CPU; with run, 0 leaves them all to other workers (default: by the number of cores)")
	flags.IntVar(&c.Threads, "threads", 0, "cores that the running jobs share (default: all)")
	flags.IntSliceVar(&c.GPUs, "gpus", nil, "GPUs to use, such as 0,1")
	flags.IntVar(&c.GPUSlots, "gpu-slots", 0, "the most jobs that share one GPU, memory allowing (default 4)")
	flags.DurationVar(&c.CheckpointInterval, "checkpoint-interval", 0, "time between a job's checkpoints (default 1m)")
	flags.DurationVar(&c.HangTimeout, "hang-timeout", 0, "end a job that shows no progress for this long (default 15m)")
	flags.DurationVar(&c.DrainTimeout, "drain-timeout", 0, "time that a stopped job has to save a checkpoint (default 25s)")
	flags.StringVar(&c.CacheDir, "cache-dir", "", "folder for local copies of an S3 store's files (default: in the user's cache folder)")
	flags.Float64Var(&f.cacheGiB, "cache-size", ledger.DefaultCacheBytes>>30, "the most that folder holds, in GiB")
	return f
}

func (f *workerFlags) noSlots() bool { return f.flags.Changed("slots") && f.config.Slots == 0 }

func (f *workerFlags) resolve(conn *connection, log *slog.Logger) (workers.Config, error) {
	config, options := f.config, conn.options()
	if config.Slots < 0 {
		return config, fault.Inputf("--slots cannot be negative")
	}
	if f.noSlots() {
		config.Slots = -1
	}
	config.Store, config.Redis, config.ClaimLife, config.Log = options.Store, options.Redis, options.ClaimLife, log
	config.CacheBytes = int64(f.cacheGiB * (1 << 30))
	return config, nil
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
	conn.stderr.service = true
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		config, err := flags.resolve(conn, conn.stderr.logger(slog.LevelInfo))
		if err != nil {
			return err
		}
		worker, err := workers.New(cmd.Context(), config)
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

func coordinatorCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "coordinator",
		Short: "Advance every sweep of a store, and serve the dashboard",
		Long:  "Advance every sweep of a store. A coordinator keeps no state: kill it, or run two, and nothing changes.",
		Args:  cobra.NoArgs,
	}
	conn, listen := addConnectionFlags(cmd), addDashboardFlag(cmd)
	conn.addClaimFlag(cmd)
	conn.stderr.service = true
	cmd.RunE = conn.withCluster(func(cmd *cobra.Command, c *cluster.Cluster, _ []string) error {
		stop, err := listen.serveDashboard(cmd, conn, c)
		if err != nil {
			return err
		}
		defer stop()
		conn.stderr.logger(slog.LevelInfo).Info("coordinating", "store", c.Ledger().Location())
		if err := c.Coordinate(cmd.Context(), nil); cmd.Context().Err() == nil {
			return err
		}
		return nil
	})
	return cmd
}

// executeSweep advances a submitted sweep, with a local worker unless --slots is 0, and shows its
// progress. Failed jobs are in the status, and no error: see sweepError.
func executeSweep(cmd *cobra.Command, conn *connection, client *pipeline.Client, local *workerFlags, id string) (pipeline.Status, error) {
	ctx, cancel := context.WithCancel(cmd.Context())
	defer cancel()
	status, err := client.Status(ctx, id)
	if err != nil {
		return status, err
	}
	worker, err := local.workerFor(ctx, conn, client, status)
	if err != nil {
		return status, err
	}
	workerErr := make(chan error, 1)
	go func() {
		defer close(workerErr)
		if worker != nil {
			defer worker.Close()
			defer cancel()
			workerErr <- worker.Run(ctx)
		}
	}()
	view := newProgress(&conn.stderr)
	status, err = client.Advance(ctx, id, view.show)
	view.close()
	cancel()
	slow := time.AfterFunc(time.Second, func() { fmt.Fprintln(&conn.stderr, "saving checkpoints; Ctrl-C again quits at once") })
	defer slow.Stop()
	return status, cmp.Or(<-workerErr, err) // a worker that quits also ends Advance
}

// workerFor returns the local worker for a sweep, or nil if there is to be none.
func (f *workerFlags) workerFor(ctx context.Context, conn *connection, client *pipeline.Client, sweep pipeline.Status) (*workers.Worker, error) {
	config, err := f.resolve(conn, conn.stderr.logger(slog.LevelWarn))
	if err != nil || f.noSlots() && len(config.GPUs) == 0 {
		return nil, err
	}
	if len(config.GPUs) == 0 && slices.Contains(sweep.Devices, job.CUDA) && sweep.Jobs.Done < sweep.Jobs.Total {
		problem := workers.CheckGPUs(ctx, f.gpuConfig())
		elsewhere, err := client.HasCUDAWorker(ctx)
		switch {
		case err != nil:
			return nil, err
		case problem == nil:
			config.GPUs = f.gpuConfig().GPUs
		case !elsewhere:
			return nil, fmt.Errorf("the sweep trains on CUDA, and no CUDA worker is connected (--slots 0 waits for one): %w", problem)
		}
	}
	return workers.New(ctx, config)
}

// followSweep shows the progress of a sweep that a coordinator advances, until it ends.
func followSweep(cmd *cobra.Command, client *pipeline.Client, id string) (pipeline.Status, error) {
	view := newProgress(&console{cmd: cmd})
	defer view.close()
	return client.Wait(cmd.Context(), id, view.show)
}

// sweepError returns the error with which a command ends after a sweep has, if any.
func sweepError(status pipeline.Status) error {
	switch status.State {
	case pipeline.Failed:
		return fmt.Errorf("%w: %d failed and %d could not start; see 'handoff logs %s'",
			command.ErrJobsFailed, status.Jobs.Failed, status.Jobs.Blocked, status.ID)
	case pipeline.Cancelled:
		return fmt.Errorf("sweep %s was cancelled; 'handoff retry %[1]s' resumes it", status.ID)
	}
	return nil
}
