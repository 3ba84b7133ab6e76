package main

import (
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"handoff/internal/cluster/testserver"
	"handoff/internal/storage/ledger"
	"handoff/pipeline"
)

// steeredSweep has a point that fails.
const steeredSweep = `name: steered
data: {source: gaussians, gaussians: {train: 300, test: 100}, holdout: 100}
train: {epochs: 2, batch_size: 32}
models: {small: {arch: linear}, large: {arch: mlp, hidden: [8]}}
cascade: {models: [small, large], rules: [confidence]}
cases:
  - {name: sound}
  - {name: diverges, models.large.train.lr: 1e30}
`

// service starts a coordinator or a worker, which must exit with 0 when the test stops it.
func (u *user) service(name string) {
	cmd := u.command(name)
	cmd.Cancel = func() error { return cmd.Process.Signal(syscall.SIGTERM) }
	testserver.Must(u.t, cmd.Start())
	u.t.Cleanup(func() {
		if _ = cmd.Wait(); cmd.ProcessState.ExitCode() != 0 {
			u.t.Errorf("%s: %v", name, cmd.ProcessState)
		}
	})
}

func TestSteeringASweep(t *testing.T) {
	t.Parallel()
	u := newUser(t)
	u.write("sweep.yaml", steeredSweep)
	says := func(code int, want string, args ...string) string {
		t.Helper()
		stdout, stderr := u.run(code, args...)
		contains(t, stdout+stderr, want)
		return stdout
	}
	says(2, "there is no store", "status", "steered")
	id := strings.TrimSpace(says(0, "steered", "submit", "sweep.yaml"))
	says(0, "needs a coordinator", "status", id)
	says(0, "cancelled", "cancel", "steered")
	says(1, "was cancelled", "wait", id)
	says(0, "waiting", "retry", id)

	u.service("coordinator")
	u.service("worker")
	if log := says(0, "-- failed: the loss became NaN", "logs", id, "-f"); strings.Count(log, "== train small") != 1 {
		t.Errorf("following repeated or lost a job:\n%s", log)
	}
	var status pipeline.Status
	if u.json(3, &status, "wait", id); status.Jobs.Failed != 1 || status.Jobs.Done+status.Jobs.Blocked != status.Jobs.Total-1 {
		t.Errorf("the sweep ended as %+v", status)
	}
	says(0, "FAILED train large", "status", id, "--jobs")
	says(0, "WORKER", "status")
	says(0, `"outcome":"failed"`, "logs", id, status.Failures[0].Key[:8], "--json")
	says(2, "no job of sweep", "logs", id, "no such job")

	says(0, "0 problems", "verify")
	blobs, _ := filepath.Glob(filepath.Join(u.dir, ".handoff/blobs/*/*"))
	testserver.Must(t, os.WriteFile(blobs[0], []byte("rot"), 0o600))
	says(1, "DAMAGED", "verify")

	says(0, "Nothing to delete", "gc")
	says(0, "removed "+id, "rm", "steered")
	says(2, "has no sweep with the ID or name", "status", id)
	says(0, "dry run", "gc")
	var garbage ledger.Garbage
	if u.json(0, &garbage, "gc", "--delete"); garbage.Blobs != len(blobs) {
		t.Errorf("deleted %+v of %d blobs", garbage, len(blobs))
	}
	if left, _ := fs.Glob(os.DirFS(u.dir), ".handoff/*/*"); len(left) > 0 {
		t.Errorf("the store still holds %v", left)
	}
}

func TestRemovingTakesOnlyWhatWasNamed(t *testing.T) {
	t.Parallel()
	u := newUser(t)
	u.write("sweep.yaml", steeredSweep)
	older := strings.TrimSpace(first(u.run(0, "submit", "sweep.yaml")))
	newer := strings.TrimSpace(first(u.run(0, "submit", "sweep.yaml")))
	u.run(2, "rm", "steered", "typo")
	stdout, stderr := u.run(0, "rm", newer, "steered")
	if stdout != "removed "+newer+"\n" {
		t.Errorf("want %s alone in:\n%s", newer, stdout)
	}
	contains(t, stderr, "older sweep "+older)
}

func TestRemovingTheSweepOfARunIsNoBadUsage(t *testing.T) {
	t.Parallel()
	u := newUser(t)
	u.write("sweep.yaml", steeredSweep)
	var stderr strings.Builder
	run := u.command("run", "sweep.yaml", "--out", "out", "--device", "cpu", "--slots", "0", "--listen", "off")
	run.Stderr = &stderr
	testserver.Must(t, run.Start())
	testserver.Eventually(t, "the run waits", func() bool { return strings.Contains(first(u.run(0, "status")), "; needs a worker") })
	u.run(0, "rm", "steered")
	if _ = run.Wait(); run.ProcessState.ExitCode() != 1 {
		t.Errorf("run ended with %v", run.ProcessState)
	}
	contains(t, stderr.String(), "has been removed")
}

func TestHelpTellsNoSecret(t *testing.T) {
	t.Parallel()
	u := newUser(t)
	u.env = append(u.env, "HANDOFF_REDIS=redis://:hunter2@127.0.0.1")
	if stdout, _ := u.run(0, "worker", "--help"); strings.Contains(stdout, "hunter2") {
		t.Errorf("the help shows the password:\n%s", stdout)
	}
}
