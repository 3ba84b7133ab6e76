package cli

import (
	"context"
	"fmt"
	"io"
	"math"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"handoff/internal/cli/command"
	"handoff/internal/cluster"
	"handoff/internal/fault"
	"handoff/internal/jobs/job"
	"handoff/internal/pipeline/yamltree"
	"handoff/internal/results/bundle"
	"handoff/internal/results/onnx"
	"handoff/internal/storage/ledger"
)

func exportCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "export SWEEP --out BUNDLE",
		Short: "Freeze a policy of a sweep into a file for predict, or into ONNX models",
		Long: "Freeze a cascade's rule, or a method of learning to defer, into one file: its stages, policy and preprocessing.\n" +
			"Where a sweep has several points, seeds, methods or targets, a flag must choose; without it they are listed.",
		Example: "  handoff export compare --method confidence --target min_accuracy=0.95 --out cascade.zip\n" +
			"  handoff export compare --method confidence --confidence 0.8 --format onnx --out onnx",
		Args: cobra.ExactArgs(1),
	}
	var choice bundle.Choice
	conn, asJSON, f := addStoreFlag(cmd), command.JSONFlag(cmd), cmd.Flags()
	format := f.String("format", "bundle", "bundle, for predict; or onnx, for a file for each stage")
	out := f.String("out", "bundle.zip", "the bundle's `file`; with --format onnx a folder, by default onnx")
	f.StringVar(&choice.Point, "point", "", "the sweep's point, as its folder of results is named")
	f.StringVar(&choice.Seed, "seed", "", "the `seed`")
	f.StringVar(&choice.Method, "method", "", "a cascade's rule, or a method of learning to defer")
	f.StringVar(&choice.Target, "target", "", "one of the sweep's targets, as min_accuracy=0.95; or own, for a method's own threshold")
	threshold := f.Float64("threshold", 0, "defer the scores above this `number`, with no guarantee, in place of a target")
	confidence := f.Float64("confidence", 0, "defer the inputs that are less sure than this `number`, with no guarantee, in place of a target")
	policy := f.Int("policy", 0, "the policy with this `number` in frontier.csv, with no guarantee, in place of a target")
	cmd.MarkFlagsMutuallyExclusive("target", "threshold", "confidence", "policy")
	cmd.RunE = conn.withCluster(func(cmd *cobra.Command, c *cluster.Cluster, args []string) error {
		if f.Changed("threshold") {
			choice.Threshold = threshold
		}
		if f.Changed("confidence") {
			choice.Confidence = confidence
		}
		if f.Changed("policy") {
			choice.Policy = policy
		}
		if math.IsNaN(*threshold) || math.IsNaN(*confidence) || *out == "" {
			return fault.Inputf("--threshold and --confidence need a number, and --out a file")
		}
		if formats := []string{"bundle", "onnx"}; !slices.Contains(formats, *format) {
			return fault.Inputf("--format: %s", yamltree.Unknown("format", *format, formats))
		}
		sweep, err := findSweep(cmd.Context(), c.Ledger(), args[0])
		if err != nil {
			return err
		}
		b, warnings, err := bundle.Export(cmd.Context(), sweep, choice)
		if err != nil {
			return err
		}
		var files []onnx.File
		path := *out
		if *format == "bundle" {
			path, err = b.Save(path)
		} else if files, err = onnx.Export(b); err == nil {
			if !f.Changed("out") {
				path = *format
			}
			err = onnx.Save(cmd.Context(), path, files)
		}
		if err != nil {
			return err
		}
		printWarnings(cmd.ErrOrStderr(), warnings...)
		if *asJSON {
			return command.PrintJSON(cmd, struct {
				Bundle string `json:"bundle"`
				bundle.Origin
				Tasks    []string         `json:"tasks"`
				Policies []bundle.Summary `json:"policies"`
				Warnings []string         `json:"warnings,omitempty"`
				Files    []onnx.File      `json:"files,omitempty"`
			}{path, b.Origin, b.Tasks, b.Summaries(), warnings, files})
		}
		describeBundle(cmd.OutOrStdout(), path, b)
		for _, file := range files {
			fmt.Fprintf(cmd.OutOrStdout(), "  %s takes %s\n", file.Name, file.Takes)
		}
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

func describeBundle(out io.Writer, path string, b *bundle.Bundle) {
	fmt.Fprintf(out, "%s: %s, by %s, from seed %d of sweep %s\n", path, b.Chain(), b.Origin.Method, b.Origin.Seed, b.Origin.Sweep)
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
		fmt.Fprintf(out, "  %s (%s); on the test rows, deferral rate %.4f and accuracy %.4f",
			strings.TrimPrefix(b.Tasks[p.Task]+": "+p.Describe(b.Stages, p.Units), ": "), basis, p.Test.DeferralRate, p.Test.Accuracy)
		if p.Test.Cost.Defined() {
			fmt.Fprintf(out, ", at a mean cost of %.4g", p.Test.Cost)
		}
		fmt.Fprintln(out)
	}
}
