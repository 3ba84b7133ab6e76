package kinds

import (
	"context"

	splitting "handoff/internal/dataset/split"
	"handoff/internal/job"
)

// split deals the rows into one seed's splits, and fits the preprocessing on its training rows.
func split(ctx context.Context, j job.Job, env job.Env) error {
	var spec splitting.Spec
	if err := j.Decode(&spec); err != nil {
		return err
	}
	return spec.Run(ctx, env)
}
