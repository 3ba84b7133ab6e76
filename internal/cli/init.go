package cli

import (
	"encoding/json"
	"fmt"
	"io"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"text/tabwriter"

	"github.com/spf13/cobra"

	"handoff/internal/cli/command"
	"handoff/internal/fault"
	"handoff/internal/pipeline/config"
	"handoff/internal/results/destination"
)

const (
	schemaFile = "handoff.schema.json"
	schemaLine = "# yaml-language-server: $schema=" + schemaFile + "\n"
)

func initCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "init [NAME]",
		Short: "List the shipped configs, or write one out to edit",
		Args:  cobra.MaximumNArgs(1),
	}
	out := cmd.Flags().String("out", "", "the `file` to write (default NAME.yaml; - prints it)")
	schemaOnly := cmd.Flags().Bool("schema", false, "write only "+schemaFile+", with which editors complete and check configs")
	cmd.MarkFlagsMutuallyExclusive("schema", "out")
	asJSON := command.JSONFlag(cmd)
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		switch {
		case *schemaOnly && len(args) > 0:
			return fault.Inputf("--schema takes no NAME; a config that init writes comes with the schema anyway")
		case *schemaOnly:
			return writeSchema(".")
		case len(args) == 0:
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
		files := map[string][]byte{path: append([]byte(schemaLine), src.Text...)}
		for name, content := range config.Companions(args[0]) {
			files[filepath.Join(filepath.Dir(path), name)] = content
		}
		written, err := writeNew(files)
		if err != nil {
			return err
		}
		if err := writeSchema(filepath.Dir(path)); err != nil {
			fmt.Fprintln(cmd.ErrOrStderr(), "warning: editors will not check the config:", err)
		}
		if *asJSON {
			return command.PrintJSON(cmd, map[string]string{"path": path})
		}
		fmt.Fprintf(cmd.OutOrStdout(), "Wrote %s. Edit it, then: handoff run %s --out results\n", strings.Join(written, " and "), path)
		return nil
	}
	return cmd
}

// writeNew writes some files, unless one of them exists: even an earlier one of this command may hold
// the user's edits. It returns their paths.
func writeNew(files map[string][]byte) ([]string, error) {
	paths := slices.Sorted(maps.Keys(files))
	for _, path := range paths {
		if err := (destination.File{Path: path}).Check(); err != nil {
			return nil, err
		}
	}
	for _, path := range paths {
		err := destination.File{Path: path}.Write(func(w io.Writer) error {
			_, err := w.Write(files[path])
			return err
		})
		if err != nil {
			return nil, err
		}
	}
	return paths, nil
}

// writeSchema writes the schema of this release, over that of any other.
func writeSchema(dir string) error {
	file := destination.File{Path: filepath.Join(dir, schemaFile), Kind: "Handoff's schema", Replaces: func(path string) bool {
		var schema struct{ Title string }
		text, err := os.ReadFile(path)
		return err == nil && json.Unmarshal(text, &schema) == nil && schema.Title == config.SchemaTitle
	}}
	return file.Write(func(w io.Writer) error {
		_, err := w.Write(config.Schema())
		return err
	})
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
