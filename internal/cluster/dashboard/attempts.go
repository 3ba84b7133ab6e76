package dashboard

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"handoff/internal/cluster"
	"handoff/internal/storage/ledger"
)

type attemptView struct {
	cluster.AttemptLog
	State string
	Facts []string
	Cut   bool // Text is only the log's end
}

// wholeLog returns what an attempt logged, and then the error that ended it, which is recorded apart.
func wholeLog(log cluster.AttemptLog) string {
	if log.Error == "" {
		return log.Text
	}
	if log.Text != "" && !strings.HasSuffix(log.Text, "\n") {
		log.Text += "\n"
	}
	return fmt.Sprintf("%s-- %s: %s\n", log.Text, log.Outcome, log.Error)
}

// attempts returns those of a job, newest first. They are numbered over all sweeps and retries.
func (d *dashboard) attempts(ctx context.Context, sweep sweepView, j jobData) ([]attemptView, error) {
	logs, err := d.cluster.Logs(ctx, j.Key)
	var attempts []attemptView
	for i, log := range slices.Backward(logs) {
		a := attemptView{AttemptLog: log, State: string(log.Outcome), Facts: attemptFacts(sweep, log.Attempt)}
		switch {
		case log.Worker == "" && log.Sweep != "":
			a.State = "never started"
		case log.End != nil:
		case j.Result != nil && j.Result.Attempt == log.Number:
			a.State = string(ledger.Done)
		case j.State == "running" && i == len(logs)-1:
			a.State = "running"
		default:
			a.State = "no end recorded"
		}
		a.Text = wholeLog(log)
		if a.Cut = len(a.Text) > mostTextBytes; a.Cut {
			a.Text = a.Text[len(a.Text)-mostTextBytes:]
			if _, wholeLines, _ := strings.Cut(a.Text, "\n"); wholeLines != "" {
				a.Text = wholeLines
			}
		}
		a.Text = strings.ToValidUTF8(a.Text, "\uFFFD")
		attempts = append(attempts, a)
	}
	return attempts, err
}

// attemptFacts says for whom, where, when and how long an attempt ran, as far as that is on record.
func attemptFacts(sweep sweepView, a ledger.Attempt) []string {
	var facts []string
	switch {
	case a.Sweep != "" && a.Sweep != sweep.ID:
		facts = append(facts, "for another sweep, "+a.Sweep)
	case a.Sweep != "" && a.Round < sweep.Round:
		facts = append(facts, fmt.Sprint("before retry ", a.Round+1))
	}
	if a.Worker == "" || a.Started.IsZero() {
		return facts
	}
	facts = append(facts, a.Worker, moment(a.Started))
	switch {
	case a.End == nil || a.End.Finished.IsZero():
	case a.End.Outcome == ledger.Lost: // nobody saw when it stopped
		facts = append(facts, "given up after "+span(a.End.Finished.Sub(a.Started)))
	default:
		facts = append(facts, "took "+span(a.End.Finished.Sub(a.Started)))
	}
	return facts
}
