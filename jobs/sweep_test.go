package jobs_test

import (
	"bytes"
	"encoding/csv"
	"math"
	"slices"
	"strconv"
	"strings"
	"testing"

	"handoff/internal/jobs/job"
	"handoff/internal/jobs/job/jobtest"
	"handoff/internal/nn/cpu"
	"handoff/internal/pipeline/config"
	"handoff/internal/pipeline/planner"
	"handoff/jobs"
)

// outcome is a sweep that has run in memory.
type outcome struct {
	t       *testing.T
	plan    *planner.Plan
	results map[string]jobtest.Result // by key, and by label
}

func runText(t *testing.T, text string, overrides ...string) outcome {
	t.Helper()
	return runConfig(t, config.Source{Name: "sweep.yaml", Text: []byte(text)}, overrides...)
}

// runConfig runs every job of a sweep.
func runConfig(t *testing.T, src config.Source, overrides ...string) outcome {
	t.Helper()
	t.Setenv("HANDOFF_CACHE", t.TempDir())
	sweep, err := config.Load(src, overrides)
	if err != nil {
		t.Fatal(err)
	}
	o := outcome{t: t, results: map[string]jobtest.Result{}}
	if o.plan, err = planner.New(t.Context(), sweep, planner.Options{Device: job.CPU}); err != nil {
		t.Fatal(err)
	}
	for _, upload := range o.plan.Graph.Uploads {
		env := jobtest.NewEnv(t, nil)
		if err := upload.Pack(t.Context(), env); err != nil {
			t.Fatal(err)
		}
		o.results[upload.Key] = env.Out
	}
	runner := jobs.EveryKind(cpu.Backend{Threads: 1})
	for _, n := range o.plan.Graph.Nodes {
		env := jobtest.NewEnv(t, map[string]jobtest.Result{})
		for name, key := range n.Job.Inputs {
			env.In[name] = o.results[key]
		}
		if err := runner.Run(t.Context(), n.Job, env); err != nil {
			t.Fatalf("%s: %v", n.Label, err)
		}
		o.results[n.Key], o.results[n.Label] = env.Out, env.Out
	}
	return o
}

// mean returns a metric's mean over the seeds, points and tasks, for all rows together. It fails
// the test if the method lacks the metric.
func (o outcome) mean(method, metric string) float64 {
	o.t.Helper()
	rows, err := csv.NewReader(bytes.NewReader(o.results["report"]["metrics.csv"])).ReadAll()
	if err != nil {
		o.t.Fatal(err)
	}
	var sum, n float64
	for _, row := range rows[1:] {
		cell := func(column string) string { return row[slices.Index(rows[0], column)] }
		if value, err := strconv.ParseFloat(cell("value"), 64); err == nil && cell("method") == method && cell("metric") == metric && cell("group") == "" {
			sum, n = sum+value, n+1
		}
	}
	if n == 0 || math.IsNaN(sum) {
		o.t.Fatalf("%s has no %s", method, metric)
	}
	return sum / n
}

func (o outcome) warned(part string) bool {
	return slices.ContainsFunc(o.plan.Warnings, func(w string) bool { return strings.Contains(w, part) })
}
