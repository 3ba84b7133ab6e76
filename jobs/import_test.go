package jobs_test

import (
	"fmt"
	"math"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"handoff/internal/dataset/datatest"
	"handoff/internal/fault"
	"handoff/internal/format/npy"
	"handoff/internal/jobs/job"
	"handoff/internal/pipeline/config"
	"handoff/internal/pipeline/planner"
)

// theirFiles writes a data set of the source npy whose one feature is the label, and the predictions
// of two models. The small one is wrong, and unsure, on every fourth row; the large one on every
// tenth test row, and on no training row.
func theirFiles(t *testing.T, train, test int) string {
	dir := t.TempDir()
	for part, rows := range map[string]int{"train": train, "test": test} {
		var labels, answers []int32
		var features, logits []float32
		for row := range rows {
			label, small := int32(row*7/3%3), make([]float32, 3)
			if small[label] = 9; row%4 == 0 {
				small[label], small[(label+1)%3] = 0, 1
			}
			labels, features, logits, answers = append(labels, label), append(features, float32(label)), append(logits, small...), append(answers, label)
			if part == "test" && row%10 == 1 {
				answers[row] = (label + 1) % 3
			}
		}
		datatest.Write(t, filepath.Join(dir, part+"_x.npy"), npy.Encode([]int{rows, 1}, features))
		datatest.Write(t, filepath.Join(dir, part+"_y.npy"), npy.Encode([]int{rows}, labels))
		datatest.Write(t, filepath.Join(dir, "small-"+part+".npy"), npy.Encode([]int{rows, 3}, logits))
		datatest.Write(t, filepath.Join(dir, "large-"+part+".npy"), npy.Encode([]int{rows}, answers))
	}
	return dir
}

const theirModels = `
data: {source: npy, path: ., holdout: 200}
train: {epochs: 20, optimizer: adam, lr: 0.05}
models:
  small: {predictions: {train: small-train.npy, test: small-test.npy}}
  ours: {arch: mlp}
  large: {predictions: {train: large-train.npy, test: large-test.npy}, cost: 20}
`

func TestImportedAndTrainedStagesMix(t *testing.T) {
	o := runConfig(t, config.Source{Name: "sweep.yaml", Dir: theirFiles(t, 600, 200), Text: []byte(theirModels + `
cascade: {models: [small, ours, large], rules: [confidence]}`)})
	for name, want := range map[string]float64{"model:small": 0.75, "model:ours": 1, "model:large": 0.9} {
		if got := o.mean(name, "accuracy"); got != want {
			t.Errorf("%s has the accuracy %v, want %v", name, got, want)
		}
	}
	notes := strings.Join(o.plan.Notes, "\n")
	if !strings.Contains(notes, "small-train.npy was read as logits: 600 rows") || !strings.Contains(notes, "large-test.npy was read as plain answers") {
		t.Errorf("the notes are:\n%s", notes)
	}
}

func TestAnImportedModelDefersToAnImportedExpert(t *testing.T) {
	o := runConfig(t, config.Source{Name: "sweep.yaml", Dir: theirFiles(t, 600, 200), Text: []byte(theirModels + `
expert: {kind: model, model: large}
defer: {model: small, second_model: ours, methods: [compare-confidence]}`)})
	// The tuned threshold defers just the unsure rows, on none of which the expert errs.
	if accuracy, coverage := o.mean("model-confidence", "system_accuracy"), o.mean("model-confidence", "coverage"); accuracy != 1 || coverage != 0.75 {
		t.Errorf("the accuracy is %v at coverage %v, want 1 at 0.75", accuracy, coverage)
	}
	if got := o.mean("compare-confidence", "system_accuracy"); !(got >= 0.9) {
		t.Errorf("with a second net that learnt from the expert's training rows, the accuracy is %v", got)
	}
}

func TestConfidencesKeepDoublePrecision(t *testing.T) {
	// In single precision all four confidences would tie at 1, and the area would be 0.75.
	dir := t.TempDir()
	datatest.Write(t, filepath.Join(dir, "y.csv"), []byte("1\n1\n0\n0\n"))
	datatest.Write(t, filepath.Join(dir, "small.npy"), npy.Encode([]int{4, 2}, []float32{20, 0, 21, 0, 22, 0, 23, 0}))
	o := runConfig(t, config.Source{Name: "sweep.yaml", Dir: dir, Text: []byte(`
data: {source: labels, path: y.csv, holdout: 0}
models: {small: {predictions: small.npy}, large: {predictions: y.csv}}
cascade: {models: [small, large], rules: [confidence]}`)})
	if got := o.mean("confidence", "area"); !(math.Abs(got-0.875) < 1e-12) {
		t.Errorf("the area is %v, want 0.875", got)
	}
}

