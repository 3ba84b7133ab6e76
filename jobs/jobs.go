// Package jobs runs each kind of job: a spec and inputs in, artifacts out. It knows nothing of
// queues or stores.
package jobs

import (
	"context"
	"fmt"

	images "handoff/internal/dataset/prepare"
	splitting "handoff/internal/dataset/split"
	evaluation "handoff/internal/evaluate"
	"handoff/internal/expert"
	"handoff/internal/imported"
	"handoff/internal/job"
	"handoff/internal/layout"
	"handoff/internal/plan"
	"handoff/internal/train"
)

// Runner runs jobs on one device. Handoff's binaries make one around the backend that they hold;
// other programs run jobs through package workers.
type Runner struct {
	// Backend returns the device's backend for a precision, "fp32" or "bf16".
	Backend func(ctx context.Context, precision string) (plan.Backend, error)
}

type kind struct {
	spec job.Spec
	run  job.Handler
}

func (r Runner) kinds() []kind {
	return []kind{
		{images.Spec{}, prepare},
		{splitting.Spec{}, split},
		{train.Spec{}, r.train},
		{train.ExtractSpec{}, r.extract},
		{train.PosthocSpec{}, r.posthoc},
		{expert.Spec{}, answer},
		{imported.Spec{}, importStage},
		{evaluation.Spec{}, evaluate},
		{layout.ReportSpec{}, report},
	}
}

// Kinds returns the version of each kind of job that the runner can run.
func (r Runner) Kinds() map[string]int {
	versions := map[string]int{}
	for _, k := range r.kinds() {
		name, version := k.spec.Kind()
		versions[name] = version
	}
	return versions
}

// Run runs one job.
func (r Runner) Run(ctx context.Context, j job.Job, env job.Env) error {
	for _, k := range r.kinds() {
		if name, version := k.spec.Kind(); name == j.Kind && version == j.Version {
			return k.run(ctx, j, env)
		}
	}
	return fmt.Errorf("this release cannot run version %d of a %s job", j.Version, j.Kind)
}
