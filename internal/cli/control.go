package cli

import (
	"cmp"
	"context"
	"fmt"

	"github.com/spf13/cobra"

	"handoff/internal/cli/command"
	"handoff/internal/cluster"
	"handoff/pipeline"
)

// sweepCommand returns a command that acts on one sweep and prints its status. If verdict is set,
// the command ends with the error that it returns.
func sweepCommand(
	name, short string,
	act func(context.Context, *connection, *pipeline.Client, string) (pipeline.Status, error),
	verdict func(pipeline.Status) error,
) *cobra.Command {
	cmd := &cobra.Command{Use: name + " SWEEP", Short: short, Args: cobra.ExactArgs(1)}
	conn, asJSON := addConnectionFlags(cmd), command.JSONFlag(cmd)
	cmd.RunE = conn.withClient(func(cmd *cobra.Command, c *pipeline.Client, args []string) error {
		status, err := act(cmd.Context(), conn, c, args[0])
		switch {
		case err != nil:
		case *asJSON:
			err = command.PrintJSON(cmd, status)
		default:
			printSweep(cmd.OutOrStdout(), status)
		}
		if err != nil || verdict == nil {
			return err
		}
		return verdict(status)
	})
	return cmd
}

func waitCommand() *cobra.Command {
	wait := func(ctx context.Context, conn *connection, c *pipeline.Client, sweep string) (pipeline.Status, error) {
		view := newProgress(&conn.stderr)
		defer view.close()
		return c.Wait(ctx, sweep, view.show)
	}
	return sweepCommand("wait", "Follow a sweep until it ends; exit with 3 if jobs failed", wait, sweepError)
}

func cancelCommand() *cobra.Command {
	cancel := func(ctx context.Context, _ *connection, c *pipeline.Client, sweep string) (pipeline.Status, error) {
		return c.Cancel(ctx, sweep)
	}
	return sweepCommand("cancel", "Stop a sweep, but for the jobs that another one needs", cancel, nil)
}

func retryCommand() *cobra.Command {
	retry := func(ctx context.Context, conn *connection, c *pipeline.Client, sweep string) (pipeline.Status, error) {
		status, err := c.Retry(ctx, sweep)
		if err == nil && !status.State.Final() && conn.options().Redis == "" {
			fmt.Fprintln(&conn.stderr, "The jobs run once a coordinator and a worker use this store; repeating 'handoff run' also runs them.")
		}
		return status, err
	}
	return sweepCommand("retry", "Let a sweep's failed jobs run again, or resume a cancelled sweep", retry, nil)
}

func removeCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "rm SWEEP...",
		Short: "Forget sweeps, stopping their jobs; gc then frees the space",
		Args:  cobra.MinimumNArgs(1),
	}
	conn, asJSON := addConnectionFlags(cmd), command.JSONFlag(cmd)
	cmd.RunE = conn.withCluster(func(cmd *cobra.Command, c *cluster.Cluster, sweeps []string) error {
		removed, err := c.Remove(cmd.Context(), sweeps...)
		if *asJSON && removed != nil {
			err = cmp.Or(err, command.PrintJSON(cmd, map[string]any{"removed": removed}))
		} else {
			for _, id := range removed {
				fmt.Fprintln(cmd.OutOrStdout(), "removed", id)
			}
		}
		if err != nil {
			return err
		}
		for _, name := range sweeps {
			if older, err := c.Ledger().FindSweep(cmd.Context(), name); err == nil {
				fmt.Fprintf(&conn.stderr, "%s now means the older sweep %s, whose results gc keeps; 'handoff status' lists all.\n", name, older.ID)
			}
		}
		return nil
	})
	return cmd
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
