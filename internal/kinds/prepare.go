package kinds

import (
	"context"

	images "handoff/internal/dataset/prepare"
	"handoff/internal/job"
)

// prepare decodes one part of the submitted images into shards.
func prepare(ctx context.Context, j job.Job, env job.Env) error {
	var spec images.Spec
	if err := j.Decode(&spec); err != nil {
		return err
	}
	return spec.Run(ctx, env)
}
