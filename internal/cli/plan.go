package cli

import (
	"fmt"
	"strings"

	"github.com/spf13/cobra"

	"handoff/internal/cli/command"
	"handoff/pipeline"
)

func planCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "plan CONFIG",
		Short: "List a sweep's jobs, and why those that are not cached would run",
		Args:  cobra.ExactArgs(1),
	}
	flags, asJSON := addSweepFlags(cmd), command.JSONFlag(cmd)
	cmd.RunE = flags.withConfig(func(cmd *cobra.Command, client *pipeline.Client, config *pipeline.Config) error {
		plan, err := client.Plan(cmd.Context(), config, flags.options(gpuHere))
		if err != nil {
			return err
		}
		if *asJSON {
			return command.PrintJSON(cmd, plan)
		}
		_, err = fmt.Fprint(cmd.OutOrStdout(), formatPlan(plan))
		return err
	})
	return cmd
}

func formatPlan(plan *pipeline.Plan) string {
	const shortKey = 12
	var out strings.Builder
	for _, j := range plan.List {
		state := "new"
		if j.Cached {
			state = "cached"
		}
		fmt.Fprintf(&out, "%-6s  %.*s  %s", state, shortKey, j.Key, printable(j.Label))
		if j.Differs != "" {
			fmt.Fprintf(&out, "  (%s)", printable(j.Differs))
		}
		out.WriteString("\n")
	}
	describe(&out, "\nplan", plan.Summary)
	fmt.Fprintf(&out, "%s: %d cached, %d to run\n", count(plan.Jobs.Total, "job"), plan.Jobs.Cached, plan.Jobs.Total-plan.Jobs.Cached)
	if plan.Provisional {
		out.WriteString("Files are missing, so these keys are provisional, and no job that reads them shows as cached.\n")
	}
	return out.String()
}
