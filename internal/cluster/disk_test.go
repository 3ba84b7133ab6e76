//go:build linux

package cluster_test

import (
	"strings"
	"testing"

	"golang.org/x/sys/unix"

	"handoff/internal/cluster/coordinator"
	"handoff/internal/cluster/toy"
	"handoff/internal/jobs/job"
	"handoff/internal/storage/ledger"
	"handoff/workers"
)

// A limit on file size makes writes fail half-way, as a full disk does.
func TestFullDiskIsWaitedOut(t *testing.T) {
	t.Parallel()
	t.Run("written at once", func(t *testing.T) { waitOutFullDisk(t, 0) })
	t.Run("streamed", func(t *testing.T) { waitOutFullDisk(t, 64) })
}

func waitOutFullDisk(t *testing.T, streamed int) {
	h := newHarness(t)
	h.coordinator()
	h.worker(workers.Config{})
	gate, open := h.gate("gate")
	s := h.newSweep()
	key := s.on(job.CPU, toy.Spec{Name: "job", Steps: 2, Until: gate, Bytes: streamed})
	id := s.submit()
	runner := h.awaitEvent("job", "waiting", 1).PID
	var roomy unix.Rlimit
	must(t, unix.Getrlimit(unix.RLIMIT_FSIZE, &roomy))
	must(t, unix.Prlimit(runner, unix.RLIMIT_FSIZE, &unix.Rlimit{Cur: 10, Max: roomy.Max}, nil))
	open()
	h.awaitStatus(id, "it says why the job waits", func(s coordinator.Status) bool {
		return len(s.Running) == 1 && strings.Contains(s.Running[0].Waiting, "file too large")
	})
	must(t, unix.Prlimit(runner, unix.RLIMIT_FSIZE, &roomy, nil))
	h.wait(id, ledger.Counts{Total: 1, Done: 1})
	h.awaitOutcomes(key, ledger.Done)
	if audit, err := h.Verify(t.Context(), false); err != nil || len(audit.Problems) > 0 {
		t.Errorf("the store is damaged: %+v, %v", audit, err)
	}
}
