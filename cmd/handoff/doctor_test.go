package main

import (
	"os"
	"testing"

	"handoff/internal/cluster/doctor"
	"handoff/internal/cluster/testserver"
)

func TestDoctor(t *testing.T) {
	t.Parallel()
	u := newUser(t)
	stdout, _ := u.run(0, "doctor")
	contains(t, stdout, "does not exist yet", "only the first succeeds", "the queue is embedded", "run on the CPU")
	if left, _ := os.ReadDir(u.dir); len(left) > 0 {
		t.Errorf("it left %v", left)
	}

	var report struct{ Findings []doctor.Finding }
	u.json(1, &report, "doctor", "--gpus", "0", "--redis", "redis://:hunter2@"+testserver.FreeAddress(t))
	failed := map[string]doctor.Finding{}
	for _, f := range report.Findings {
		if f.Verdict == doctor.Failed {
			failed[f.Check] = f
		}
	}
	contains(t, failed["Redis"].Detail+failed["Redis"].Advice, "cannot reach the Redis server 127.0.0.1", "HANDOFF_REDIS")
	contains(t, failed["GPU"].Detail+failed["GPU"].Advice, "handoff-cuda", "docs/gpu.md")
	u.run(2, "doctor", "--cache-size", "0")
}
