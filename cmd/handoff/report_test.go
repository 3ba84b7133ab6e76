package main

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"handoff/pipeline"
)

const withExpert = `
name: experts
seeds: [0, 1]
data: {source: gaussians, gaussians: {train: 300, test: 200, dimensions: 4}, holdout: 100}
train: {epochs: 2, batch_size: 50}
models: {linear: {arch: linear}}
expert: {kind: groups}
defer: {model: linear, methods: [lce, compare-confidence]}
report: {baseline: compare-confidence, metric: system_accuracy, labels: {lce: Ours}}
cases:
  - {name: weak, expert: {kind: classes, first: 1}}
  - {name: strong, expert: {kind: classes, first: 2}}
`

func TestReportDrawsAgainAndTrainsNothing(t *testing.T) {
	t.Parallel()
	u := newUser(t)
	u.write("experts.yaml", withExpert)
	contains(t, first(u.run(0, "run", "experts.yaml", "--out", "run")), "against compare-confidence in system_accuracy")
	contains(t, u.read("run/comparisons.csv"), "case,method,task,baseline,metric,", "\nstrong,lce,,compare-confidence,system_accuracy,")
	contains(t, u.read("run/verdict.csv"), "\nstrong,lce,,model-confidence,")
	contains(t, u.read("run/tables/compute.md"), "| Ours ", "| other jobs ")

	u.run(0, "report", "experts", "--out", "same")
	u.sameResults("run", "same")
	if u.read("run/comparisons.csv") != u.read("same/comparisons.csv") {
		t.Error("the report job and the command compare differently")
	}

	u.run(0, "report", "experts", "--out", "paper", "--set", "report.metric=accuracy@0.2", "--set", "report.methods=[lce]", "--set", "report.panels=case")
	if text := u.read("paper/comparisons.csv"); strings.Count(text, "lce,,compare-confidence,accuracy@0.2,") != 2 || strings.Count(text, "\n") != 3 {
		t.Errorf("comparisons.csv is\n%s", text)
	}
	contains(t, u.read("paper/figures/defer-accuracy_by-case.csv"), "\nweak,Ours,", "\nstrong,Ours,")
	var plan pipeline.Plan
	if u.json(0, &plan, "plan", "paper/config.yaml"); plan.Jobs.Total != plan.Jobs.Cached+1 {
		t.Errorf("another report section leaves %d of %d jobs cached, want all but the report", plan.Jobs.Cached, plan.Jobs.Total)
	}

	u.run(0, "run", "experts.yaml", "--set", "name=other", "--set", "cases=", "--set", "expert={kind: classes, first: 1}", "--out", "other")
	u.run(0, "report", "experts", "other", "--out", "both")
	contains(t, u.read("both/comparisons.csv"), "sweep,case,method,", "\nexperts,weak,lce,", "\nother,,lce,")

	for setting, want := range map[string]string{
		"report.baseline=lec": `did you mean "lce"`, "train.epochs=3": "only keys under report", "report.font=experts.yaml": "not a .ttf",
	} {
		_, stderr := u.run(2, "report", "experts", "--out", "refused", "--set", setting)
		contains(t, stderr, want)
	}
	if left, _ := os.ReadDir(filepath.Join(u.dir, "refused")); len(left) > 0 {
		t.Errorf("a refused report leaves %v", left)
	}
}
