package handlers

import (
	"context"

	"handoff/internal/dataset"
	evaluation "handoff/internal/deferral/evaluate"
	"handoff/internal/jobs/job"
)

// evaluate measures the rules or methods of one sweep point and seed.
func evaluate(ctx context.Context, j job.Job, env job.Env) error {
	var spec evaluation.Spec
	if err := j.Decode(&spec); err != nil {
		return err
	}
	data, err := dataset.Load(ctx, env)
	if err != nil {
		return err
	}
	result, err := evaluation.Run(ctx, spec, data, env, env.Report)
	if err != nil {
		return err
	}
	for _, note := range result.Notes {
		env.Log().Warn(note)
	}
	return result.Write(ctx, env)
}
