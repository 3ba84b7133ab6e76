//go:build integration

package deploy

import (
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"testing"

	"handoff/internal/cluster"
	"handoff/internal/cluster/testserver"
	"handoff/internal/cluster/toy"
	"handoff/internal/jobs/job"
	"handoff/internal/storage/ledger"
)

func (m *machine) sbatch(env variables, args ...string) *testserver.Process {
	p := m.start(container{command: append([]string{"slurm/worker.sbatch"}, args...), env: env})
	m.t.Cleanup(func() { // a kill would leave the script's children behind
		p.Signal(syscall.SIGTERM)
		p.ExitCode(m.t)
	})
	return p
}

func withDescendants(pid int) []int {
	family := []int{pid}
	children, _ := exec.Command("pgrep", "-P", strconv.Itoa(pid)).Output() // it fails if there are none
	for child := range strings.FieldsSeq(string(children)) {
		if pid, err := strconv.Atoi(child); err == nil {
			family = append(family, withDescendants(pid)...)
		}
	}
	return family
}

func TestSlurmEndsWithTheSweep(t *testing.T) {
	m := newMachine(t)
	env := variables{"HANDOFF_STORE": t.TempDir(), "SLURM_CPUS_PER_TASK": "2"}
	m.submit(env)
	if code := m.sbatch(env, "small").ExitCode(t); code != 0 {
		t.Fatalf("the script exited with %d", code)
	}
	m.pull(env)

	if code := m.sbatch(env, "another").ExitCode(t); code != 2 {
		t.Errorf("an unknown sweep gave exit code %d", code)
	}
	env["SLURM_ARRAY_TASK_COUNT"] = "2"
	if p := m.sbatch(env, "small"); p.ExitCode(t) == 0 || !strings.Contains(p.Output(), "need a Redis server") {
		t.Errorf("an array without Redis gave: %s", p.Output())
	}
}

func TestSlurmSignalsCostNoWork(t *testing.T) {
	testserver.Program(t, "pgrep")
	m, dir := newMachine(t), t.TempDir()
	must(t, os.WriteFile(filepath.Join(dir, "scontrol"), []byte("#!/bin/sh\necho scontrol \"$@\"\n"), 0o700))
	t.Setenv("PATH", dir+":"+os.Getenv("PATH"))
	env := variables{"HANDOFF_STORE": filepath.Join(dir, "store"), "SLURM_JOB_ID": "42", "SLURM_GPUS_ON_NODE": "1"}
	c, err := cluster.Open(t.Context(), cluster.Options{Store: env["HANDOFF_STORE"]})
	must(t, err)
	defer c.Close()
	spec := toy.Spec{Name: "long", Steps: 10, Trace: filepath.Join(dir, "trace"), Until: filepath.Join(dir, "gate")}
	var b job.Builder
	key := b.Add("long", spec, job.CUDA, nil)
	id, err := c.Submit(t.Context(), b.Graph())
	must(t, err)

	// Before the time limit Slurm signals the script alone. To pre-empt a job it signals every
	// process, and requeues the job itself.
	for i, signal := range []syscall.Signal{syscall.SIGUSR1, syscall.SIGTERM} {
		p := m.sbatch(env, id)
		m.await(p, "the job is half-way", func() bool { return len(events(spec, "waiting")) > i })
		targets := []int{p.PID()}
		if signal == syscall.SIGTERM {
			targets = withDescendants(p.PID())
		}
		for _, pid := range targets {
			_ = syscall.Kill(pid, signal) // an idle runner may have ended
		}
		if p.ExitCode(t); strings.Contains(p.Output(), "scontrol requeue 42") != (signal == syscall.SIGUSR1) {
			t.Errorf("after %v:\n%s", signal, p.Output())
		}
	}
	must(t, os.WriteFile(spec.Until, nil, 0o600))
	if code := m.sbatch(env, id).ExitCode(t); code != 0 {
		t.Fatalf("the script exited with %d", code)
	}
	began, ended := steps(events(spec, "start")), outcomes(t, c, key)
	if !slices.Equal(ended, []ledger.Outcome{ledger.Returned, ledger.Returned, ledger.Done}) || !slices.Equal(began, []int{0, 5, 5}) {
		t.Errorf("the attempts began at the steps %v, and ended as %v", began, ended)
	}
}

func events(spec toy.Spec, what string) []toy.Event {
	return slices.DeleteFunc(toy.ReadTrace(spec.Trace), func(event toy.Event) bool { return event.What != what })
}

func steps(events []toy.Event) (steps []int) {
	for _, event := range events {
		steps = append(steps, event.Step)
	}
	return steps
}

func outcomes(t *testing.T, c *cluster.Cluster, key string) (outcomes []ledger.Outcome) {
	logs, err := c.Logs(t.Context(), key)
	must(t, err)
	for _, log := range logs {
		outcomes = append(outcomes, log.Outcome)
	}
	return outcomes
}
