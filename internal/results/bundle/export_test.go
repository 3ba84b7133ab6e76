package bundle

import (
	"bytes"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"handoff/internal/dataset/datatest"
	"handoff/internal/fault"
)

func TestChoosing(t *testing.T) {
	f := runSweep(t, writeTables(t), tables+`label: ill, features: [x, y], group: site}
seeds: [3, 4]
models:
  theirs: {predictions: {train: theirs-train.npy, test: theirs-test.npy}}
  ours: {arch: linear, train: {epochs: 1}}
expert: {kind: groups, accuracy: {a: 0.9, b: 0.7}}
cascade: {models: [theirs, expert], rules: [entropy, oracle-prob], targets: [{min_accuracy: 0.999}, {max_deferral: 0.5}]}
defer: {model: theirs, second_model: ours, methods: [group-oracle, compare-confidence]}
sweep: {expert.cost: [1, 2]}
`)
	run := func(method, target string) Choice {
		return Choice{Point: "expert.cost=2", Seed: "4", Method: method, Target: target}
	}
	for _, c := range []struct {
		choice Choice
		says   []string
	}{
		{Choice{}, []string{"--point: expert.cost=1  expert.cost=2", "--seed: 3  4",
			"--method: confidence  entropy  compare-confidence  model-confidence", "--target: min_accuracy=0.999  max_deferral=0.5"}},
		{run("entropi", "max_deferral"), []string{`did you mean "entropy"`}},
		{run("entropy", "own"), []string{"--target", "max_deferral=0.5"}},
		{run("oracle-prob", ""), []string{"oracle-prob is a diagnostic"}},
		{run("group-oracle", ""), []string{"group-oracle is a diagnostic"}},
		{run("compare-confidence", ""), []string{"needs both the predictions of theirs and the examples"}},
	} {
		_, _, err := Export(t.Context(), f.Sweep, c.choice)
		if !fault.IsInput(err) || slices.ContainsFunc(c.says, func(part string) bool { return !strings.Contains(err.Error(), part) }) {
			t.Errorf("%+v gave %v, want %q", c.choice, err, c.says)
		}
	}

	b, warnings, err := Export(t.Context(), f.Sweep, run("confidence", "min_accuracy=.9990"))
	if err != nil || len(warnings) != 1 || !strings.Contains(warnings[0], "min_accuracy=0.999 was not certified") {
		t.Fatalf("a target out of reach gave the warnings %q and %v", warnings, err)
	}
	if b.Origin.Seed != 4 || b.Origin.Point != "expert.cost=2" || b.Preprocessing != nil {
		t.Errorf("exported %+v", b.Manifest)
	}
	if b := f.export(t, run("entropy", "max_deferral")); len(b.Warnings()) > 0 || !*b.Policies[0].Certified {
		t.Errorf("a limit on deferring was not certified: %q", b.Warnings())
	}

	clear(f.results)
	if _, _, err := Export(t.Context(), f.Sweep, run("model-confidence", "")); err == nil || !strings.Contains(err.Error(), "has not finished") {
		t.Errorf("an unfinished sweep gave %v", err)
	}
}

func TestSaveReplacesOnlyABundle(t *testing.T) {
	b, err := Open(fixture("cascade.zip"))
	if err != nil {
		t.Fatal(err)
	}
	dir := t.TempDir()
	thesis := datatest.Write(t, filepath.Join(dir, "thesis.zip"), []byte("years of work"))
	if _, err := b.Save(thesis); !fault.IsInput(err) || string(readFile(t, thesis)) != "years of work" {
		t.Errorf("saving over another file gave %v", err)
	}
	var saved [2][]byte
	for i := range saved {
		path, err := b.Save(filepath.Join(dir, "new", "b.zip"))
		if err != nil {
			t.Fatal(err)
		}
		saved[i] = readFile(t, path)
	}
	if left, _ := os.ReadDir(filepath.Join(dir, "new")); len(left) != 1 || !bytes.Equal(saved[0], saved[1]) {
		t.Errorf("saving twice gave other bytes, or left the files %v", left)
	}
}
