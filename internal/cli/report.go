package cli

import (
	"fmt"

	"github.com/spf13/cobra"

	"handoff/internal/cli/command"
	"handoff/pipeline"
)

func reportCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "report SWEEP... --out DIR",
		Short: "Draw a sweep's results again, or several sweeps' side by side",
		Long: "Draw the comparisons, figures and tables of stored sweeps again, with another baseline, metric, methods or look.\n" +
			"It needs only the store, and trains nothing.",
		Example: "  handoff report quickstart --out paper --set report.metric=area@0.3 --set report.percent=true",
		Args:    cobra.MinimumNArgs(1),
	}
	conn, asJSON := addStoreFlag(cmd), command.JSONFlag(cmd)
	var options pipeline.ReportOptions
	cmd.Flags().StringVar(&options.Out, "out", "results", "the folder for the results")
	cmd.Flags().StringArrayVar(&options.Overrides, "set", nil, "change a setting, as `report.key=value`; may be repeated")
	cmd.RunE = conn.withClient(func(cmd *cobra.Command, client *pipeline.Client, sweeps []string) error {
		results, err := client.Report(cmd.Context(), sweeps, options)
		if err != nil {
			return err
		}
		if *asJSON {
			return command.PrintJSON(cmd, struct {
				Results *pipeline.Results `json:"results"`
			}{results})
		}
		_, err = fmt.Fprintf(cmd.OutOrStdout(), "%sThe results are in %s; report.html shows them all.\n", results, options.Out)
		return err
	})
	return cmd
}
