package cli

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"text/tabwriter"

	"github.com/spf13/cobra"

	"handoff/internal/cli/command"
	"handoff/internal/fault"
	"handoff/internal/pipeline/config"
)

func initCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "init [NAME]",
		Short: "List the shipped configs, or write one out to edit",
		Args:  cobra.MaximumNArgs(1),
	}
	out := cmd.Flags().String("out", "", "the `file` to write (default NAME.yaml; - prints it)")
	asJSON := command.JSONFlag(cmd)
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		if len(args) == 0 {
			return listConfigs(cmd, *asJSON)
		}
		src, err := config.Shipped(args[0])
		if err != nil {
			return err
		}
		path := *out
		switch path {
		case "-":
			_, err := cmd.OutOrStdout().Write(src.Text)
			return err
		case "":
			path = src.Name
		}
		if err := writeNew(path, src.Text); err != nil {
			return err
		}
		if *asJSON {
			return command.PrintJSON(cmd, map[string]string{"path": path})
		}
		fmt.Fprintf(cmd.OutOrStdout(), "Wrote %s. Edit it, then: handoff run %s --out results\n", path, path)
		return nil
	}
	return cmd
}

func listConfigs(cmd *cobra.Command, asJSON bool) error {
	if asJSON {
		return command.PrintJSON(cmd, config.Catalogue())
	}
	table := tabwriter.NewWriter(cmd.OutOrStdout(), 0, 0, 2, ' ', 0)
	for _, entry := range config.Catalogue() {
		fmt.Fprintf(table, "%s\t%s\n", entry.Name, entry.Description)
	}
	return table.Flush()
}

// writeNew never replaces a file, which may hold the user's edits.
func writeNew(path string, data []byte) error {
	f, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o644)
	if errors.Is(err, fs.ErrExist) {
		return fault.Inputf("%s exists already; choose another file with --out", path)
	} else if err != nil {
		return err
	}
	_, err = f.Write(data)
	return errors.Join(err, f.Close())
}
