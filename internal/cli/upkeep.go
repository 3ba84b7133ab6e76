package cli

import (
	"cmp"
	"fmt"
	"io"
	"time"

	"github.com/dustin/go-humanize"
	"github.com/spf13/cobra"

	"handoff/internal/cli/command"
	"handoff/internal/cluster"
	"handoff/internal/storage/ledger"
)

// collectorWait lets writes that were under way when gc began arrive.
const collectorWait = 2 * time.Second

func gcCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "gc",
		Short: "Delete what no sweep needs; a dry run unless --delete is given",
		Long: "Count the results, files and logs that no sweep needs, and with --delete remove them.\n" +
			"It is safe while sweeps run. 'handoff rm' forgets a sweep.",
		Args: cobra.NoArgs,
	}
	conn, asJSON := addConnectionFlags(cmd), command.JSONFlag(cmd)
	remove := cmd.Flags().Bool("delete", false, "really delete")
	cmd.Flags().Bool("dry-run", false, "only count (the default)")
	cmd.MarkFlagsMutuallyExclusive("delete", "dry-run")
	cmd.RunE = conn.withCluster(func(cmd *cobra.Command, c *cluster.Cluster, _ []string) error {
		var report gcReport
		err := c.Ledger().MustExist()
		if report.Deleted = *remove; err == nil && *remove {
			report.Garbage, err = c.Ledger().Collect(cmd.Context(), collectorWait)
			c.Warn(cmd.Context()) // a bucket with versions has freed nothing
		} else if err == nil {
			report.Garbage, err = c.Ledger().FindGarbage(cmd.Context())
		}
		switch {
		case err != nil:
			return err
		case *asJSON:
			return command.PrintJSON(cmd, report)
		}
		report.print(cmd.OutOrStdout())
		return nil
	})
	return cmd
}

type gcReport struct {
	ledger.Garbage
	Deleted bool `json:"deleted"`
}

func (r gcReport) print(out io.Writer) {
	what := fmt.Sprintf("%s, %s and %s (%s)",
		count(r.Results, "result"), count(r.Blobs, "file"), count(r.Other, "other object"), humanize.IBytes(uint64(r.Bytes)))
	switch {
	case r.Results+r.Blobs+r.Other == 0:
		fmt.Fprintln(out, "Nothing to delete.")
	case r.Deleted:
		fmt.Fprintf(out, "Deleted %s.\n", what)
	default:
		fmt.Fprintf(out, "No sweep needs %s.\nThis was a dry run; 'handoff gc --delete' deletes them.\n", what)
	}
	if r.Spared > 0 {
		fmt.Fprintf(out, "%d more files stay for now: a running job or an unfinished upload may need them.\n", r.Spared)
	}
}

func verifyCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "verify",
		Short: "Check every result and checkpoint of the store against its digest",
		Args:  cobra.NoArgs,
	}
	conn, asJSON := addConnectionFlags(cmd), command.JSONFlag(cmd)
	repair := cmd.Flags().Bool("repair", false, "withdraw what is damaged or stale, so that it is computed again")
	cmd.RunE = conn.withCluster(func(cmd *cobra.Command, c *cluster.Cluster, _ []string) error {
		audit, err := c.Verify(cmd.Context(), *repair)
		switch {
		case err != nil:
		case *asJSON:
			err = command.PrintJSON(cmd, audit)
		default:
			printAudit(cmd.OutOrStdout(), audit)
		}
		for _, problem := range audit.Problems {
			switch {
			case err != nil || problem.Repaired:
			case *repair:
				err = fmt.Errorf("the store has damage that cannot be repaired: %s", problem.Error)
			default:
				err = fmt.Errorf("problems found: %d; 'handoff verify --repair' has the damaged results computed again", len(audit.Problems))
			}
		}
		return err
	})
	return cmd
}

func printAudit(out io.Writer, audit ledger.Audit) {
	for _, p := range audit.Problems {
		verdict := "DAMAGED"
		if p.Repaired {
			verdict = "repaired"
		}
		fmt.Fprintf(out, "%s %s: %s\n", verdict, printable(cmp.Or(p.Label, fmt.Sprintf("%.12s", p.Key), "a sweep")), printable(p.Error))
	}
	for _, id := range audit.Reopened {
		fmt.Fprintf(out, "Sweep %s is open again: a coordinator, or repeating its 'handoff run', completes it.\n", id)
	}
	fmt.Fprintf(out, "Checked %s, %s, %s and %s (%s): %s.\n",
		count(audit.Sweeps, "sweep"), count(audit.Results, "result"), count(audit.Blobs, "file"), count(audit.Checkpoints, "checkpoint"),
		humanize.IBytes(uint64(audit.Bytes)), count(len(audit.Problems), "problem"))
}
