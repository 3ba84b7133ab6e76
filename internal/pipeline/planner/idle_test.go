package planner

import (
	"strings"
	"testing"

	"handoff/internal/fault"
	"handoff/internal/jobs/job"
)

func TestASweptKeyThatChangesNoJob(t *testing.T) {
	const idle = "models.spare.arch: [mlp, linear]"
	text := strings.Replace(cascade, "models:\n", "models:\n  spare: {arch: mlp}\n", 1)
	if _, err := planText(t, job.CPU, text+"sweep: {"+idle+"}"); !fault.IsInput(err) ||
		!strings.Contains(err.Error(), "sweep.yaml:7") || !strings.Contains(err.Error(), "models.spare.arch: is swept") {
		t.Errorf("a sweep of identical points gives %v", err)
	}
	for rest, warned := range map[string]string{
		"sweep: {" + idle + ", train.lr: [0.1, 0.2]}":                                 "models.spare.arch",
		"cases: [{name: a}, {name: b}]":                                               "case",
		"sweep: {models.spare.arch: [mlp]}":                                           "",
		"sweep: {train.lr: [0.1, 0.2]}":                                               "",
		"sweep: {" + idle + "}\ncases: [{name: a}, {cascade.models: [spare, large]}]": "",
	} {
		plan, err := planText(t, job.CPU, text+rest)
		if err != nil {
			t.Fatalf("%s: %v", rest, err)
		}
		got := ""
		for _, warning := range plan.Warnings {
			if key, _, found := strings.Cut(warning, " is swept"); found {
				got += key
			}
		}
		if got != warned {
			t.Errorf("%s warns of %q, want %q", rest, got, warned)
		}
	}
}
