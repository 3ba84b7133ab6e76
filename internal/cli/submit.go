package cli

import (
	"context"
	"fmt"
	"io"
	"log/slog"
	"strings"

	"github.com/spf13/cobra"

	"handoff/internal/cli/command"
	"handoff/pipeline"
	"handoff/workers"
)

// sweepFlags is the flags of a command that plans a config.
type sweepFlags struct {
	conn      *connection
	overrides []string
	device    string
}

func addSweepFlags(cmd *cobra.Command) *sweepFlags {
	f := &sweepFlags{conn: addConnectionFlags(cmd)}
	cmd.Flags().StringArrayVar(&f.overrides, "set", nil, "override a setting, as `dotted.key=value`; may be repeated")
	cmd.Flags().StringVar(&f.device, "device", "", "auto, cpu or cuda (default: the config's, or auto)")
	return f
}

// withConfig turns run into the RunE of a command whose argument is a config.
func (f *sweepFlags) withConfig(run func(*cobra.Command, *pipeline.Client, *pipeline.Config) error) func(*cobra.Command, []string) error {
	return func(cmd *cobra.Command, args []string) error {
		config, err := pipeline.Load(args[0], f.overrides...)
		if err != nil {
			return err
		}
		client, err := f.conn.connect(cmd)
		if err != nil {
			return err
		}
		defer client.Close()
		return run(cmd, client, config)
	}
}

func (f *sweepFlags) options(hasGPU func(context.Context) bool) pipeline.PlanOptions {
	return pipeline.PlanOptions{Device: f.device, HasGPU: hasGPU, Log: f.conn.stderr.logger(slog.LevelInfo)}
}

// submit submits a config, and says on stderr what it resolved to.
func (f *sweepFlags) submit(cmd *cobra.Command, client *pipeline.Client, config *pipeline.Config, hasGPU func(context.Context) bool) (string, error) {
	id, summary, err := client.Submit(cmd.Context(), config, f.options(hasGPU))
	if err == nil {
		describe(cmd.ErrOrStderr(), "sweep "+id, summary)
	}
	return id, err
}

func describe(out io.Writer, title string, s pipeline.Summary) {
	fmt.Fprintf(out, "%s: %s, %s, %s, on %s", title, printable(s.Name), count(s.Points, "point"), count(s.Seeds, "seed"), s.Device)
	if len(s.Precisions) > 0 {
		fmt.Fprint(out, " in ", strings.Join(s.Precisions, " and "))
	}
	fmt.Fprintln(out)
	for _, note := range s.Notes {
		fmt.Fprintln(out, printable(note))
	}
	printWarnings(out, s.Warnings...)
}

// gpuHere reports whether a worker on this machine would have a GPU.
func gpuHere(ctx context.Context) bool {
	return workers.CheckGPUs(ctx, workers.Config{GPUs: []int{0}}) == nil
}

func submitCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "submit CONFIG",
		Short: "Upload the data and record a sweep for the cluster, and print its ID",
		Args:  cobra.ExactArgs(1),
	}
	flags, asJSON := addSweepFlags(cmd), command.JSONFlag(cmd)
	wait := cmd.Flags().Bool("wait", false, "follow the sweep until it ends")
	cmd.RunE = flags.withConfig(func(cmd *cobra.Command, client *pipeline.Client, config *pipeline.Config) error {
		id, err := flags.submit(cmd, client, config, gpuHere)
		if err != nil {
			return err
		}
		if !*asJSON {
			fmt.Fprintln(cmd.OutOrStdout(), id)
		}
		status := pipeline.Status{}
		if *wait {
			view := newProgress(&flags.conn.stderr)
			status, err = client.Wait(cmd.Context(), id, view.show)
			view.close()
		} else if *asJSON {
			status, err = client.Status(cmd.Context(), id)
		}
		if err == nil && *asJSON {
			err = command.PrintJSON(cmd, status)
		}
		if err != nil {
			return err
		}
		return sweepError(status)
	})
	return cmd
}
