package cluster_test

import (
	"testing"

	"handoff/internal/cluster/coordinator"
	"handoff/internal/cluster/toy"
	"handoff/internal/jobs/job"
	"handoff/internal/storage/ledger"
	"handoff/workers"
)

func TestGPUJobsArePinnedAndLightJobsStayOffThem(t *testing.T) {
	t.Setenv("CUDA_VISIBLE_DEVICES", "4,5,6")
	h := newHarness(t)
	h.coordinator()
	gate, open := h.gate("gate")
	s := h.newSweep()
	for _, name := range []string{"a", "b", "c"} {
		s.on(job.CUDA, toy.Spec{Name: name, Steps: 2, Until: gate})
	}
	id := s.submit()
	h.awaitStatus(id, "it asks for a GPU", func(s coordinator.Status) bool { return s.Waiting == "needs a CUDA worker; none is connected" })
	h.worker(workers.Config{GPUs: []int{0, 2}, Slots: -1})
	first, second := h.awaitEvent("", "waiting", 1), h.awaitEvent("", "waiting", 2)
	if gpus := first.GPU + second.GPU; gpus != "46" && gpus != "64" {
		t.Errorf("the jobs ran on GPUs %q and %q", first.GPU, second.GPU)
	}
	if connected, err := h.HasWorker(t.Context(), job.CUDA); !connected {
		t.Errorf("no CUDA worker is listed: %v", err)
	}

	light := h.newSweep()
	light.add(toy.Spec{Name: "light"})
	h.wait(light.submit(), ledger.Counts{Total: 1, Done: 1})
	h.wantStarts("", 3) // a job that reserves nothing has its GPU to itself
	open()
	h.wait(id, ledger.Counts{Total: 3, Done: 3})
}

func TestSmallJobsShareAGPU(t *testing.T) {
	t.Setenv("CUDA_VISIBLE_DEVICES", "0")
	h := newHarness(t)
	h.coordinator()
	h.worker(workers.Config{GPUs: []int{0}})
	gate, open := h.gate("gate")
	small, large := h.newSweep(), h.newSweep()
	small.on(job.CUDA, toy.Spec{Name: "a", Steps: 2, Until: gate, Reserve: toy.GPUMemory / 5})
	small.on(job.CUDA, toy.Spec{Name: "b", Steps: 2, Until: gate, Reserve: toy.GPUMemory / 5})
	key := large.on(job.CUDA, toy.Spec{Name: "large", Reserve: toy.GPUMemory * 4 / 5})
	small.submit()
	if a, b := h.awaitEvent("a", "waiting", 1), h.awaitEvent("b", "waiting", 1); a.PID == b.PID {
		t.Error("two jobs share a runner")
	}
	id := large.submit()
	h.awaitOutcomes(key, ledger.Returned)
	h.wantStarts("large", 0)
	open()
	h.wait(id, ledger.Counts{Total: 1, Done: 1})
}