func TestRowsKeepTheirLabelsAcrossTheBlocksOfAnUpload(t *testing.T) {
	const rows, classes = 2500, 900
	labels, p := make([]int32, rows), make([]float32, rows*classes)
	for row := range labels {
		labels[row] = int32(row % (classes - 1)) // the labels never show the last class
		p[row*classes+int(labels[row])] = 1
	}
	dir := t.TempDir()
	datatest.Write(t, filepath.Join(dir, "y.npy"), npy.Encode([]int{rows}, labels))
	datatest.Write(t, filepath.Join(dir, "p.npy"), npy.Encode([]int{rows, classes}, p))
	o := runConfig(t, config.Source{Name: "sweep.yaml", Dir: dir, Text: []byte(`
data: {source: labels, path: y.npy}
models: {small: {predictions: p.npy}, large: {predictions: y.npy}}
cascade: {models: [small, large], rules: [confidence]}`)})
	if got := o.mean("model:small", "accuracy"); got != 1 {
		t.Errorf("the accuracy is %v, want 1", got)
	}
}

func planImports(t *testing.T, dir, text string, allowAbsent bool, overrides ...string) (*planner.Plan, error) {
	t.Setenv("HANDOFF_CACHE", t.TempDir())
	t.Chdir(dir)
	sweep, err := config.Load(config.Source{Name: "sweep.yaml", Dir: dir, Text: []byte(text)}, overrides)
	if err != nil {
		return nil, err
	}
	return planner.New(t.Context(), sweep, planner.Options{Device: job.CPU, AllowAbsent: allowAbsent})
}

func TestImportsArePlannedByContentOrWithoutTheFiles(t *testing.T) {
	const text = theirModels + "cascade: {models: [small, large]}"
	var keys [3][]string
	for i, dir := range []string{theirFiles(t, 600, 50), theirFiles(t, 600, 50), t.TempDir()} {
		plan, err := planImports(t, dir, text, true, "data.path="+filepath.Join(dir, []string{".", ".", "absent"}[i]))
		if err != nil || plan.Provisional != (i == 2) {
			t.Fatalf("planning in folder %d gave %+v, %v", i, plan, err)
		}
		for _, n := range plan.Graph.Nodes {
			if n.Job.Kind == "import" {
				keys[i] = append(keys[i], n.Key)
			}
		}
	}
	if len(keys[0]) != 2 || !slices.Equal(keys[0], keys[1]) || len(keys[2]) != 2 {
		t.Errorf("the import jobs are %q", keys)
	}
}

func TestImportsThatCannotServeAreRefused(t *testing.T) {
	dir := theirFiles(t, 600, 50)
	const expert = "expert={kind: model, model: large}"
	for says, overrides := range map[string][]string{
		"models.small.arch: does not apply":              {"models.small.arch=mlp"},
		"models.small.train: does not apply":             {"models.small.train.epochs=3"},
		"gone.npy: no such file":                         {"models.small.predictions.test=gone.npy"},
		"has 600 rows, but there are 50 test rows":       {"models.small.predictions.test=small-train.npy"},
		"or set data.holdout_from: test":                 {"models.small.predictions=small-test.npy"},
		"holds plain answers, which only the last stage": {"cascade.models=[large, small]"},
		"lce trains the model":                           {expert, "defer={model: small}"},
		"as defer.second_model":                          {expert, "defer={model: small, methods: [learned-oracle]}"},
		"expert.group: trains":                           {"expert={kind: model, model: large, group: a}"},
		"lce needs the expert's answers on training rows": {expert, "defer={model: ours}", "data.holdout_from=test", "data.holdout=10",
			"models.large.predictions=large-test.npy"},
	} {
		_, err := planImports(t, dir, theirModels+"cascade: {models: [small, large]}", false, overrides...)
		if !fault.IsInput(err) || !strings.Contains(fmt.Sprint(err), says) {
			t.Errorf("%q gave %v, want %q", overrides, err, says)
		}
	}
}
