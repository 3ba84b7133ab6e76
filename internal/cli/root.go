// Package cli holds the commands of handoff: their flags, and what they print.
package cli

import (
	"github.com/spf13/cobra"

	"handoff/internal/version"
)

// Root returns the command handoff, with all its subcommands.
func Root() *cobra.Command {
	root := &cobra.Command{
		Use:     "handoff",
		Short:   "Find out when a model should hand an input to a bigger model or to a person",
		Example: "  handoff run quickstart --out results",
		Version: version.String(),
	}
	root.Flags().Bool("version", false, "print the release") // cobra's own flag would take -v too
	for _, group := range []struct {
		id, title string
		commands  []*cobra.Command
	}{
		{"sweeps", "Sweeps:", []*cobra.Command{onChosenKernels(runCommand()), planCommand(), initCommand(), submitCommand()}},
		{"results", "Results:", []*cobra.Command{pullCommand(), reportCommand(), onChosenKernels(compareCommand()), exportCommand(), predictCommand()}},
		{"cluster", "Cluster and store:", []*cobra.Command{
			coordinatorCommand(), onChosenKernels(workerCommand()),
			statusCommand(), logsCommand(), unpackCommand(), waitCommand(), cancelCommand(), retryCommand(),
			removeCommand(), gcCommand(), verifyCommand(),
		}},
		{"machine", "This machine:", append(computeCommands(), doctorCommand())},
	} {
		root.AddGroup(&cobra.Group{ID: group.id, Title: group.title})
		for _, cmd := range group.commands {
			cmd.GroupID = group.id
			root.AddCommand(cmd)
		}
	}
	return root
}
