package bundle

import (
	"encoding/json"
	"fmt"
	"math"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"handoff/internal/dataset"
	"handoff/internal/deferral"
	"handoff/internal/deferral/stage"
	"handoff/internal/nn/cpu"
	"handoff/internal/nn/graph"
	"handoff/internal/nn/lowered"
)

// recorded returns the test rows' labels, what each named stage said on them in the sweep, and the
// scores of those that have their own.
func (f finished) recorded(t *testing.T) ([]int32, map[string][]deferral.Output, map[string][]float64) {
	t.Helper()
	run := f.layout(t).Points[0].Runs[0]
	data, err := dataset.Load(t.Context(), f.results.Env(t, run.Data))
	if err != nil {
		t.Fatal(err)
	}
	outputs, scores := map[string][]deferral.Output{}, map[string][]float64{}
	for _, m := range run.Models {
		in := f.results.Env(t, map[string]string{"stage": m.Stage})
		scores[m.Name], _ = stage.ReadScores(t.Context(), in, "stage", stage.Test, data.Test.Len(), len(data.Info.Tasks))
		reader, err := stage.Open(t.Context(), in, "stage")
		if err == nil {
			var outcome deferral.Outcome
			outcome, err = reader.Outcome(t.Context(), stage.Test, data.Test.Labels)
			for row := range outcome.Len() {
				outputs[m.Name] = append(outputs[m.Name], outcome.At(row))
			}
		}
		if err != nil {
			t.Fatal(err)
		}
	}
	return data.Test.Labels, outputs, scores
}

// checkRepeats holds predict on the test file to the evaluation: the same number of rows deferred,
// the same number right, and each answer that of the stage that gave it, to the last bit.
func (f finished) checkRepeats(t *testing.T, choice Choice, input string) []Decision {
	t.Helper()
	b := f.export(t, choice)
	decisions := predict(t, b, Options{}, input)
	labels, outputs, scores := f.recorded(t)
	if len(decisions) != len(labels) {
		t.Fatalf("%d decisions for %d labels", len(decisions), len(labels))
	}
	rows, split := float64(len(labels)/len(b.Tasks)), false
	for task, policy := range b.Policies {
		var deferred, right float64
		// A joint method's network is the one whose scores these are, to the last bit.
		first := b.Stages[0]
		if len(policy.Scorers) > 0 && policy.Scorers[0].Stored == policy.Stages[0] {
			first, split = networkWithScores(t, scores, decisions, task, len(b.Tasks)), true
		}
		for i := task; i < len(decisions); i += len(b.Tasks) {
			d, said := decisions[i], outputs[decisions[i].Stage][i]
			if !d.Deferred {
				said = outputs[first][i]
			}
			if d.Answered && (d.Answer != b.Classes[said.Answer] || d.Confidence != said.Confidence) {
				t.Fatalf("%+v, and in the sweep %s said %+v", d, d.Stage, said)
			}
			if right += said.Quality; d.Deferred {
				deferred++
			}
		}
		if !(math.Abs(deferred/rows-float64(policy.Test.DeferralRate)) < 1e-9 && math.Abs(right/rows-float64(policy.Test.Accuracy)) < 1e-9) {
			t.Errorf("task %d defers %v with accuracy %v; the evaluation had %v and %v", task, deferred/rows, right/rows, policy.Test.DeferralRate, policy.Test.Accuracy)
		}
		split = split || slices.ContainsFunc(decisions, func(d Decision) bool { return d.Stage != decisions[0].Stage })
	}
	if !split {
		t.Errorf("the deferral rate is %v, so the scores were not put to the test", b.Policies[0].Test.DeferralRate)
	}
	return decisions
}

func networkWithScores(t *testing.T, scores map[string][]float64, decisions []Decision, task, tasks int) string {
	t.Helper()
	for name, stored := range scores {
		same := stored != nil
		for i := task; same && i < len(stored); i += tasks {
			same = stored[i] == decisions[i].Score
		}
		if same {
			return name
		}
	}
	t.Fatalf("no network had the scores of task %d in the sweep", task)
	return ""
}

const tables = `
train: {epochs: 6, optimizer: adam, lr: 0.02}
data: {source: csv, path: train.csv, test_path: test.csv, holdout: 300, calibration: 300, `

