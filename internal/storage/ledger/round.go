package ledger

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"handoff/internal/storage"
)

// Counts says how many of a sweep's jobs are in each state. Those in none are yet to start.
type Counts struct {
	Total   int `json:"total"`
	Cached  int `json:"cached"` // finished before the sweep began
	Running int `json:"running"`
	Done    int `json:"done"` // the cached ones included
	Failed  int `json:"failed"`
	Blocked int `json:"blocked"` // by a failed job that they depend on
}

// Failure says why a round of a sweep gave a job up.
type Failure struct {
	Key      string `json:"key"`
	Label    string `json:"label"`
	Error    string `json:"error"`
	Attempts int    `json:"attempts"`
	Log      string `json:"log,omitempty"` // the last lines of the last attempt
}

// Summary is how a round of a sweep ended.
type Summary struct {
	Jobs     Counts    `json:"jobs"`
	Failures []Failure `json:"failures,omitempty"` // the first few
	Finished time.Time `json:"finished"`
}

// timeRecord is the content of an object whose name says it all.
type timeRecord struct {
	Time time.Time `json:"time"`
}

func now() timeRecord { return timeRecord{time.Now().UTC()} }

// Cancel stops a sweep's present round.
func (l *Ledger) Cancel(ctx context.Context, c Control) error {
	return l.ensureJSON(ctx, roundName(c.ID, c.Round, cancelFile), now())
}

// Reopen starts a sweep's next round.
func (l *Ledger) Reopen(ctx context.Context, c Control) error {
	return l.ensureJSON(ctx, roundName(c.ID, c.Round+1, openedFile), now())
}

// Conclude records that nothing more can run in a sweep's present round.
func (l *Ledger) Conclude(ctx context.Context, c Control, summary Summary) error {
	return l.ensureJSON(ctx, roundName(c.ID, c.Round, summaryFile), summary)
}

// Summary returns what Conclude was given.
func (l *Ledger) Summary(ctx context.Context, c Control) (Summary, error) {
	var summary Summary
	err := l.getJSON(ctx, roundName(c.ID, c.Round, summaryFile), &summary)
	return summary, err
}

func failureFolder(id string) string { return "failures/" + id }

func failurePrefix(c Control) string { return fmt.Sprintf("%s/%d.", failureFolder(c.ID), c.Round) }

// RecordFailure gives a job up for a sweep's present round.
func (l *Ledger) RecordFailure(ctx context.Context, c Control, f Failure) error {
	return l.ensureJSON(ctx, failurePrefix(c)+f.Key+".json", f)
}

// Failures returns the jobs that a sweep's present round has given up. It leaves out damaged
// records, which a coordinator derives again from the attempts.
func (l *Ledger) Failures(ctx context.Context, c Control) ([]Failure, error) {
	objects, err := fetch(ctx, l, l.store.List, failureFolder(c.ID))
	if err != nil {
		return nil, err
	}
	objects = slices.DeleteFunc(objects, func(o storage.Object) bool { return !strings.HasPrefix(o.Name, failurePrefix(c)) })
	failures := make([]Failure, len(objects))
	err = Each(ctx, objects, func(ctx context.Context, i int, o storage.Object) error {
		if err := l.getJSON(ctx, o.Name, &failures[i]); !isAnswer(err) {
			return err
		}
		return nil
	})
	return slices.DeleteFunc(failures, func(f Failure) bool { return f.Key == "" }), err
}
