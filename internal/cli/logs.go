package cli

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"handoff/internal/cli/command"
	"handoff/internal/cluster"
	"handoff/internal/cluster/coordinator"
	"handoff/internal/cluster/queue"
	"handoff/internal/fault"
	"handoff/internal/storage/ledger"
	"handoff/internal/storage/outage"
)

const followEvery = time.Second

func logsCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "logs SWEEP [JOB]",
		Short: "Print the logs of a sweep's jobs",
		Long: "Print the log of every attempt at a sweep's jobs, those that failed last.\n" +
			"JOB is a label, part of one, or the start of a key; 'handoff status SWEEP --jobs' lists them.",
		Args: cobra.RangeArgs(1, 2),
	}
	conn, asJSON := addConnectionFlags(cmd), command.JSONFlag(cmd)
	follow := cmd.Flags().BoolP("follow", "f", false, "keep printing until the jobs have ended")
	cmd.RunE = conn.withCluster(func(cmd *cobra.Command, c *cluster.Cluster, args []string) error {
		sweep, err := c.Ledger().FindSweep(cmd.Context(), args[0])
		if err != nil {
			return err
		}
		p := &logPrinter{
			cluster: c, sweep: sweep.ID, out: cmd.OutOrStdout(), asJSON: *asJSON,
			printed: map[queue.AttemptID]*printedLog{}, settled: map[string]bool{},
		}
		if len(args) == 2 {
			p.pattern = args[1]
		}
		return p.run(cmd.Context(), *follow)
	})
	return cmd
}

// logPrinter prints what is new in the logs of some jobs.
type logPrinter struct {
	cluster *cluster.Cluster
	sweep   string
	pattern string
	out     io.Writer
	asJSON  bool

	printed map[queue.AttemptID]*printedLog
	last    queue.AttemptID // whose heading was printed last
	settled map[string]bool // jobs whose logs can no longer grow
}

type printedLog struct {
	bytes int
	ended bool
}

func (p *logPrinter) run(ctx context.Context, follow bool) error {
	for {
		began := time.Now()
		status, jobs, err := p.cluster.Jobs(ctx, p.sweep)
		if err != nil {
			return err
		}
		more, err := p.printNew(ctx, jobs)
		if err != nil || !follow || !more || status.State.Final() {
			return err
		}
		if err := outage.Sleep(ctx, followEvery+time.Since(began)); err != nil {
			return err
		}
	}
}

// printNew also reports whether more may come.
func (p *logPrinter) printNew(ctx context.Context, jobs []coordinator.Job) (more bool, err error) {
	if jobs = matchJobs(jobs, p.pattern); len(jobs) == 0 && p.pattern != "" {
		return false, fault.Inputf("no job of sweep %s matches %q; 'handoff status %[1]s --jobs' lists them", p.sweep, p.pattern)
	}
	var others, failed []coordinator.Job
	for _, j := range jobs {
		more = more || j.State == "waiting" || j.State == "ready" || j.State == "running"
		switch {
		case p.settled[j.Key] || j.State == "waiting" || j.State == "blocked":
		case j.State == "failed":
			failed = append(failed, j)
		default:
			others = append(others, j)
		}
	}
	const batchSize = 64
	for batch := range slices.Chunk(append(others, failed...), batchSize) {
		logs := make([][]cluster.AttemptLog, len(batch))
		err := ledger.Each(ctx, batch, func(ctx context.Context, i int, j coordinator.Job) (err error) {
			logs[i], err = p.cluster.Logs(ctx, j.Key)
			return err
		})
		if err != nil {
			return false, err
		}
		for i, j := range batch {
			for _, log := range logs[i] {
				p.print(j.Label, log)
				p.settled[j.Key] = j.State == "done" && log.End != nil
			}
		}
	}
	return more, nil
}

// matchJobs prefers the jobs with exactly that label.
func matchJobs(jobs []coordinator.Job, pattern string) []coordinator.Job {
	const shortestKeyPrefix = 6
	var exact, partial []coordinator.Job
	for _, j := range jobs {
		switch {
		case j.Label == pattern:
			exact = append(exact, j)
		case strings.Contains(j.Label, pattern) || len(pattern) >= shortestKeyPrefix && strings.HasPrefix(j.Key, pattern):
			partial = append(partial, j)
		}
	}
	if len(exact) > 0 {
		return exact
	}
	return partial
}

func (p *logPrinter) print(label string, log cluster.AttemptLog) {
	id := queue.AttemptID{Key: log.Key, Attempt: log.Number}
	seen := p.printed[id]
	if seen == nil {
		seen = &printedLog{}
		p.printed[id] = seen
	} else if len(log.Text) <= seen.bytes && seen.ended == (log.End != nil) {
		return
	}
	ends := log.End != nil && !seen.ended
	log.Text, *seen = log.Text[min(seen.bytes, len(log.Text)):], printedLog{max(seen.bytes, len(log.Text)), log.End != nil}
	if p.asJSON { // one object a line, each with the text that is new
		_ = json.NewEncoder(p.out).Encode(struct {
			Label string `json:"label"`
			cluster.AttemptLog
		}{label, log})
		return
	}
	if p.last != id {
		p.last = id
		fmt.Fprintf(p.out, "== %s: attempt %d %s\n", printable(label), log.Number, printable(describeWorker(log.Worker)))
	}
	if log.Text != "" {
		fmt.Fprintln(p.out, strings.TrimSuffix(printable(log.Text), "\n"))
	}
	if ends {
		fmt.Fprintln(p.out, printable(strings.TrimSuffix(fmt.Sprintf("-- %s: %s", log.Outcome, log.Error), ": ")))
	}
}

func describeWorker(id string) string {
	if id == "" {
		return "was taken by a worker that never started it"
	}
	return "on " + id
}
