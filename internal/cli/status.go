package cli

import (
	"fmt"
	"io"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"handoff/internal/cli/command"
	"handoff/internal/cluster"
	"handoff/internal/cluster/queue"
	"handoff/internal/fault"
	"handoff/pipeline"
)

func statusCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "status [SWEEP]",
		Short: "List the sweeps and workers, or show one sweep",
		Args:  cobra.MaximumNArgs(1),
	}
	conn, asJSON := addConnectionFlags(cmd), command.JSONFlag(cmd)
	listJobs := cmd.Flags().Bool("jobs", false, "list each job of the sweep")
	cmd.RunE = conn.withClient(func(cmd *cobra.Command, client *pipeline.Client, args []string) error {
		if *listJobs && len(args) == 0 {
			return fault.Inputf("--jobs needs a sweep; 'handoff status' lists them")
		}
		c, err := cluster.Open(cmd.Context(), conn.options())
		if err != nil {
			return err
		}
		defer c.Close()
		workers, err := c.Workers(cmd.Context())
		if err != nil {
			return err
		}
		workers = append([]queue.Worker{}, workers...) // JSON has [] for none
		warnings := c.Warnings(cmd.Context(), workers)
		if len(args) == 0 {
			return showOverview(cmd, client, c.Ledger().Location(), workers, warnings, *asJSON)
		}
		view := sweepView{Workers: workers}
		if *listJobs {
			view.Status, view.JobList, err = client.Jobs(cmd.Context(), args[0])
		} else {
			view.Status, err = client.Status(cmd.Context(), args[0])
		}
		switch view.Warnings = warnings; {
		case err != nil:
			return err
		case *asJSON:
			return command.PrintJSON(cmd, view)
		}
		view.print(cmd.OutOrStdout())
		return nil
	})
	return cmd
}

func showOverview(cmd *cobra.Command, client *pipeline.Client, store string, workers []queue.Worker, warnings []string, asJSON bool) error {
	sweeps, err := client.Sweeps(cmd.Context())
	if err != nil {
		return err
	}
	if asJSON {
		return command.PrintJSON(cmd, map[string]any{"sweeps": sweeps, "workers": workers, "warnings": warnings})
	}
	out := cmd.OutOrStdout()
	var rows [][]string
	for _, s := range sweeps {
		rows = append(rows, []string{s.ID, s.Name, string(s.State), strings.TrimSuffix(describeJobs(s)+"; "+s.Waiting, "; ")})
	}
	if printColumns(out, "SWEEP NAME STATE PROGRESS", rows); len(rows) == 0 {
		fmt.Fprintf(out, "The store %s has no sweeps.\n", store)
	}
	printUnwell(out, warnings)
	printWorkers(out, workers)
	return nil
}

// sweepView is what status shows of one sweep.
type sweepView struct {
	pipeline.Status
	Workers []queue.Worker `json:"workers"`
	JobList []pipeline.Job `json:"job_list,omitempty"`
}

func (v sweepView) print(out io.Writer) {
	printSweep(out, v.Status)
	for _, failure := range v.Failures {
		fmt.Fprint(out, "\n", describeFailure(failure))
	}
	if more := v.Jobs.Failed - len(v.Failures); more > 0 {
		fmt.Fprintf(out, "\n%d more failed; --jobs lists them all.\n", more)
	}
	var running, jobs [][]string
	for _, r := range v.Running {
		running = append(running, []string{r.Label, fmt.Sprint(r.Attempt), r.Worker, r.Device, describeRunning(r)})
	}
	for _, j := range v.JobList {
		if j.Cached {
			j.State = "cached"
		}
		jobs = append(jobs, []string{fmt.Sprintf("%.12s", j.Key), j.State, j.Label})
	}
	for i, rows := range [][][]string{running, jobs} {
		if len(rows) > 0 {
			fmt.Fprintln(out)
			printColumns(out, []string{"RUNNING ATTEMPT WORKER DEVICE PROGRESS", "KEY STATE JOB"}[i], rows)
		}
	}
	printWorkers(out, v.Workers)
}

func printSweep(out io.Writer, s pipeline.Status) {
	state := string(s.State)
	if !s.Finished.IsZero() {
		state += " after " + describeSeconds(s.Finished.Sub(s.Created).Seconds())
	}
	fmt.Fprintf(out, "%s (%s): %s\n%s\n", printable(s.Name), s.ID, state, describeJobs(s))
	if s.Waiting != "" {
		fmt.Fprintln(out, "Waiting:", printable(s.Waiting))
	}
	printUnwell(out, s.Warnings)
}

func printUnwell(out io.Writer, warnings []string) {
	for _, warning := range warnings {
		fmt.Fprintln(out, "Warning:", printable(warning))
	}
}

func printWorkers(out io.Writer, workers []queue.Worker) {
	var rows [][]string
	for _, w := range workers {
		running := fmt.Sprint(len(w.Running))
		if len(w.Pools) == 0 {
			running += " (draining)"
		} else if w.Problem != "" {
			running += " (unwell)"
		}
		rows = append(rows, []string{
			w.ID, fmt.Sprint(w.Slots), running, fmt.Sprint(w.Counters.Outcomes["done"]),
			describeSeconds(max(time.Since(w.Started).Seconds(), 0)), strings.Join(w.Devices, ", "), w.Release,
		})
	}
	if len(rows) > 0 {
		fmt.Fprintln(out)
		printColumns(out, "WORKER SLOTS RUNNING DONE UP DEVICES RELEASE", rows)
	}
}
