// Package jobs lets a program run Handoff's jobs, on the CPU.
//
// A worker runs each job in a child process, its runner, and by default that is a second copy of
// the worker's own program. Such a program calls [ServeIfRunner] before it does anything else.
package jobs

import (
	"context"

	"handoff/internal/cpu"
	"handoff/internal/job"
	"handoff/internal/kinds"
	"handoff/internal/layout"
	"handoff/internal/plan"
	"handoff/internal/runner"
)

// ServeIfRunner returns at once, unless a worker has started this process as its runner. Then it
// runs the jobs that the worker sends, and never returns. Call it first in main, or in TestMain.
func ServeIfRunner() {
	runner.ServeIfChild(func() (runner.Config, error) {
		all := everyKind(cpu.Backend{})
		return runner.Config{Handler: all.Run, Kinds: all.Versions(), Device: job.CPU, DeviceName: cpu.ProcessorName()}, nil
	})
}

func everyKind(backend cpu.Backend) kinds.Set {
	set := kinds.OnCPU(func(context.Context, string) (plan.Backend, error) { return backend, nil })
	return append(set, kinds.Kind{Spec: layout.ReportSpec{}, Run: report})
}
