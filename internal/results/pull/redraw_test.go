package pull_test

import (
	"encoding/json"
	"fmt"
	"math"
	"syscall"
	"testing"

	"handoff/internal/deferral"
	"handoff/internal/deferral/evaluate"
	"handoff/internal/deferral/evaluate/evaluatetest"
	"handoff/internal/deferral/stage"
	"handoff/internal/jobs/job"
	"handoff/internal/jobs/job/jobtest"
	"handoff/internal/pipeline/layout"
	"handoff/internal/results/pull"
	"handoff/internal/rng"
	"handoff/internal/storage"
	"handoff/internal/storage/ledger"
)

// cascadeOfOneSeed returns an evaluation of the nine default rules on 10,000 test rows, and its inputs.
func cascadeOfOneSeed(b *testing.B, seed int64) (*evaluatetest.World, evaluate.Spec) {
	r := rng.New(seed, "benchmark").Rand()
	w := evaluatetest.New(b, r, evaluatetest.Shape{Classes: 10, Holdout: 2000, Test: 10_000})
	cascade := &evaluate.Cascade{Stages: []evaluate.Stage{
		w.AddModel("small", 1, r, func(evaluatetest.Cell) float64 { return 2 }),
		w.AddModel("large", 4, r, func(evaluatetest.Cell) float64 { return 3 }),
	}}
	for _, rule := range deferral.Rules()[:9] {
		listed := evaluate.Rule{Name: rule.Name}
		if rule.Trained() {
			listed.Scores = []string{w.AddScores(rule.Name, func(evaluatetest.Cell) float64 { return r.NormFloat64() })}
		}
		cascade.Rules = append(cascade.Rules, listed)
	}
	return w, evaluate.Spec{Cascade: cascade}
}

// largeSweep stores a sweep of 100 points and three seeds. The points have the same results under
// keys of their own, so each is read and drawn by itself.
func largeSweep(b *testing.B) *ledger.Ledger {
	l, err := ledger.Open(b.Context(), b.TempDir())
	check(b, err)
	check(b, l.Init(b.Context()))
	var builder job.Builder
	put := func(files jobtest.Result) map[string]storage.Blob {
		blobs := map[string]storage.Blob{}
		for name, data := range files {
			blobs[name], err = l.PutBlob(b.Context(), data)
			check(b, err)
		}
		return blobs
	}
	finish := func(spec job.Spec, inputs map[string]string, files map[string]storage.Blob) string {
		key := builder.Add("job", spec, job.Light, inputs)
		check(b, l.Commit(b.Context(), ledger.Manifest{Key: key, Files: files}))
		return key
	}
	plan := layout.Layout{Keys: []string{"k"}}
	for k := range 100 {
		plan.Points = append(plan.Points, layout.Point{Label: fmt.Sprint("k=", k), Values: []string{fmt.Sprint(k)}})
	}
	for seed := range int64(3) {
		w, spec := cascadeOfOneSeed(b, seed)
		result, inputs := put(w.Files(spec)), map[string]string{}
		for name, files := range w.Inputs() {
			inputs[name] = finish(namedSpec{fmt.Sprint(name, seed)}, nil, put(files))
		}
		var history stage.History
		for epoch := range 30 {
			history.Epochs = append(history.Epochs, stage.Epoch{Loss: float64(2+seed) / math.Sqrt(float64(1+epoch)), LearningRate: 0.1})
		}
		data, err := json.Marshal(history)
		check(b, err)
		trained := finish(namedSpec{fmt.Sprint("train", seed)}, nil, put(jobtest.Result{stage.HistoryFile: data}))
		for k := range plan.Points {
			spec.Focus = []int{100 + k}
			plan.Points[k].Runs = append(plan.Points[k].Runs, layout.Run{
				Seed:        seed,
				Evaluations: []layout.Evaluation{{Key: finish(spec, inputs, result), Stages: []string{"small", "large"}}},
				Models:      []layout.Model{{Name: "small", Train: trained}, {Name: "large", Train: trained}},
			})
		}
	}
	graph := builder.Graph()
	graph.Name, graph.Config = "large", "name: large\n"
	graph.Layout, err = plan.Encode()
	check(b, err)
	_, err = l.Record(b.Context(), graph, "test")
	check(b, err)
	return l
}

// processorSeconds returns the time that the process has computed, which other programs hardly change.
func processorSeconds(b *testing.B) float64 {
	var usage syscall.Rusage
	check(b, syscall.Getrusage(syscall.RUSAGE_SELF, &usage))
	return float64(usage.Utime.Nano()+usage.Stime.Nano()) / 1e9
}

// BenchmarkReportOn100Points times what 'handoff report' does, from the store to the finished folder.
func BenchmarkReportOn100Points(b *testing.B) {
	l := largeSweep(b)
	for _, metric := range []string{"area", "area@0.3"} {
		b.Run(metric, func(b *testing.B) {
			before := processorSeconds(b)
			for b.Loop() {
				pulled, err := pull.Redraw(b.Context(), l, []string{"large"}, []string{"report.metric=" + metric}, b.TempDir())
				check(b, err)
				if len(pulled.Missing) > 0 || pulled.Points[99].Verdicts[0].Metric != metric {
					b.Fatalf("the report lacks %v, or is not in %s", pulled.Missing, metric)
				}
			}
			b.ReportMetric((processorSeconds(b)-before)/float64(b.N), "cpu-s/op")
		})
	}
}
