package jobs

import (
	"context"

	"handoff/internal/jobs/job"
	"handoff/internal/pipeline/layout"
	reporting "handoff/internal/results/report"
)

// report gathers the evaluations of a sweep into CSVs, tables and figures.
func report(ctx context.Context, j job.Job, env job.Env) error {
	var spec layout.ReportSpec
	if err := j.Decode(&spec); err != nil {
		return err
	}
	return reporting.Build(ctx, spec, env, env, env.Report)
}
