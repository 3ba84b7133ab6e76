package main

import (
	"fmt"
	"io/fs"
	"os"
	"slices"
	"strings"
	"testing"

	"handoff/pipeline"
)

const shiftedSweep = `name: shift
data: {source: csv, path: train.csv, test_path: a.csv, label: y, holdout: 40, label_noise: {first: 1, rate: 0.2}}
train: {epochs: 2, batch_size: 32, keep_epoch: best}
models:
  small: {arch: linear, distill: large}
  large: {arch: mlp}
expert: {kind: classes, first: 1}
cascade: {models: [small, large], rules: [confidence]}
defer: {model: large, methods: [lce-two-step]}
`

func pointsTable(rows, shift int) string {
	var text strings.Builder
	text.WriteString("u,v,y\n")
	for i := range rows {
		fmt.Fprintf(&text, "%d,%d,%d\n", i*7%11+i%3*4+shift, i*5%13, i%3)
	}
	return text.String()
}

func TestOtherTestRowsTrainNothingAgain(t *testing.T) {
	t.Parallel()
	u := newUser(t)
	u.write("shift.yaml", shiftedSweep)
	for name, text := range map[string]string{"train": pointsTable(200, 0), "a": pointsTable(50, 1), "b": pointsTable(70, 3), "other": pointsTable(200, 1)} {
		u.write(name+".csv", text)
	}
	// toTrain returns how many train jobs the plan says would run.
	toTrain := func(args ...string) int {
		var plan pipeline.Plan
		u.json(0, &plan, append([]string{"plan", "shift.yaml"}, args...)...)
		return len(slices.DeleteFunc(plan.List, func(j pipeline.PlannedJob) bool {
			return j.Kind != "train" || j.Cached || strings.HasPrefix(j.Differs, "takes the result of")
		}))
	}
	trained := func(store string) (n int) {
		for _, log := range u.files(store + "/attempts/*/*.log") {
			n += strings.Count(u.read(log), "parameters=")
		}
		return n
	}
	u.run(0, "run", "shift.yaml", "--out", "a")
	for set, want := range map[string]int{
		"data.test_path=b.csv": 0, "data.corrupt=[test]": 0,
		"data.corrupt=[holdout]": 3, "data.path=other.csv": 3, "data.holdout=41": 3, "expert.first=2": 1, "models.large.hidden=[5]": 3,
	} {
		if got := toTrain("--set", set); got != want {
			t.Errorf("%s would train %d networks, want %d", set, got, want)
		}
	}
	u.run(0, "run", "shift.yaml", "--set", "data.test_path=b.csv", "--out", "adopted")
	u.run(0, "run", "shift.yaml", "--set", "data.test_path=b.csv", "--out", "trained", "--store", "fresh")
	u.sameResults("adopted", "trained")
	u.run(0, "verify")

	both := []string{"--set", "sweep.data.test_path=[a.csv, b.csv]", "--store", "both"}
	planned := toTrain(both...)
	u.run(0, append([]string{"run", "shift.yaml", "--out", "swept"}, both...)...)
	if got := []int{trained(".handoff"), trained("fresh"), planned, trained("both")}; !slices.Equal(got, []int{3, 3, 3, 3}) {
		t.Errorf("the networks trained in turn, afresh, by the plan of one sweep and by its run are %v", got)
	}

	for _, manifest := range u.files(".handoff/results/*/*.json") {
		if strings.Contains(u.read(manifest), "copy_of") {
			u.write(manifest, "") // withdrawn, as when a file of it is damaged
		}
	}
	u.run(0, "run", "shift.yaml", "--set", "data.test_path=b.csv", "--out", "mended")
	if got := trained(".handoff"); got != 6 {
		t.Errorf("%d networks have been trained, so the withdrawn copies were not computed", got)
	}
}

// files lists the paths in the user's folder that match a pattern.
func (u *user) files(pattern string) []string {
	u.t.Helper()
	names, err := fs.Glob(os.DirFS(u.dir), pattern)
	if err != nil {
		u.t.Fatal(err)
	}
	return names
}