func TestCascadesRepeatTheEvaluation(t *testing.T) {
	dir := writeTables(t)
	f := runSweep(t, dir, tables+`label: [ill, old], features: [x, y, site]}
models:
  small: {arch: linear, train: {temperature_scaling: true}}
  large: {arch: mlp, hidden: [16]}
expert: {kind: classes, first: 2, accuracy: 0.99}
cascade:
  models: [small, large, expert]
  rules: [confidence, entropy, margin, diff-01, diff-prob, max-prob]
  targets: [{max_deferral: 0.5}, {cost: 0.4}]
`)
	for _, method := range []string{"confidence", "entropy", "margin", "diff-01", "diff-prob", "max-prob"} {
		for _, target := range []string{"max_deferral=0.5", "cost"} {
			t.Run(method+" "+target, func(t *testing.T) {
				f.checkRepeats(t, Choice{Method: method, Target: target}, filepath.Join(dir, "test.csv"))
			})
		}
	}
}

func TestFittedRulesOnClassifiersRepeatTheEvaluation(t *testing.T) {
	dir := writeTables(t)
	for _, input := range []string{"features: [x, y, site]", "text: note"} {
		arch := map[bool][2]string{true: {"linear", "mlp, hidden: [16]"}, false: {"textcnn, embedding: 2, filters: 1", "textcnn, embedding: 4, filters: 4"}}[input[0] == 'f']
		f := runSweep(t, dir, tables+fmt.Sprintf(`label: ill, group: site, %s}
models: {small: {arch: %s, cost: 1}, large: {arch: %s, cost: 3}}
expert: {kind: groups, accuracy: {a: 0.99, b: 0.7}, cost: 20}
cascade: {models: [small, large, expert], rules: [chain, chain-skip, input-router], targets: [{max_cost: 12}]}
`, input, arch[0], arch[1]))
		for _, method := range []string{"chain", "chain-skip", "input-router"} {
			t.Run(input+" "+method, func(t *testing.T) {
				f.checkRepeats(t, Choice{Method: method}, filepath.Join(dir, "test.csv"))
			})
		}
	}
}

func TestMethodsOfDeferringRepeatTheEvaluation(t *testing.T) {
	dir := writeTables(t)
	methods := []string{"lce", "cost-sensitive", "lsh", "mixture-of-experts", "one-vs-all", "realizable", "asymmetric-softmax", "triage",
		"lce-two-step", "lce-impute", "compare-confidence", "model-confidence", "learned-oracle"}
	f := runSweep(t, dir, tables+`label: ill, features: [x, y, site], group: site}
models: {small: {arch: mlp, hidden: [8], train: {temperature_scaling: true}}}
expert: {kind: groups, accuracy: {a: 0.98, b: 0.4}}
defer:
  model: small
  targets: [{max_deferral: 0.3}]
  methods: [`+strings.Join(methods, ", ")+`]
`)
	for _, method := range methods {
		t.Run(method, func(t *testing.T) {
			decisions := f.checkRepeats(t, Choice{Method: method, Target: "own"}, filepath.Join(dir, "test.csv"))
			if never := slices.ContainsFunc(decisions, func(d Decision) bool { return math.IsInf(d.Score, -1) }); never != (method == "lsh") {
				t.Errorf("some input is never deferred: %v", never)
			}
		})
	}
	f.checkRepeats(t, Choice{Method: "lce"}, filepath.Join(dir, "test.csv"))

	// This is what `export --json` of the first release prints.
	for method, score := range map[string]string{
		"lsh":                `{"own":true,"expert_model":2}`,
		"compare-confidence": `{"rejector":2,"minus_confidence":true}`,
	} {
		want := `[{"name":"small","model":0,"score":` + score + `},{"name":"expert","model":1}]`
		if got, err := json.Marshal(f.export(t, Choice{Method: method}).Summaries()[0].Stages); err != nil || string(got) != want {
			t.Errorf("the stages of %s are %s (%v), want %s", method, got, err, want)
		}
	}
}

func TestEachTaskKeepsItsOwnAlpha(t *testing.T) {
	dir := writeTables(t)
	f := runSweep(t, dir, tables+`label: [ill, old], features: [x, y, site], group: site}
models: {small: {arch: mlp, hidden: [8]}}
expert: {kind: groups, accuracy: {a: 0.9, b: 0.7}}
defer: {model: small, methods: [{method: lce, alpha: [0, 0.5, 1, 3]}]}
`)
	f.checkRepeats(t, Choice{Method: "lce"}, filepath.Join(dir, "test.csv"))
}

func TestTextRepeatsTheEvaluation(t *testing.T) {
	dir := writeTables(t)
	f := runSweep(t, dir, tables+`label: ill, text: note}
models: {small: {arch: textcnn, embedding: 4, filters: 4}}
expert: {kind: answers, column: doctor}
defer: {model: small, methods: [compare-confidence]}
`)
	f.checkRepeats(t, Choice{Method: "compare-confidence"}, filepath.Join(dir, "test.csv"))
}

