package cli

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"

	"github.com/spf13/cobra"

	"handoff/internal/cluster"
	"handoff/internal/cluster/coordinator"
	"handoff/internal/fault"
	program "handoff/internal/jobs/command"
	"handoff/internal/jobs/job"
	"handoff/internal/storage/ledger"
)

func unpackCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "unpack SWEEP JOB --out DIR",
		Short: "Write the folder of a command's job, to run its script by hand",
		Long: "Write the folder that a worker would give a command, and print how to run the command on it.\n" +
			"JOB is a label, part of one, or the start of a key; 'handoff status SWEEP --jobs' lists them.",
		Args: cobra.ExactArgs(2),
	}
	conn := addStoreFlag(cmd)
	out := cmd.Flags().String("out", "job", "a new or empty folder")
	cmd.RunE = conn.withCluster(func(cmd *cobra.Command, c *cluster.Cluster, args []string) error {
		node, err := findCommand(cmd.Context(), c.Ledger(), args[0], args[1])
		if err != nil {
			return err
		}
		var spec program.Spec
		if err := node.Job.Decode(&spec); err != nil {
			return err
		}
		dir, err := filepath.Abs(*out)
		if err != nil {
			return err
		}
		if entries, err := os.ReadDir(dir); len(entries) > 0 || err != nil && !errors.Is(err, fs.ErrNotExist) {
			return fault.Inputf("%s is not an empty folder; choose another with --out", *out)
		}
		in, err := c.Ledger().Inputs(cmd.Context(), node.Job.Inputs)
		if err != nil {
			return fmt.Errorf("the inputs of %s are not all in the store yet: %w", node.Label, err)
		}
		if err := spec.Unpack(cmd.Context(), in, dir); err != nil {
			return err
		}
		fmt.Fprintf(cmd.ErrOrStderr(), "unpacked %s; run this beside your script, or in %s:\n", node.Label, filepath.Join(*out, program.FilesFolder))
		_, err = fmt.Fprintf(cmd.OutOrStdout(), "%s=%s PYTHONPATH=%s %s\n",
			program.FolderVariable, shellWords(dir), shellWords(filepath.Join(dir, program.PythonFolder)), shellWords(spec.Args...))
		return err
	})
	return cmd
}

// findCommand returns the one command job of a sweep that a pattern names.
func findCommand(ctx context.Context, l *ledger.Ledger, name, pattern string) (job.Node, error) {
	sweep, err := l.FindSweep(ctx, name)
	if err != nil {
		return job.Node{}, err
	}
	graph, err := l.Graph(ctx, sweep.ID)
	if err != nil {
		return job.Node{}, err
	}
	var commands []coordinator.Job
	for _, n := range graph.Nodes {
		if _, isCommand := n.Job.Device.CommandGPUs(); isCommand {
			commands = append(commands, coordinator.Job{Key: n.Key, Label: n.Label})
		}
	}
	switch found := matchJobs(commands, pattern); len(found) {
	case 0:
		return job.Node{}, fault.Inputf("no command of sweep %s matches %q; 'handoff status %[1]s --jobs' lists its jobs", sweep.ID, pattern)
	case 1:
		return graph.Nodes[slices.IndexFunc(graph.Nodes, func(n job.Node) bool { return n.Key == found[0].Key })], nil
	default:
		return job.Node{}, fault.Inputf("%d commands match %q, such as %q and %q; name one", len(found), pattern, found[0].Label, found[1].Label)
	}
}
