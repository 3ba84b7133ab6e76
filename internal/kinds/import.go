package kinds

import (
	"context"

	"handoff/internal/imported"
	"handoff/internal/job"
)

// importStage makes a stage of the predictions of a model that was trained elsewhere.
func importStage(ctx context.Context, j job.Job, env job.Env) error {
	var spec imported.Spec
	if err := j.Decode(&spec); err != nil {
		return err
	}
	return spec.Run(ctx, env)
}
