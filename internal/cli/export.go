package cli

import (
	"context"
	"fmt"
	"io"
	"math"
	"strings"

	"github.com/spf13/cobra"

	"handoff/internal/cli/command"
	"handoff/internal/cluster"
	"handoff/internal/fault"
	"handoff/internal/jobs/job"
	"handoff/internal/results/bundle"
	"handoff/internal/storage/ledger"
)

func exportCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "export SWEEP --out BUNDLE",
		Short: "Freeze a method of a sweep, with its threshold, into a file for predict",
		Long: "Freeze a cascade's rule, or a method of learning to defer, into one file: its stages, threshold and preprocessing.\n" +
			"Where a sweep has several points, seeds, methods or targets, a flag must choose; without it they are listed.",
		Example: "  handoff export compare --method confidence --target min_accuracy=0.95 --out cascade.zip",
		Args:    cobra.ExactArgs(1),
	}
	var choice bundle.Choice
	conn, asJSON, f := addStoreFlag(cmd), command.JSONFlag(cmd), cmd.Flags()
	out := f.String("out", "bundle.zip", "the bundle's `file`")
	f.StringVar(&choice.Point, "point", "", "the sweep's point, as its folder of results is named")
	f.StringVar(&choice.Seed, "seed", "", "the `seed`")
	f.StringVar(&choice.Method, "method", "", "a cascade's rule, or a method of learning to defer")
	f.StringVar(&choice.Target, "target", "", "one of the sweep's targets, as min_accuracy=0.95; or own, for a method's own threshold")
	threshold := f.Float64("threshold", 0, "defer the scores above this `number`, with no guarantee, in place of a target")
	cmd.MarkFlagsMutuallyExclusive("target", "threshold")
	cmd.RunE = conn.withCluster(func(cmd *cobra.Command, c *cluster.Cluster, args []string) error {
		if f.Changed("threshold") {
			choice.Threshold = threshold
		}
		if math.IsNaN(*threshold) || *out == "" {
			return fault.Inputf("--threshold needs a number, and --out a file")
		}
		sweep, err := findSweep(cmd.Context(), c.Ledger(), args[0])
		if err != nil {
			return err
		}
		b, warnings, err := bundle.Export(cmd.Context(), sweep, choice)
		if err != nil {
			return err
		}
		path, err := b.Save(*out)
		if err != nil {
			return err
		}
		printWarnings(cmd, warnings)
		if *asJSON {
			return command.PrintJSON(cmd, struct {
				Bundle string `json:"bundle"`
				bundle.Origin
				Tasks    []string        `json:"tasks"`
				Policies []bundle.Policy `json:"policies"`
				Warnings []string        `json:"warnings,omitempty"`
			}{path, b.Origin, b.Tasks, b.Policies, warnings})
		}
		describeBundle(cmd.OutOrStdout(), path, b)
		return nil
	})
	return cmd
}

func findSweep(ctx context.Context, l *ledger.Ledger, name string) (bundle.Sweep, error) {
	sweep, err := l.FindSweep(ctx, name)
	if err != nil {
		return bundle.Sweep{}, err
	}
	graph, err := l.Graph(ctx, sweep.ID)
	open := func(ctx context.Context, keys map[string]string) (job.Inputs, error) { return l.Inputs(ctx, keys) }
	return bundle.Sweep{ID: sweep.ID, Graph: graph, Open: open}, err
}

func printWarnings(cmd *cobra.Command, warnings []string) {
	for _, warning := range warnings {
		fmt.Fprintln(cmd.ErrOrStderr(), "warning:", warning)
	}
}

func describeBundle(out io.Writer, path string, b *bundle.Bundle) {
	var stages []string
	for _, s := range b.Policies[0].Stages {
		stages = append(stages, s.Name)
	}
	fmt.Fprintf(out, "%s: %s, by %s, from seed %d of sweep %s\n", path, strings.Join(stages, " -> "), b.Origin.Method, b.Origin.Seed, b.Origin.Sweep)
	for _, p := range b.Policies {
		basis := b.Origin.Target
		switch {
		case p.Certified == nil:
			basis += ", no guarantee"
		case *p.Certified:
			basis += ", certified"
		default:
			basis += ", NOT certified"
		}
		cut := fmt.Sprintf("above %.6g", p.Threshold)
		if p.Threshold == -math.SmallestNonzeroFloat64 {
			cut = "of 0 or more"
		}
		fmt.Fprintf(out, "  %s scores %s (%s)", strings.TrimSpace(b.Tasks[p.Task]+" defers"), cut, basis)
		if p.TestAccuracy.Defined() {
			fmt.Fprintf(out, "; on the test rows, deferral rate %.4f and accuracy %.4f", p.TestDeferralRate, p.TestAccuracy)
		}
		fmt.Fprintln(out)
	}
}
