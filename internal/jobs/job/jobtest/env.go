// Package jobtest runs jobs in memory, for tests.
package jobtest

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"log/slog"
	"maps"
	"os"
	"slices"
	"sync"
	"testing"
	"time"

	"handoff/internal/jobs/job"
)

// Result is the files of one job, by name.
type Result map[string][]byte

// Env is a job.Env over maps.
type Env struct {
	In       map[string]Result
	Out      Result
	Saved    []byte             // the newest checkpoint
	Due      bool               // what CheckpointDue answers
	OnReport func(job.Progress) // optional
	Place    *job.Workplace     // for a command

	dir string
	mu  sync.Mutex
}

// NewEnv returns an environment with the given inputs.
func NewEnv(t testing.TB, inputs map[string]Result) *Env {
	t.Helper()
	place := &job.Workplace{Dir: t.TempDir(), Grace: time.Minute, Output: t.Output()}
	return &Env{In: inputs, Out: Result{}, Place: place, dir: t.TempDir()}
}

// Files implements job.Inputs.
func (e *Env) Files(input string) []string { return slices.Sorted(maps.Keys(e.In[input])) }

// Read implements job.Inputs.
func (e *Env) Read(_ context.Context, input, name string) ([]byte, error) {
	data, ok := e.In[input][name]
	if !ok {
		return nil, fmt.Errorf("input %s has no file %s: %w", input, name, os.ErrNotExist)
	}
	return slices.Clone(data), nil
}

// Open implements job.Inputs.
func (e *Env) Open(ctx context.Context, input, name string) (*os.File, error) {
	data, err := e.Read(ctx, input, name)
	if err != nil {
		return nil, err
	}
	f, err := os.CreateTemp(e.dir, "input")
	if err != nil {
		return nil, err
	}
	_, err = f.WriteAt(data, 0)
	return f, err
}

// Write implements job.Outputs.
func (e *Env) Write(_ context.Context, name string, data []byte) error {
	e.mu.Lock()
	defer e.mu.Unlock()
	e.Out[name] = slices.Clone(data)
	return nil
}

// Stream implements job.Outputs.
func (e *Env) Stream(ctx context.Context, name string, write func(io.Writer) error) error {
	var content bytes.Buffer
	if err := write(&content); err != nil {
		return err
	}
	return e.Write(ctx, name, content.Bytes())
}

// Resume implements job.Checkpoints.
func (e *Env) Resume(context.Context) ([]byte, error) { return e.Saved, nil }

// CheckpointDue implements job.Checkpoints.
func (e *Env) CheckpointDue() bool { return e.Due }

// Checkpoint implements job.Checkpoints.
func (e *Env) Checkpoint(_ context.Context, _ int, state []byte) error {
	e.Saved = slices.Clone(state)
	return nil
}

// Report implements job.Env.
func (e *Env) Report(p job.Progress) {
	if e.OnReport != nil {
		e.OnReport(p)
	}
}

// Workplace implements job.Host.
func (e *Env) Workplace() *job.Workplace { return e.Place }

// Log implements job.Env.
func (e *Env) Log() *slog.Logger { return slog.New(slog.DiscardHandler) }
