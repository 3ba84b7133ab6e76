package ledger

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"log/slog"
	"maps"
	"slices"
	"strconv"
	"strings"

	"handoff/internal/storage"
)

// checkpointsKept leaves one to fall back on if the newest proves damaged.
const checkpointsKept = 2

// Checkpoint is the state of a job after some steps.
type Checkpoint struct {
	Attempt  int
	Step     int
	Consumed map[string]string // the inputs that it was computed from, as in a Manifest
	State    []byte
}

// checkpointHeader is the first line of a checkpoint's object. The state follows it.
type checkpointHeader struct {
	State    storage.Blob      `json:"state"`
	Consumed map[string]string `json:"consumed,omitempty"`
}

type checkpointObject struct {
	attemptObject
	step int
}

func (o attemptObject) asCheckpoint() (checkpointObject, bool) {
	digits, ok := strings.CutPrefix(o.suffix, checkpointSuffix)
	step, err := strconv.Atoi(digits)
	return checkpointObject{o, step}, ok && err == nil
}

// listCheckpoints returns a job's checkpoints, the furthest first.
func (l *Ledger) listCheckpoints(ctx context.Context, key string) ([]checkpointObject, error) {
	objects, err := l.listAttempts(ctx, attemptFolder(key))
	var checkpoints []checkpointObject
	for _, object := range objects {
		if checkpoint, ok := object.asCheckpoint(); ok {
			checkpoints = append(checkpoints, checkpoint)
		}
	}
	slices.SortFunc(checkpoints, func(a, b checkpointObject) int {
		return cmp.Or(cmp.Compare(b.step, a.step), cmp.Compare(b.number, a.number))
	})
	return checkpoints, err
}

// SaveCheckpoint stores a checkpoint and deletes old ones. It leaves those of later attempts
// alone, so a worker that was given up for dead harms nothing.
func (l *Ledger) SaveCheckpoint(ctx context.Context, key string, c Checkpoint) error {
	header, err := json.Marshal(checkpointHeader{State: storage.BlobOf(c.State), Consumed: c.Consumed})
	if err != nil {
		return err
	}
	name := attemptName(key, c.Attempt, checkpointSuffix+strconv.Itoa(c.Step))
	if err := l.put(ctx, name, slices.Concat(header, []byte{'\n'}, c.State)); err != nil {
		return err
	}
	checkpoints, err := l.listCheckpoints(ctx, key)
	if err != nil {
		return err
	}
	checkpoints = slices.DeleteFunc(checkpoints, func(o checkpointObject) bool { return o.number > c.Attempt })
	return l.removeCheckpoints(ctx, checkpoints[min(checkpointsKept, len(checkpoints)):])
}

// DropCheckpoints deletes the checkpoints of a job that has finished.
func (l *Ledger) DropCheckpoints(ctx context.Context, key string) error {
	checkpoints, err := l.listCheckpoints(ctx, key)
	if err != nil {
		return err
	}
	return l.removeCheckpoints(ctx, checkpoints)
}

func (l *Ledger) removeCheckpoints(ctx context.Context, checkpoints []checkpointObject) error {
	return Each(ctx, checkpoints, func(ctx context.Context, _ int, o checkpointObject) error { return l.remove(ctx, o.Name) })
}

// SavedStep returns the step of a job's furthest checkpoint, or 0.
func (l *Ledger) SavedStep(ctx context.Context, key string) (int, error) {
	checkpoints, err := l.listCheckpoints(ctx, key)
	if len(checkpoints) == 0 {
		return 0, err
	}
	return checkpoints[0].step, err
}

// LoadCheckpoint returns the furthest sound checkpoint that was computed from these inputs, or
// nil. It deletes those that it passes over, which would otherwise crowd out new ones.
func (l *Ledger) LoadCheckpoint(ctx context.Context, key string, consumed map[string]string, log *slog.Logger) (*Checkpoint, error) {
	for {
		checkpoints, err := l.listCheckpoints(ctx, key)
		if err != nil || len(checkpoints) == 0 {
			return nil, err
		}
		c, err := l.readCheckpoint(ctx, checkpoints[0])
		switch {
		case err == nil && maps.Equal(c.Consumed, consumed):
			return c, nil
		case err == nil:
			log.Warn("dropping a checkpoint whose inputs have since been recomputed", "step", c.Step)
		case errors.Is(err, storage.ErrDamaged):
			log.Warn("dropping a damaged checkpoint", "step", checkpoints[0].step)
		case !errors.Is(err, fs.ErrNotExist):
			return nil, err
		}
		if err := l.remove(ctx, checkpoints[0].Name); err != nil {
			return nil, err
		}
	}
}

func (l *Ledger) readCheckpoint(ctx context.Context, o checkpointObject) (c *Checkpoint, err error) {
	err = twice(func() error {
		data, err := fetch(ctx, l, l.store.Get, o.Name)
		if err != nil {
			return err
		}
		line, state, _ := bytes.Cut(data, []byte{'\n'})
		var header checkpointHeader
		if json.Unmarshal(line, &header) != nil || header.State != storage.BlobOf(state) {
			return fmt.Errorf("the checkpoint at step %d is %w", o.step, storage.ErrDamaged)
		}
		c = &Checkpoint{Attempt: o.number, Step: o.step, Consumed: header.Consumed, State: state}
		return nil
	})
	return c, err
}
