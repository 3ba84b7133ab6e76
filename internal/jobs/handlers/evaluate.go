package handlers

import (
	"context"

	"handoff/internal/dataset"
	"handoff/internal/deferral/evaluate"
	"handoff/internal/jobs/job"
)

// runEvaluation measures the rules or methods of one sweep point and seed.
func runEvaluation(ctx context.Context, spec evaluate.Spec, env job.Env) error {
	data, err := dataset.Load(ctx, env)
	if err != nil {
		return err
	}
	result, err := evaluate.Run(ctx, spec, data, env, env.Report)
	if err != nil {
		return err
	}
	for _, note := range result.Notes {
		env.Log().Warn(note)
	}
	return result.Write(ctx, env)
}
