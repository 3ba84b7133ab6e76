package job

import (
	"context"
	"io"
	"log/slog"
	"os"
)

// Inputs reads the results that a job depends on. Every file is checked against its digest.
// Its methods may be called concurrently.
type Inputs interface {
	// Files lists the files of an input, sorted. It is empty if the job has no such input.
	Files(input string) []string
	// Read returns a whole file.
	Read(ctx context.Context, input, name string) ([]byte, error)
	// Open returns a local, read-only copy of a file, by way of a bounded disk cache.
	Open(ctx context.Context, input, name string) (*os.File, error)
}

// Outputs collects the files of a result. Nobody sees them until the job has succeeded.
// Its methods may be called concurrently.
type Outputs interface {
	// Write stores a file that is in memory.
	Write(ctx context.Context, name string, data []byte) error
	// Stream stores what write writes, without holding it in memory. It calls write once, with a
	// buffered writer, and stores nothing if write fails.
	Stream(ctx context.Context, name string, write func(io.Writer) error) error
}

// Checkpoints lets a long job carry on where an earlier attempt stopped.
type Checkpoints interface {
	// Resume returns the newest sound checkpoint, or nil if there is none.
	Resume(ctx context.Context) ([]byte, error)
	// CheckpointDue reports whether the checkpoint interval has passed. It is cheap.
	CheckpointDue() bool
	// Checkpoint stores the state reached after step steps. It works after ctx has ended too.
	Checkpoint(ctx context.Context, step int, state []byte) error
}

// Progress is how far a job has come.
type Progress struct {
	Step            int     `json:"step"`
	Steps           int     `json:"steps"`
	Epoch           int     `json:"epoch,omitempty"` // counted from 1
	Epochs          int     `json:"epochs,omitempty"`
	Loss            float64 `json:"loss,omitempty"` // always finite
	ImagesPerSecond float64 `json:"images_per_second,omitempty"`
}

// Env is all that a running job can reach.
type Env interface {
	Inputs
	Outputs
	Checkpoints
	// Report tells the worker that the job is alive, and how far it has come. It is cheap.
	Report(Progress)
	// Log returns the job's log.
	Log() *slog.Logger
}

// Handler runs one job. When ctx ends it saves a checkpoint, if it keeps any, and returns ctx's
// error. It marks errors that a retry would repeat with package fault.
type Handler func(ctx context.Context, j Job, env Env) error
