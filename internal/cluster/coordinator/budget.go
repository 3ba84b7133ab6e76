package coordinator

import (
	"fmt"
	"strings"
	"time"

	"handoff/internal/storage/ledger"
)

// The budgets of one job in one round of one sweep.
const (
	maxCrashes = 3
	// maxLosses is for a job that takes its whole machine down. Pre-emption is not failure, so
	// only losses with no new checkpoint between them count.
	maxLosses    = 10
	maxBadInputs = 10
	crashPause   = time.Second
)

// verdict is what a job's history calls for.
type verdict struct {
	reason   string // why it is given up; empty if it gets another attempt
	attempts int    // those that the round has paid for
	blamed   int    // the attempt whose log tells most
	pause    time.Duration
}

// judge weighs the closed attempts that one round of one sweep paid for.
func judge(history []ledger.Attempt, round ledger.Control) verdict {
	var v verdict
	var crashes, losses, badInputs, saved int
	for _, a := range history {
		if a.Sweep != round.ID || a.Round != round.Round || a.Worker == "" || a.End == nil {
			continue
		}
		v = verdict{attempts: v.attempts + 1, blamed: a.Number}
		switch a.End.Outcome {
		case ledger.Failed:
			v.reason = a.End.Error
		case ledger.Crashed:
			v.pause = crashPause
			if crashes++; crashes == maxCrashes {
				v.reason = fmt.Sprintf("%s (%d attempts ended in an error)", a.End.Error, crashes)
			}
		case ledger.BadInput:
			if badInputs++; badInputs == maxBadInputs {
				v.reason = fmt.Sprintf("its inputs were damaged %d times; check the store's disks. Last: %s", badInputs, a.End.Error)
			}
		case ledger.Lost:
			if a.End.Saved != saved {
				losses, saved = 0, a.End.Saved
			}
			if losses++; losses == maxLosses {
				v.reason = fmt.Sprintf("its worker vanished %d times with no new checkpoint in between; "+
					"the job may exhaust its machine's memory, or need a shorter --checkpoint-interval", losses)
			}
		}
		if v.reason != "" {
			break
		}
	}
	return v
}

// lastLines returns the end of a log, short enough to show beside a failure.
func lastLines(log string) string {
	const mostLines, mostBytes = 20, 4096
	lines := strings.Split(strings.TrimSpace(log[max(0, len(log)-mostBytes):]), "\n")
	return strings.ToValidUTF8(strings.Join(lines[max(0, len(lines)-mostLines):], "\n"), "")
}
