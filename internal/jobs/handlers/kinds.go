// Package handlers runs each kind of job: a spec and inputs in, artifacts out. It knows nothing of
// queues or stores. The report is left to package jobs, because a binary that imports its plotting
// library carries 4 MB of fonts.
package handlers

import (
	"context"
	"fmt"

	"handoff/internal/dataset/prepare"
	"handoff/internal/dataset/split"
	"handoff/internal/deferral/imported"
	"handoff/internal/deferral/logged"
	"handoff/internal/jobs/command"
	"handoff/internal/jobs/job"
	"handoff/internal/nn/lowered"
)

// Backend returns a device's backend for a precision, "fp32" or "bf16". Its ctx is the job's.
type Backend func(ctx context.Context, precision string) (lowered.Backend, error)

// Kind is one kind of job, as its spec names it, and what runs it.
type Kind struct {
	spec job.Spec
	run  job.Handler
}

// NewKind returns the kind whose jobs have a spec of type S.
func NewKind[S job.Spec](run func(context.Context, S, job.Env) error) Kind {
	return Kind{*new(S), func(ctx context.Context, j job.Job, env job.Env) error {
		var spec S
		if err := j.Decode(&spec); err != nil {
			return err
		}
		return run(ctx, spec, env)
	}}
}

// Set is the kinds that one runner offers.
type Set []Kind

// OnDevice returns the kinds that run on a sweep's device. They are all that a GPU is given.
func OnDevice(b Backend) Set { return Set{NewKind(b.train), NewKind(b.extract)} }

// OnCPU returns every kind but the report.
func OnCPU(b Backend) Set {
	return append(OnDevice(b), Set{
		selfRunning[prepare.Spec](),
		selfRunning[split.Spec](),
		NewKind(b.posthoc),
		NewKind(answer),
		selfRunning[imported.Spec](),
		selfRunning[logged.Spec](),
		selfRunning[command.Spec](),
		selfRunning[imported.ScoresSpec](),
		NewKind(runEvaluation),
	}...)
}

// selfRunning returns the kind of a spec that needs nothing but its job's inputs.
func selfRunning[S interface {
	job.Spec
	Run(context.Context, job.Env) error
}]() Kind {
	return NewKind(func(ctx context.Context, spec S, env job.Env) error { return spec.Run(ctx, env) })
}

// Versions returns the version of each kind, by name.
func (s Set) Versions() map[string]int {
	versions := map[string]int{}
	for _, k := range s {
		name, version := k.spec.Kind()
		versions[name] = version
	}
	return versions
}

// Run runs one job.
func (s Set) Run(ctx context.Context, j job.Job, env job.Env) error {
	for _, k := range s {
		if name, version := k.spec.Kind(); name == j.Kind && version == j.Version {
			return k.run(ctx, j, env)
		}
	}
	return fmt.Errorf("this release cannot run version %d of a %s job", j.Version, j.Kind)
}
