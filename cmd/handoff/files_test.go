package main

import (
	"bytes"
	"os"
	"path/filepath"
	"strings"
	"testing"
)

// userWithFiles starts in a copy of a folder of testdata/files.
func userWithFiles(t *testing.T, name string) *user {
	t.Parallel()
	u := newUser(t)
	if err := os.CopyFS(u.dir, os.DirFS(filepath.Join("testdata", "files", name))); err != nil {
		t.Fatal(err)
	}
	return u
}

func TestOutNeverReplacesTheUsersLabels(t *testing.T) {
	u := userWithFiles(t, "out-is-the-input-folder")
	labels := u.read("classes.csv")
	_, stderr := u.run(2, "compare", "--labels", "classes.csv", "small.npy", "large.npy", "--holdout", "0", "--out", ".")
	contains(t, stderr, "classes.csv is in the way", "--out")
	if u.read("classes.csv") != labels || strings.Contains(stderr, "jobs done") {
		t.Errorf("the labels were replaced, or jobs ran before the refusal:\n%s", stderr)
	}
}

func TestOutHoldsOneSweep(t *testing.T) {
	u := userWithFiles(t, "reused-out")
	costFigures := func() int {
		names, _ := filepath.Glob(filepath.Join(u.dir, "out", "figures", "cascade-cost*"))
		return len(names)
	}
	u.run(0, "compare", "--labels", "labels.npy", "small.npy", "large.npy", "--costs", "1,9", "--holdout", "0", "--out", "out")
	first := costFigures()
	u.run(0, "compare", "--labels", "labels.npy", "large.npy", "small.npy", "--name", "other", "--holdout", "0", "--out", "out")
	if first != 3 || costFigures() != 0 {
		t.Errorf("the sweep with costs left %d such figures, and %d lie among those of the sweep without", first, costFigures())
	}
}

func TestMissingTemporaryFolderIsNamed(t *testing.T) {
	u := userWithFiles(t, "reused-out")
	env := u.env
	u.env = append(u.env, "TMPDIR="+filepath.Join(u.dir, "absent"))
	args := []string{"compare", "--labels", "labels.npy", "small.npy", "large.npy", "--holdout", "0"}
	if _, stderr := u.run(1, args...); !strings.Contains(stderr, "set TMPDIR") || strings.Contains(stderr, "goroutine") {
		t.Errorf("the message names no cause, or is a panic:\n%s", stderr)
	}
	u.env = env
	u.run(0, args...)
}

func TestLostOutputIsAnError(t *testing.T) {
	t.Parallel()
	full, err := os.OpenFile("/dev/full", os.O_WRONLY, 0)
	if err != nil {
		t.Skip("this system has no /dev/full")
	}
	defer full.Close()
	u := newUser(t)
	for _, line := range []string{"status", "status --json", "init quickstart", "plan quickstart --device cpu", "--version", "run --help"} {
		var stderr bytes.Buffer
		cmd := u.command(strings.Fields(line)...)
		cmd.Stdout, cmd.Stderr = full, &stderr
		if err := cmd.Run(); cmd.ProcessState.ExitCode() != 1 || !strings.Contains(stderr.String(), "no space left") {
			t.Errorf("handoff %s: got %v, and %q", line, err, &stderr)
		}
	}
}
