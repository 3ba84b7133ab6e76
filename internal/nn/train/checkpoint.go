package train

import (
	"context"
	"encoding/json"
	"fmt"
	"strings"

	"handoff/internal/deferral/stage"
	"handoff/internal/format/safetensors"
	"handoff/internal/nn/graph"
	"handoff/internal/nn/lowered"
	"handoff/internal/nn/model"
)

// A checkpoint is a safetensors file of the session's state in the backend's layouts, with the rest
// in its metadata. It needs no random state: every draw follows from the seed and the step.
const (
	checkpointVersion = 1
	checkpointKey     = "checkpoint"
	bestPrefix        = "best/"
)

// state is what a run keeps outside the session.
type state struct {
	Version      int           `json:"version"`
	Step         int           `json:"step"` // steps taken
	History      stage.History `json:"history"`
	BestAccuracy float64       `json:"best_accuracy,omitzero"`
	BestStep     int           `json:"best_step,omitzero"`
	Pinned       []byte        `json:"pinned,omitempty"`

	best model.Weights
}

// kept lists the session's state that a checkpoint holds.
func (f *fitter) kept() ([]lowered.Value, error) {
	states, err := lowered.States(f.plans()...)
	var kept []lowered.Value
	for _, v := range states {
		if !strings.HasPrefix(v.Name, graph.GradientPrefix) {
			kept = append(kept, v)
		}
	}
	return kept, err
}

func (f *fitter) save(ctx context.Context) error {
	if err := f.poll(); err != nil { // a run that has diverged is not worth resuming
		return err
	}
	f.Version, f.Pinned = checkpointVersion, f.session.Pinned()
	header, err := json.Marshal(f.state)
	if err != nil {
		return err
	}
	file := safetensors.File{Tensors: map[string]safetensors.Tensor{}, Metadata: map[string]string{checkpointKey: string(header)}}
	values, err := f.kept()
	if err != nil {
		return err
	}
	for _, v := range values {
		data := make([]float32, v.Len())
		if err := f.session.Read(v.Name, data); err != nil {
			return err
		}
		file.Tensors[v.Name] = safetensors.Tensor{Shape: v.Shape, Data: data}
	}
	for name, data := range f.best {
		file.Tensors[bestPrefix+name] = safetensors.Tensor{Shape: []int{len(data)}, Data: data}
	}
	data, err := file.Encode()
	if err != nil {
		return err
	}
	return f.Checkpoint(ctx, f.Step, data)
}

// load sets the run's state from the newest checkpoint, and returns the tensors for restore.
// Without a checkpoint they are nil.
func (f *fitter) load(ctx context.Context) (map[string]safetensors.Tensor, error) {
	data, err := f.Resume(ctx)
	if err != nil || data == nil {
		return nil, err
	}
	file, err := safetensors.Decode(data)
	if err == nil {
		err = json.Unmarshal([]byte(file.Metadata[checkpointKey]), &f.state)
	}
	if err == nil && f.Version != checkpointVersion {
		err = fmt.Errorf("it has version %d, and this release reads version %d", f.Version, checkpointVersion)
	}
	if err != nil {
		f.Log().Warn("starting afresh, as the checkpoint cannot be read", "error", err)
		f.state = state{}
		return nil, nil
	}
	f.Log().Info("resuming from a checkpoint", "step", f.Step)
	return file.Tensors, nil
}

// restore fills the session, from a checkpoint's tensors or else with the starting weights.
func (f *fitter) restore(saved map[string]safetensors.Tensor) error {
	if saved == nil {
		if err := f.Net.Write(f.session, f.Start); err != nil {
			return err
		}
		return f.poll()
	}
	values, err := f.kept()
	if err != nil {
		return err
	}
	for _, v := range values {
		if err := f.session.Write(v.Name, saved[v.Name].Data); err != nil {
			return fmt.Errorf("restoring the checkpoint: %w", err)
		}
	}
	if f.BestStep > 0 {
		f.best = model.Weights{}
		for _, p := range f.Net.Params {
			f.best[p.Name] = saved[bestPrefix+p.Name].Data
		}
	}
	return f.poll()
}
