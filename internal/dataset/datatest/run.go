// Package datatest writes small generated data sets in each real file format, and runs the data
// jobs of a plan in memory, for tests.
package datatest

import (
	"context"
	"testing"

	"handoff/internal/dataset/prepare"
	"handoff/internal/dataset/split"
	"handoff/internal/jobs/job"
	"handoff/internal/jobs/job/jobtest"
)

// Results is the files of uploads and jobs, by key.
type Results map[string]jobtest.Result

// Run packs the uploads of a graph and runs its prepare and split jobs. It leaves other jobs alone.
func Run(t testing.TB, graph job.Graph) (Results, error) {
	t.Helper()
	results := Results{}
	for _, upload := range graph.Uploads {
		env := jobtest.NewEnv(t, nil)
		if err := upload.Pack(t.Context(), env); err != nil {
			return nil, err
		}
		results[upload.Key] = env.Out
	}
	for _, node := range graph.Nodes {
		env := results.Env(t, node.Job.Inputs)
		var err error
		switch node.Job.Kind {
		case "prepare":
			err = run(t, new(prepare.Spec), node.Job, env)
		case "split":
			err = run(t, new(split.Spec), node.Job, env)
		default:
			continue
		}
		if err != nil {
			return nil, err
		}
		results[node.Key] = env.Out
	}
	return results, nil
}

type runner interface {
	Run(context.Context, job.Env) error
}

func run(t testing.TB, spec runner, j job.Job, env job.Env) error {
	if err := j.Decode(spec); err != nil {
		return err
	}
	return spec.Run(t.Context(), env)
}

// Env returns the environment of a job with the given inputs.
func (r Results) Env(t testing.TB, inputs map[string]string) *jobtest.Env {
	t.Helper()
	in := map[string]jobtest.Result{}
	for name, key := range inputs {
		in[name] = r[key]
	}
	return jobtest.NewEnv(t, in)
}
