package cli

import (
	"context"
	"fmt"

	"github.com/spf13/cobra"

	"handoff/internal/cli/command"
	"handoff/internal/results/pull"
	"handoff/pipeline"
)

func pullCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "pull SWEEP --out DIR",
		Short: "Fetch a sweep's results, also while it is unfinished",
		Long: "Fetch a sweep's CSVs, figures, tables and report, and print its verdict. Pulling needs only the store.\n" +
			"Of a sweep that is unfinished or has failed jobs, it fetches what there is and says what is missing.",
		Args: cobra.ExactArgs(1),
	}
	conn, flags := addStoreFlag(cmd), addPullFlags(cmd)
	cmd.RunE = conn.withClient(func(cmd *cobra.Command, client *pipeline.Client, args []string) error {
		status, err := client.Status(cmd.Context(), args[0])
		if err != nil {
			return err
		}
		results, err := client.Pull(cmd.Context(), status.ID, flags.options)
		if err != nil {
			return err
		}
		return flags.print(cmd, status, results)
	})
	return cmd
}

// pullFlags is the flags of a command that ends by pulling a sweep.
type pullFlags struct {
	options pipeline.PullOptions
	json    *bool
}

func addPullFlags(cmd *cobra.Command) *pullFlags {
	f := &pullFlags{json: command.JSONFlag(cmd)}
	cmd.Flags().StringVar(&f.options.Out, "out", "results", "the folder for the results")
	cmd.Flags().BoolVar(&f.options.Weights, "weights", false, "also fetch each model's weights, as safetensors")
	cmd.Flags().BoolVar(&f.options.Predictions, "predictions", false, "also fetch each split's rows, labels, probabilities and deferral scores, as .npy")
	return f
}

// checkOut refuses a folder that cannot take the results, before any work is done for it.
func (f *pullFlags) checkOut(ctx context.Context) error {
	return pull.CheckFolder(ctx, pull.Options(f.options))
}

// print shows a sweep's tables and verdicts, or its status and results as JSON.
func (f *pullFlags) print(cmd *cobra.Command, status pipeline.Status, results *pipeline.Results) error {
	if *f.json {
		return command.PrintJSON(cmd, struct {
			pipeline.Status
			Results *pipeline.Results `json:"results"`
		}{status, results})
	}
	_, err := fmt.Fprintf(cmd.OutOrStdout(), "%sThe results of sweep %s are in %s; report.html shows them all.\n", results, status.ID, f.options.Out)
	return err
}
