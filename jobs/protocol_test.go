package jobs_test

import (
	"maps"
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
