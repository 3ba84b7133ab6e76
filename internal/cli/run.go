package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"runtime/debug"
	"time"

	"github.com/spf13/cobra"

	"handoff/internal/cluster"
	"handoff/internal/storage/ledger"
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
	if err := cmp.Or(f.local.check(), f.pull.checkOut(cmd.Context())); err != nil {
		return err
	}
	// Pulling withdraws a result that it finds damaged, so another round computes it again.
	const rounds = 3
	for round := 1; ; round++ {
		var results *pipeline.Results
		status, err := f.execute(cmd, client, config)
		if err == nil {
			results, err = client.Pull(cmd.Context(), status.ID, f.pull.options)
		}
		if errors.Is(err, ledger.ErrNoSweep) { // the user named none, so this is no bad usage
			return errors.New("the sweep has been removed")
		}
		if err != nil {
			return err
		}
		switch missing := results.Missing(); {
		case status.State != pipeline.Done || len(missing) == 0:
			return cmp.Or(f.pull.print(cmd, status, results), sweepError(status))
		case round == rounds:
			return fmt.Errorf("the store keeps damaging %s; check its disk, and run 'handoff verify'", missing[0])
		default:
			fmt.Fprintf(&f.conn.stderr, "found damage in %s; computing it again\n", missing[0])
		}
	}
}

// execute submits a config as a new sweep, and takes that to its end.
func (f runFlags) execute(cmd *cobra.Command, client *pipeline.Client, config *pipeline.Config) (pipeline.Status, error) {
	ctx := cmd.Context()
	id, err := f.submit(cmd, client, config, f.local.hasGPUFor(config))
	if err != nil {
		return pipeline.Status{}, err
	}
	debug.FreeOSMemory() // what planning read is in the store now, and the jobs need the room
	c, err := cluster.Open(ctx, f.conn.options())
	if err != nil {
		return pipeline.Status{}, err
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
		return pipeline.Status{}, err
	}
	return f.advance(ctx, client, worker, id)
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
