package main

import (
	"bytes"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"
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
	if first != 4 || costFigures() != 0 { // three formats, and the figure's data
		t.Errorf("the sweep with costs left %d such figures, and %d lie among those of the sweep without", first, costFigures())
	}
}

func TestFileOfTheSameSizeAndTimeIsNoticed(t *testing.T) {
	u := userWithFiles(t, "same-size-and-time")
	backdate := func() {
		long := time.Date(2020, time.January, 1, 0, 0, 0, 0, time.UTC)
		if err := os.Chtimes(filepath.Join(u.dir, "data.npz"), long, long); err != nil {
			t.Fatal(err)
		}
	}
	backdate()
	time.Sleep(2 * time.Second) // the fingerprint of a file that changed more recently is not kept
	u.run(0, "run", "sweep.yaml", "--out", "out")
	if kept, err := os.ReadDir(filepath.Join(u.dir, "cache", "fingerprints")); len(kept) == 0 {
		t.Fatalf("no fingerprint was kept, so none can be stale (%v)", err)
	}
	const perfect = "0,model:large,,,accuracy,1\n"
	before := u.read("out/metrics.csv")
	u.write("data.npz", u.read("corrected.npz"))
	backdate()
	u.run(0, "run", "sweep.yaml", "--out", "out")
	if after := u.read("out/metrics.csv"); strings.Contains(before, perfect) || !strings.Contains(after, perfect) {
		t.Errorf("only the corrected file should give an accuracy of 1:\n%s\n%s", before, after)
	}
}

func TestTwelveBitsInSixteen(t *testing.T) {
	u := userWithFiles(t, "twelve-bits-in-sixteen")
	stdout, stderr := u.run(0, "plan", "sweep.yaml")
	contains(t, stdout+stderr, "grey levels are left", "data.pixel_range")
	u.run(0, "run", "sweep.yaml", "--set", "data.pixel_range=[0, 4095]", "--out", "out")
	contains(t, u.read("out/metrics.csv"), "0,model:large,,,accuracy,1\n")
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
