// Package jobs lets a program run Handoff's jobs, on the CPU.
//
// A worker runs each job in a child process, its runner, and by default that is a second copy of
// the worker's own program. Such a program calls [ServeIfRunner] before it does anything else.
//
// The kinds of job are in internal/jobs.
package jobs

import (
	"context"

	"handoff/internal/cluster/runner"
	"handoff/internal/jobs/handlers"
	"handoff/internal/jobs/job"
	"handoff/internal/nn/cpu"
	"handoff/internal/nn/lowered"
	"handoff/internal/pipeline/layout"
	"handoff/internal/results/report"
)

// ServeIfRunner returns at once, unless a worker has started this process as its runner. Then it
// runs the jobs that the worker sends, and never returns. Call it first in main, or in TestMain.
func ServeIfRunner() {
	runner.ServeIfChild(func() (runner.Config, error) {
		kernels, err := cpu.Kernels()
		all := everyKind(cpu.Backend{Kernels: kernels})
		return runner.Config{Handler: all.Run, Kinds: all.Versions(), Device: job.CPU, DeviceName: cpu.ProcessorName()}, err
	})
}

func everyKind(backend cpu.Backend) handlers.Set {
	set := handlers.OnCPU(func(context.Context, string) (lowered.Backend, error) { return backend, nil })
	return append(set, handlers.NewKind(func(ctx context.Context, spec layout.ReportSpec, env job.Env) error {
		return report.Build(ctx, spec, env, env, env.Report)
	}))
}
