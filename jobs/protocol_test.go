package jobs_test

import (
	"fmt"
	"maps"
	"math"
	"path/filepath"
	"reflect"
	"slices"
	"testing"

	"handoff/internal/dataset"
	"handoff/internal/dataset/datatest"
	"handoff/internal/format/safetensors"
	"handoff/internal/jobs/job/jobtest"
)

func TestTestRowsMayComeFromTheTrainingFile(t *testing.T) {
	o := runText(t, twoNets, "data={source: cifar10, holdout: 10, test_from: train, test_size: 20, corrupt: [test]}",
		"data.path="+datatest.CIFAR10(t, 60, 24), "data.noisy_labels="+datatest.NoisyLabels(t, 60, 10, 0.9), "train.epochs=1")
	data, err := dataset.Load(t.Context(), jobtest.NewEnv(t, map[string]jobtest.Result{dataset.SplitInput: o.results["split seed=0"]}))
	if err != nil {
		t.Fatal(err)
	}
	all := slices.Compact(slices.Sorted(slices.Values(slices.Concat(data.Train.Rows, data.Holdout.Rows, data.Test.Rows))))
	if data.Test.Len() != 20 || data.Train.Len() != 30 || len(all) != 60 || all[59] != 59 || slices.Equal(data.Test.Labels, data.Test.Truth) {
		t.Errorf("the test rows are %v with the labels %v, and all rows %v", data.Test.Rows, data.Test.Labels, all)
	}
}

func TestAClassifierMaySkipTheBorrowedRows(t *testing.T) {
	sameWeights := func(a, b map[string]safetensors.Tensor) bool {
		return maps.EqualFunc(a, b, func(x, y safetensors.Tensor) bool { return slices.Equal(x.Data, y.Data) })
	}
	glyphs := "data={source: glyphs, glyphs: {train: 100, test: 60}, holdout: 10, holdout_from: test}"
	plain, borrowing := runText(t, twoNets, glyphs), runText(t, twoNets, glyphs, "data.borrow_test=30", "models.second.data.skip_borrowed=true")
	if !sameWeights(plain.weights("first"), borrowing.weights("second")) || sameWeights(plain.weights("first"), borrowing.weights("first")) {
		t.Error("only the model that skips the borrowed rows should be as if there were none")
	}
}

const deferToGroups = `
data: {source: gaussians, gaussians: {train: 400, test: 200}, holdout: 100}
train: {epochs: 3, batch_size: 50, lr: 0.02}
models: {net: {arch: linear}, other: {arch: mlp}}
expert: {kind: groups, accuracy: {0: 0.6, 1: 0.95}}
defer: {model: net, methods: [lce]}
`

func TestDrawsGiveTheMeanOverRedraws(t *testing.T) {
	mean, each := runText(t, deferToGroups, "expert.draws=4", "report.metric=area@0.5"), runText(t, deferToGroups, "sweep.expert.redraw=[0, 1, 2, 3]")
	first := runText(t, deferToGroups)
	for _, metric := range [][2]string{{"expert", "accuracy"}, {"lce", "area"}, {"lce", "auroc_mean"}, {"model-confidence", "area"}} {
		got, want := mean.mean(metric[0], metric[1]), each.mean(metric[0], metric[1])
		if !(math.Abs(got-want) < 1e-7) || got == first.mean(metric[0], metric[1]) {
			t.Errorf("%v is %v, where the redraws have the mean %v and the first has %v", metric, got, want, first.mean(metric[0], metric[1]))
		}
	}
}

// Comparing the two models' confidences is also a rule of cascades.
func TestOwnConfidenceIsRelativeConfidence(t *testing.T) {
	o := runText(t, deferToGroups, "expert={kind: model, model: other}", "cascade={models: [net, other], rules: [relative-confidence]}",
		"defer.methods=[{method: compare-confidence, own_confidence: true}]")
	if own, rule := o.mean("compare-confidence", "area"), o.mean("relative-confidence", "area"); own != rule || own == o.mean("model-confidence", "area") {
		t.Errorf("the method has the area %v, and the rule %v", own, rule)
	}
}

func TestAMethodStartsFromAnother(t *testing.T) {
	o := runText(t, deferToGroups, "defer.methods=[lce, {method: lce, name: still, start_from: lce, alpha: [0, 0.5], train: {lr: 0}}]")
	if !reflect.DeepEqual(o.weights("lce")["fc.weight"], o.weights("still-alpha-0.5")["fc.weight"]) {
		t.Error("at a rate of 0, the weights are not those that the method started from")
	}
	if !o.warned("still chooses alpha for system_accuracy, but the verdict compares area") {
		t.Errorf("the warnings are %q", o.plan.Warnings)
	}
	for _, agree := range []string{"report.metric=system_accuracy", "defer.methods.0.tune_for=area"} {
		if o := runText(t, deferToGroups, "defer.methods=[{method: lce, alpha: [0, 1]}]", agree); len(o.plan.Warnings) > 0 {
			t.Errorf("with %s the warnings are %q", agree, o.plan.Warnings)
		}
	}
}

// Each row is a category of its own, and a fifth of its votes are wrong. A net can learn one draw by
// heart. Over many it can do no better than the entropy of that fifth, which is 0.5.
func TestResampledVotesCannotBeLearntByHeart(t *testing.T) {
	table := []byte("name,label,no,yes\n")
	for row := range 400 {
		table = fmt.Appendf(table, "row%d,%d,%d,%d\n", row, row%2, 4-row%2*3, 1+row%2*3)
	}
	text := `data: {source: csv, label: label, categorical: name, features: name, path: ` + datatest.Write(t, filepath.Join(t.TempDir(), "t.csv"), table) + `}
train: {epochs: 60, batch_size: 100, optimizer: adam, lr: 0.1}
models: {net: {arch: linear}}
expert: {kind: votes, column: ["no", "yes"]}
defer: {model: net, methods: [compare-confidence]}
`
	const second = "train expert-correct seed=0"
	if once, anew := runText(t, text).finalLoss(second), runText(t, text, "expert.resample=true").finalLoss(second); !(once < 0.05 && anew > 0.42 && anew < 0.62) {
		t.Errorf("the loss is %v with one draw, and %v with one for each epoch", once, anew)
	}
}
