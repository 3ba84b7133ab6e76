package split

import (
	"context"
	"slices"

	"handoff/internal/dataset"
	"handoff/internal/dataset/shard"
	"handoff/internal/jobs/job"
)

// LabelsInput names the input of a split job that holds the Labels.
const LabelsInput = "labels"

// Labels is what splitting needs to know of every row, by ID.
type Labels struct {
	Info  dataset.Info // without its Input, which the spec gives
	Clean []int32      // rows x tasks
	Noisy []int32      // the same, from a file of noisy labels, or nil
	Units []int32      // or nil
}

func (l *Labels) columns() map[string]*[]int32 {
	return map[string]*[]int32{"labels": &l.Clean, "noisy": &l.Noisy, "units": &l.Units}
}

// Write stores the labels as an upload.
func (l *Labels) Write(ctx context.Context, out job.Outputs) error {
	if err := dataset.WriteColumns(ctx, out, l.columns()); err != nil {
		return err
	}
	return dataset.WriteHeader(ctx, out, l.Info)
}

// Run does the work of a split job. The parts of the examples are among its inputs only if the
// preprocessing must be fitted on them, or if some of their rows may have been skipped.
func (s Spec) Run(ctx context.Context, env job.Env) error {
	info, err := dataset.ReadHeader[dataset.Info](ctx, env, LabelsInput)
	if err != nil {
		return err
	}
	labels := &Labels{Info: info}
	if err := dataset.ReadColumns(ctx, env, LabelsInput, labels.columns()); err != nil {
		return err
	}
	parts, err := shard.ReadParts(ctx, env)
	if err != nil {
		return err
	}
	var skipped []int32
	for _, part := range parts {
		skipped = append(skipped, part.Skipped...)
	}
	slices.Sort(skipped)
	data, err := s.Apply(labels, skipped)
	if err != nil {
		return err
	}
	if err := s.Preprocess.Fit(ctx, env, data.Train.Rows); err != nil {
		return err
	}
	data.Info.Input = s.Preprocess.Input
	env.Log().Info("split the rows", "train", data.Train.Len(), "holdout", data.Holdout.Len(),
		"calibration", data.Calibration.Len(), "test", data.Test.Len(), "skipped", len(skipped))
	if err := s.Preprocess.Write(ctx, env); err != nil {
		return err
	}
	return data.Write(ctx, env)
}
