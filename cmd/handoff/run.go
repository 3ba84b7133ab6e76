package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/spf13/cobra"

	"handoff/internal/cluster"
	"handoff/internal/storage"
	"handoff/pipeline"
	"handoff/workers"
)

// runFlags is the flags of a command that takes a sweep from its config to its results.
type runFlags struct {
	*sweepFlags
	local  *workerFlags
	pull   *pullFlags
	listen *listenFlag
}

func addRunFlags(cmd *cobra.Command) runFlags {
	f := runFlags{addSweepFlags(cmd), addWorkerFlags(cmd), addPullFlags(cmd), addDashboardFlag(cmd)}
	f.conn.addClaimFlag(cmd)
	return f
}

func runCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "run CONFIG --out DIR",
		Short: "Plan a sweep, run it and fetch its results",
		Long: "Plan a sweep, run it and fetch its results. CONFIG is a file, or a name that 'handoff init' lists.\n" +
			"Jobs that are in the store already do not run again, so after Ctrl-C the same command carries on.",
		Args: cobra.ExactArgs(1),
	}
	flags := addRunFlags(cmd)
	cmd.RunE = flags.withConfig(flags.run)
	return cmd
}

func (f runFlags) run(cmd *cobra.Command, client *pipeline.Client, config *pipeline.Config) error {
	if err := cmp.Or(f.local.check(), f.pull.checkOut()); err != nil {
		return err
	}
	// Pulling withdraws a result that it finds damaged, so another round computes it again.
	const rounds = 3
	for round := 1; ; round++ {
		err := f.runOnce(cmd, client, config)
		if !errors.Is(err, storage.ErrDamaged) || round == rounds {
			return err
		}
		fmt.Fprintf(cmd.ErrOrStderr(), "%v; computing it again\n", err)
	}
}

func (f runFlags) runOnce(cmd *cobra.Command, client *pipeline.Client, config *pipeline.Config) error {
	ctx := cmd.Context()
	id, err := f.submit(cmd, client, config, f.local.hasGPU)
	if err != nil {
		return err
	}
	c, err := cluster.Open(ctx, f.conn.options())
	if err != nil {
		return err
	}
	defer c.Close()
	var worker *workers.Worker
	stop, err := f.listen.serve(f.conn, dashboardOf(c), "dashboard", "/sweeps/"+id)
	if err == nil {
		defer stop()
		worker, err = f.local.workerFor(ctx, f.conn, c, id)
	}
	if err != nil {
		// A coordinator would otherwise run the sweep of a command that was refused.
		if _, stays := c.Remove(ctx, id); stays == nil {
			fmt.Fprintf(&f.conn.stderr, "removed sweep %s, which could not start\n", id)
		}
		return err
	}
	status, err := f.advance(ctx, client, worker, id)
	if err != nil {
		return err
	}
	if err := f.pull.pullAndPrint(cmd, client, status); err != nil {
		return err
	}
	return sweepError(status)
}

// advance takes a sweep to its end and shows its progress. It runs and closes the worker, if there
// is one. Failed jobs are in the status, and no error: see sweepError.
func (f runFlags) advance(ctx context.Context, client *pipeline.Client, worker *workers.Worker, id string) (pipeline.Status, error) {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	workerErr := make(chan error, 1)
	go func() {
		defer close(workerErr)
		if worker != nil {
			defer worker.Close()
			defer cancel()
			workerErr <- worker.Run(ctx)
		}
	}()
	view := newProgress(&f.conn.stderr)
	status, err := client.Advance(ctx, id, view.show)
	view.close()
	cancel()
	slow := time.AfterFunc(time.Second, func() { fmt.Fprintln(&f.conn.stderr, "saving checkpoints; Ctrl-C again quits at once") })
	defer slow.Stop()
	return status, cmp.Or(<-workerErr, err) // a worker that quits also ends Advance
}
