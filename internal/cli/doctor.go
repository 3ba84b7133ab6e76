package cli

import (
	"cmp"
	"fmt"
	"io"
	"os"
	"slices"
	"text/tabwriter"

	"github.com/spf13/cobra"

	"handoff/internal/cli/command"
	"handoff/internal/cluster"
	"handoff/internal/cluster/doctor"
	"handoff/internal/storage/ledger"
	"handoff/workers"
)

// leastTemporaryRoom is enough for the arrays of a small data set on their way to the store.
const leastTemporaryRoom = 1 << 30

func doctorCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "doctor",
		Short: "Check the store, Redis, the disks and the GPUs, and say what to do",
		Long: "Check that a worker with these settings could use the store, Redis, the disks and the GPUs.\n" +
			"It writes only under a scratch name, which it removes. It exits with 1 if a check fails.",
		Args: cobra.NoArgs,
	}
	conn, flags, asJSON := addConnectionFlags(cmd), addMachineFlags(cmd), command.JSONFlag(cmd)
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		if err := flags.check(); err != nil {
			return err
		}
		ctx, config := cmd.Context(), flags.resolve(conn, nil)
		findings := slices.Concat(
			doctor.Store(ctx, cmp.Or(config.Store, cluster.DefaultStore), ledger.Cache{Dir: config.CacheDir, Bytes: config.CacheBytes}),
			doctor.Redis(ctx, config.Redis),
			[]doctor.Finding{doctor.Disk("temporary files", os.TempDir(), leastTemporaryRoom, "name another folder in TMPDIR")},
			doctor.GPUs(config.GPUs, func(index int) error { return workers.CheckGPUs(ctx, workers.Config{GPUs: []int{index}}) }),
		)
		err := ctx.Err()
		switch {
		case err != nil:
		case *asJSON:
			err = command.PrintJSON(cmd, map[string]any{"findings": findings})
		default:
			err = printFindings(cmd.OutOrStdout(), findings)
		}
		if failed := slices.DeleteFunc(findings, func(f doctor.Finding) bool { return f.Verdict != doctor.Failed }); err == nil && len(failed) > 0 {
			err = fmt.Errorf("%s failed", count(len(failed), "check"))
		}
		return err
	}
	return cmd
}

func printFindings(out io.Writer, findings []doctor.Finding) error {
	table := tabwriter.NewWriter(out, 0, 0, 2, ' ', 0)
	for _, f := range findings {
		fmt.Fprintf(table, "%s\t%s\t%s\n", f.Verdict, f.Check, oneLine(f.Detail))
		if f.Advice != "" {
			fmt.Fprintf(table, "\t\tTo do: %s\n", oneLine(f.Advice))
		}
	}
	return table.Flush()
}