func TestImportedStagesRepeatTheEvaluation(t *testing.T) {
	dir := writeTables(t)
	f := runSweep(t, dir, tables+`label: ill, features: [x, y]}
models:
  theirs: {predictions: {train: theirs-train.npy, test: theirs-test.npy}}
  ours: {arch: mlp, hidden: [16]}
cascade: {models: [theirs, ours], rules: [diff-prob], targets: [{max_deferral: 0.4}]}
`)
	choice := Choice{Method: "diff-prob"}
	first := f.checkRepeats(t, choice, filepath.Join(dir, "theirs-test.npy"))
	if slices.ContainsFunc(first, func(d Decision) bool { return d.Answered == d.Deferred }) {
		t.Error("a deferred input has an answer, though only probabilities were given")
	}
	_, outputs, _ := f.recorded(t)
	for i, d := range predict(t, f.export(t, choice), Options{Stage: "ours"}, filepath.Join(dir, "test.csv")) {
		if !d.Answered || d.Stage != "ours" || d.Confidence != outputs["ours"][i].Confidence {
			t.Fatalf("entering at the last stage gave %+v", d)
		}
	}
}

// counting counts the images that a backend is given.
type counting struct {
	lowered.Backend
	lowered.Session
	images *int
}

func (c counting) Open(plans []*lowered.Plan, pinned []byte) (session lowered.Session, err error) {
	c.Session, err = c.Backend.Open(plans, pinned)
	return c, err
}

func (c counting) Run(p *lowered.Plan, feeds lowered.Feeds) error {
	*c.images += len(feeds[graph.FeedRows].Ints)
	return c.Session.Run(p, feeds)
}

func imageCascade(small, large string) string {
	return fmt.Sprintf(`
data: {source: npy, path: ., holdout: 100, calibration: 100}
train: {epochs: 1, batch_size: 32, optimizer: adam, lr: 0.01}
models: {small: %s, large: %s}
cascade: {models: [small, large], rules: [confidence], targets: [{cost: 0}]}
`, small, large)
}

func TestALaterStageSeesOnlyDeferredImages(t *testing.T) {
	const images = maxBatchRows + 37
	dir := writeImages(t, 600, images, 8)
	f := runSweep(t, dir, imageCascade("{arch: mlp, hidden: [2]}", "{arch: resnet8, width: 4, train: {epochs: 4}}"))
	input := filepath.Join(dir, "test_x.npy")
	var confidences []float64
	_, outputs, _ := f.recorded(t)
	for _, said := range outputs["small"] {
		confidences = append(confidences, said.Confidence)
	}
	slices.Sort(confidences)
	choice := Choice{Confidence: &confidences[images/3]}
	decisions := f.checkRepeats(t, choice, input)
	deferred := len(slices.DeleteFunc(decisions, func(d Decision) bool { return !d.Deferred }))

	seen := 0
	predict(t, f.export(t, choice), Options{Backend: counting{Backend: cpu.Backend{Threads: 1}, images: &seen}}, input)
	const padding = 2 * 128 // each network's last batch may be filled up
	if seen < images+deferred || seen > images+deferred+padding {
		t.Errorf("the networks saw %d images, want %d and the %d that were deferred", seen, images, deferred)
	}
}

// BenchmarkPredict times a ResNet-8 -> ResNet-56 cascade at thresholds that defer ever more images.
func BenchmarkPredict(b *testing.B) {
	const images = 2000
	dir := writeImages(b, 264, images, 32)
	f, input := runSweep(b, dir, imageCascade("{arch: resnet8}", "{arch: resnet56}")), filepath.Join(dir, "test_x.npy")
	var scores []float64
	for _, d := range predict(b, f.export(b, Choice{Threshold: new(math.Inf(1))}), Options{}, input) {
		scores = append(scores, d.Score)
	}
	slices.Sort(scores)
	scores = slices.Insert(scores, 0, math.Inf(-1))
	for _, percent := range []int{0, 10, 25, 50, 100} {
		bundle := f.export(b, Choice{Threshold: &scores[images-images*percent/100]})
		b.Run(fmt.Sprint("deferring=", percent), func(b *testing.B) {
			var decisions []Decision
			for b.Loop() {
				decisions = predict(b, bundle, Options{}, input)
			}
			b.ReportMetric(float64(len(slices.DeleteFunc(decisions, func(d Decision) bool { return !d.Deferred })))/images, "deferred")
			b.ReportMetric(images*float64(b.N)/b.Elapsed().Seconds(), "images/s")
		})
	}
}
