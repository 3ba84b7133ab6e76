package main

import (
	"errors"
	"fmt"

	"github.com/spf13/cobra"

	"handoff/pipeline"
	"handoff/storage"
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
	if err := f.pull.checkOut(); err != nil {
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
	id, err := f.submit(cmd, client, config, f.local.hasGPU)
	if err != nil {
		return err
	}
	stop, err := f.listen.offerDashboard(cmd, f.conn, id)
	if err != nil {
		return err
	}
	defer stop()
	status, err := executeSweep(cmd, f.conn, client, f.local, id)
	if err != nil {
		return err
	}
	if err := f.pull.pullAndPrint(cmd, client, status); err != nil {
		return err
	}
	return sweepError(status)
}
