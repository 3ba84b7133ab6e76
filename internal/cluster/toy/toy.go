// Package toy is a kind of job for testing the cluster: it computes a hash, and misbehaves on request.
package toy

import (
	"bytes"
	"context"
	"crypto/rand"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"os"
	"runtime"
	"slices"
	"time"

	"handoff/internal/cluster/runner"
	"handoff/internal/fault"
	"handoff/internal/jobs/job"
	"handoff/internal/storage/outage"
)

const (
	// File is the name of the output that every toy has.
	File = "hash"
	// GPUMemory is what every toy GPU has.
	GPUMemory = 1000
	// NewerVariable makes a runner in which it is set know version 2 of the kind in place of version 1.
	NewerVariable = "HANDOFF_TOY_NEWER"
)

// Spec is the settings of a toy job. It hashes its name and its inputs, once for each step.
type Spec struct {
	Name     string        `json:"name"`
	Newer    bool          `json:"newer,omitzero"` // version 2
	Steps    int           `json:"steps,omitzero"`
	StepTime time.Duration `json:"step_time,omitzero"`
	Random   bool          `json:"random,omitzero"`  // every run gives another result
	Reserve  int64         `json:"reserve,omitzero"` // GPU memory
	Bytes    int           `json:"bytes,omitzero"`   // the size of a second output, which it streams
	Trace    string        `json:"trace,omitzero"`   // a file to which it appends an Event as it starts and ends
	// Until names a file. While that is missing the job misbehaves as Fail says, or else waits
	// half-way through its steps.
	Until string `json:"until,omitzero"`
	Fail  string `json:"fail,omitzero"` // final, error, panic or hang
}

// Kind implements [job.Spec].
func (s Spec) Kind() (string, int) {
	if s.Newer {
		return "toy", 2
	}
	return "toy", 1
}

// Event is a line of a trace.
type Event struct {
	Name    string
	What    string // start, waiting (for Until) or end
	Step    int
	PID     int
	Threads int
	GPU     string
	Time    time.Time
}

// ServeIfRunner turns a test binary into a runner of toy jobs when a worker starts it as one. Call it first in TestMain.
func ServeIfRunner() {
	runner.ServeIfChild(func() (runner.Config, error) {
		kind, version := Spec{Newer: os.Getenv(NewerVariable) != ""}.Kind()
		config := runner.Config{Handler: handle, Kinds: map[string]int{kind: version}, Device: job.CPU}
		if gpu := os.Getenv("CUDA_VISIBLE_DEVICES"); gpu != "" {
			config.Device, config.DeviceName = job.CUDA, "toy GPU "+gpu
		}
		return config, nil
	})
}

type state struct {
	Step int
	Hash [sha256.Size]byte
}

func handle(ctx context.Context, j job.Job, env job.Env) error {
	var s Spec
	if err := j.Decode(&s); err != nil {
		return err
	}
	if s.Reserve > 0 {
		if err := runner.Reserve(ctx, s.Reserve, GPUMemory); err != nil {
			return err
		}
	}
	at, err := s.begin(ctx, j, env)
	if err != nil {
		return err
	}
	s.trace("start", at.Step)
	if err := s.misbehave(env); err != nil {
		return err
	}
	for at.Step < s.Steps {
		if err := s.step(ctx, env, &at); err != nil {
			return err
		}
	}
	s.trace("end", at.Step)
	if s.Random {
		_, _ = rand.Read(at.Hash[:]) // never fails
	}
	if s.Bytes > 0 {
		err := env.Stream(ctx, "bulk", func(w io.Writer) error {
			_, err := w.Write(bytes.Repeat(at.Hash[:], s.Bytes/sha256.Size))
			return err
		})
		if err != nil {
			return err
		}
	}
	return env.Write(ctx, File, at.Hash[:])
}

func (s Spec) begin(ctx context.Context, j job.Job, env job.Env) (at state, err error) {
	if s.Steps > 1 {
		if saved, err := env.Resume(ctx); err != nil || saved != nil {
			return at, errors.Join(err, json.Unmarshal(saved, &at))
		}
	}
	content := []byte(s.Name)
	for _, input := range slices.Sorted(maps.Keys(j.Inputs)) {
		for _, name := range env.Files(input) {
			data, err := env.Read(ctx, input, name)
			if err != nil {
				return at, err
			}
			content = append(content, data...)
		}
	}
	return state{Hash: sha256.Sum256(content)}, nil
}

func (s Spec) step(ctx context.Context, env job.Env, at *state) error {
	progress := job.Progress{Step: at.Step, Steps: s.Steps, Epoch: 1, Epochs: 1, Loss: 1 / float64(at.Step+1), ImagesPerSecond: 100}
	env.Report(progress)
	if at.Step == s.Steps/2 && s.held() {
		for s.trace("waiting", at.Step); s.held() && outage.Sleep(ctx, 20*time.Millisecond) == nil; {
			env.Report(progress)
		}
	}
	if outage.Sleep(ctx, s.StepTime) == nil && ctx.Err() == nil {
		*at = state{Step: at.Step + 1, Hash: sha256.Sum256(at.Hash[:])}
	}
	if s.Steps > 1 && (ctx.Err() != nil || env.CheckpointDue()) {
		saved, _ := json.Marshal(at) // numbers always encode
		if err := env.Checkpoint(ctx, at.Step, saved); err != nil {
			return err
		}
	}
	return ctx.Err()
}

func (s Spec) held() bool {
	_, err := os.Stat(s.Until)
	return s.Until != "" && err != nil
}

func (s Spec) misbehave(env job.Env) error {
	if s.Fail == "" || s.Until != "" && !s.held() {
		return nil
	}
	env.Log().Info("about to misbehave", "how", s.Fail)
	switch s.Fail {
	case "final":
		return fault.Final(errors.New("the toy is broken for good"))
	case "panic":
		panic("the toy burst")
	case "hang":
		time.Sleep(time.Hour)
	}
	return errors.New("the toy slipped")
}

func (s Spec) trace(what string, step int) {
	f, err := os.OpenFile(s.Trace, os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o600)
	if err != nil {
		return // there is no trace
	}
	defer f.Close()
	_ = json.NewEncoder(f).Encode(Event{
		Name: s.Name, What: what, Step: step, PID: os.Getpid(), Threads: runtime.GOMAXPROCS(0),
		GPU: os.Getenv("CUDA_VISIBLE_DEVICES"), Time: time.Now(),
	})
}

// ReadTrace returns the events of a trace so far.
func ReadTrace(file string) []Event {
	data, _ := os.ReadFile(file) // no job may have started yet
	var events []Event
	for decoder := json.NewDecoder(bytes.NewReader(data)); ; {
		var event Event
		if decoder.Decode(&event) != nil {
			return events
		}
		events = append(events, event)
	}
}

// Upload returns an upload of one file with this content.
func Upload(content string) job.Upload {
	return job.Upload{
		Key: fmt.Sprintf("%x", sha256.Sum256([]byte("upload "+content))), Label: "toy data",
		Pack: func(ctx context.Context, out job.Outputs) error { return out.Write(ctx, File, []byte(content)) },
	}
}
