package main

import (
	"archive/zip"
	"os"
	"testing"

	"handoff/pipeline"
)

// The archive holds a store of format 1, and the CSVs pulled from it when it was written. Its sweep
// "finished" has every kind of job that needs no files, and "interrupted" has a checkpoint.
// Every later release must open it, so it is never written again: a new format gets a new archive.
func TestStoreOfFormat1OpensWhole(t *testing.T) {
	t.Parallel()
	u := newUser(t)
	archive, err := zip.OpenReader("testdata/store-1.zip")
	if err != nil {
		t.Fatal(err)
	}
	defer archive.Close()
	if err := os.CopyFS(u.dir, archive); err != nil {
		t.Fatal(err)
	}
	u.env = append(u.env, "HANDOFF_STORE=store")

	u.run(0, "verify")
	u.run(0, "pull", "finished", "--out", "now", "--weights", "--predictions")
	u.sameResults("then", "now")
	u.run(0, "export", "finished", "--method", "diff-01", "--out", "bundle.zip")

	var plan pipeline.Plan
	if u.json(0, &plan, "plan", "now/config.yaml"); plan.Jobs.Total == 0 || plan.Jobs.Cached != plan.Jobs.Total {
		t.Errorf("the keys have changed: %+v", plan.List)
	}

	u.run(0, "run", "interrupted.yaml")
	contains(t, first(u.run(0, "logs", "interrupted")), "resuming from a checkpoint")
}
