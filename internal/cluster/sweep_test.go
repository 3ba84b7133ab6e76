package cluster_test

import (
	"crypto/sha256"
	"fmt"
	"net/http"
	"os"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"handoff/internal/cluster"
	"handoff/internal/cluster/coordinator"
	"handoff/internal/cluster/testserver"
	"handoff/internal/cluster/toy"
	"handoff/internal/fault"
	"handoff/internal/jobs/job"
	"handoff/internal/storage"
	"handoff/internal/storage/ledger"
	"handoff/workers"
)

// checkDiamond runs data -> top -> left, right -> bottom, then again, then with a job more.
func checkDiamond(t *testing.T, h *harness) {
	h.worker(workers.Config{Slots: 1})
	h.worker(workers.Config{Slots: 2})
	s := h.newSweep()
	top := s.on(job.CPU, toy.Spec{Name: "top", Steps: 2}, s.AddUpload(toy.Upload("data")))
	bottom := s.add(toy.Spec{Name: "bottom"}, s.add(toy.Spec{Name: "left"}, top), s.add(toy.Spec{Name: "right"}, top))
	h.finish(s.submit(), ledger.Counts{Total: 4, Done: 4})

	hash := func(parts ...string) string {
		sum := sha256.Sum256([]byte(strings.Join(parts, "")))
		return string(sum[:])
	}
	wantTop := hash(hash(hash("top", "data")))
	m := h.result(bottom)
	got, err := h.Ledger().ReadFile(t.Context(), m, toy.File)
	if err != nil || string(got) != hash("bottom", hash("left", wantTop), hash("right", wantTop)) {
		t.Errorf("wrong result %x, %v", got, err)
	}
	if m.Job.Kind != "toy" || m.Device == "" || m.Release == "" || len(m.Consumed) != 2 || m.Finished.Before(m.Started) {
		t.Errorf("the manifest lacks provenance: %+v", m)
	}

	h.finish(s.submit(), ledger.Counts{Total: 4, Cached: 4, Done: 4})
	h.wantStarts("", 4)
	s.add(toy.Spec{Name: "extra"}, top)
	h.finish(s.submit(), ledger.Counts{Total: 5, Cached: 4, Done: 5})
	h.wantStarts("", 5)
	if nodes, err := h.FinishedJobs(t.Context(), "toy"); len(nodes) != 5 {
		t.Errorf("%d finished jobs are listed: %v", len(nodes), err)
	}
}

func TestSweepOnDirectory(t *testing.T) {
	t.Parallel()
	checkDiamond(t, newHarness(t))
}

func TestSweepOnS3(t *testing.T) {
	testserver.FakeS3(t, nil).Use(t)
	t.Setenv("XDG_CACHE_HOME", t.TempDir())
	t.Setenv("HOME", t.TempDir())
	checkDiamond(t, newHarnessOn(t, cluster.Options{Store: "s3://" + testserver.Bucket + "/store"}))
}

func TestListingJobsSurveysTheStoreOnceAtMost(t *testing.T) {
	var lookups atomic.Int64
	testserver.FakeS3(t, func(next http.Handler) http.Handler {
		return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			if strings.Contains(r.URL.Path, "/results/") {
				lookups.Add(1)
			}
			next.ServeHTTP(w, r)
		})
	}).Use(t)
	t.Setenv("XDG_CACHE_HOME", t.TempDir())
	t.Setenv("HOME", t.TempDir())
	h := newHarnessOn(t, cluster.Options{Store: "s3://" + testserver.Bucket})
	s := h.newSweep()
	old := s.add(toy.Spec{Name: "old"})
	must(t, h.Ledger().Commit(t.Context(), ledger.Manifest{Key: old}))
	s.add(toy.Spec{Name: "new"})
	id := s.submit()
	check := func(state string, wantLookups int64) {
		t.Helper()
		lookups.Store(0)
		status, jobs, err := h.Jobs(t.Context(), id)
		must(t, err)
		if status.ID != id || !jobs[0].Cached || jobs[0].State != "done" || jobs[1].Cached || jobs[1].State != state || lookups.Load() != wantLookups {
			t.Errorf("got %+v after %d lookups, want the new job %s after %d", jobs, lookups.Load(), state, wantLookups)
		}
	}
	check("ready", 2)
	must(t, h.Ledger().Conclude(t.Context(), ledger.Control{ID: id}, ledger.Summary{Jobs: ledger.Counts{Total: 2, Cached: 1, Done: 2}}))
	check("done", 0)
}

func TestLookingCreatesNoStore(t *testing.T) {
	t.Parallel()
	h := newHarness(t)
	finished, err := h.Finished(t.Context(), []string{storage.BlobOf(nil).Digest})
	must(t, err)
	nodes, err := h.FinishedJobs(t.Context(), "toy")
	must(t, err)
	hasGPU, err := h.HasWorker(t.Context(), job.CUDA)
	must(t, err)
	if _, err := h.Status(t.Context(), "toys"); !fault.IsInput(err) || len(finished)+len(nodes) > 0 || hasGPU {
		t.Errorf("an absent store has %v, %v, %v, %v", finished, nodes, hasGPU, err)
	}
	if _, err := os.Stat(h.options.Store); err == nil {
		t.Error("the store was created")
	}
}

func TestAdvanceLeavesOtherSweepsAlone(t *testing.T) {
	t.Parallel()
	h := newHarness(t)
	h.worker(workers.Config{})
	other, own := h.newSweep(), h.newSweep()
	other.add(toy.Spec{Name: "other"})
	own.add(toy.Spec{Name: "own"})
	id := other.submit()
	h.finish(own.submit(), ledger.Counts{Total: 1, Done: 1})
	h.wantStarts("other", 0)
	h.awaitStatus(id, "it says why it waits", func(s coordinator.Status) bool { return strings.Contains(s.Waiting, "needs a coordinator") })
}

func TestDrainHandsJobsBackForFree(t *testing.T) {
	t.Parallel()
	h := newHarness(t)
	h.coordinator()
	gate, open := h.gate("gate")
	s := h.newSweep()
	key := s.on(job.CPU, toy.Spec{Name: "long", Steps: 10, Until: gate})
	id := s.submit()
	const drains = 4 // more than a job may crash
	for i := range drains {
		_, stop := h.worker(workers.Config{})
		h.awaitEvent("long", "waiting", i+1)
		stop()
	}
	open()
	h.worker(workers.Config{})
	h.wait(id, ledger.Counts{Total: 1, Done: 1})
	h.awaitOutcomes(key, append(slices.Repeat([]ledger.Outcome{ledger.Returned}, drains), ledger.Done)...)
	if last := h.awaitEvent("long", "start", drains+1); last.Step != 5 {
		t.Errorf("the last attempt began at step %d, want 5", last.Step)
	}
	eventually(t, "the checkpoints are gone", func() bool {
		step, err := h.Ledger().SavedStep(t.Context(), key)
		return err == nil && step == 0
	})
}

func TestEmbeddedQueueOutlivesItsFirstHost(t *testing.T) {
	t.Parallel()
	h := newHarness(t)
	stopHost := h.coordinator()
	h.worker(workers.Config{})
	gate, open := h.gate("gate")
	s := h.newSweep()
	s.add(toy.Spec{Name: "after"}, s.add(toy.Spec{Name: "long", Steps: 2, Until: gate}))
	id := s.submit()
	h.awaitEvent("long", "waiting", 1)
	stopHost()
	h.coordinator()
	h.coordinator()
	open()
	h.wait(id, ledger.Counts{Total: 2, Done: 2})
	h.wantStarts("", 2)
}

func TestStatusShowsProgressAndCurves(t *testing.T) {
	t.Parallel()
	h := newHarness(t)
	h.coordinator()
	w, _ := h.worker(workers.Config{Slots: 1})
	s := h.newSweep()
	key := s.on(job.CPU, toy.Spec{Name: "slow", Steps: 100_000, StepTime: 20 * time.Millisecond})
	s.on(job.CPU, toy.Spec{Name: "next", Steps: 100_000}, key)
	status := h.awaitStatus(s.submit(), "there is an ETA", func(s coordinator.Status) bool { return s.ETASeconds > 0 && s.Waiting == "" })
	r := status.Running[0]
	if status.State != coordinator.Running || r.Label != "slow" || r.Loss <= 0 || r.Epochs != 1 || r.Worker != w.ID() ||
		status.ETASeconds < 2*r.ETASeconds || status.Demand["cpu"] != 1 {
		t.Errorf("unexpected status %+v", status)
	}
	eventually(t, "the loss curve falls", func() bool {
		curve, err := h.Curve(t.Context(), key)
		return err == nil && len(curve) > 1 && curve[1].Loss < curve[0].Loss
	})
}

func TestSmallSweepIsNotStarved(t *testing.T) {
	t.Parallel()
	h := newHarness(t)
	h.coordinator()
	h.worker(workers.Config{Slots: 1})
	gate, open := h.gate("gate")
	huge, small := h.newSweep(), h.newSweep()
	for i := range 300 {
		huge.add(toy.Spec{Name: fmt.Sprint("huge", i), Steps: 1, Until: gate})
	}
	small.add(toy.Spec{Name: "small"})
	huge.submit()
	h.awaitEvent("", "waiting", 1)
	id := small.submit()
	h.awaitStatus(id, "it is queued", func(s coordinator.Status) bool { return strings.Contains(s.Waiting, "busy with other sweeps") })
	open()
	h.wait(id, ledger.Counts{Total: 1, Done: 1})
	if turn := slices.IndexFunc(h.events("", "start"), func(e toy.Event) bool { return e.Name == "small" }); turn > 3 {
		t.Errorf("the small sweep's job waited for %d others", turn)
	}
}

func TestWorkersTakeOnlyVersionsThatTheyKnow(t *testing.T) {
	h := newHarness(t)
	h.coordinator()
	s := h.newSweep()
	s.add(toy.Spec{Name: "old"})
	newer := s.on(job.CPU, toy.Spec{Name: "new", Newer: true})
	id := s.submit()
	h.awaitStatus(id, "it asks for a worker", func(s coordinator.Status) bool { return s.Waiting == "needs a worker; none is connected" })
	h.worker(workers.Config{})
	h.awaitStatus(id, "it asks for a newer one", func(s coordinator.Status) bool {
		return s.Jobs.Done == 1 && strings.Contains(s.Waiting, "toy jobs of version 2")
	})
	t.Setenv(toy.NewerVariable, "1")
	w, _ := h.worker(workers.Config{})
	h.wait(id, ledger.Counts{Total: 2, Done: 2})
	if m := h.result(newer); m.Worker != w.ID() || m.Attempt != 1 {
		t.Errorf("the newer job was attempt %d of %s", m.Attempt, m.Worker)
	}
}

func TestJobsShareTheCores(t *testing.T) {
	t.Parallel()
	h := newHarness(t)
	h.coordinator()
	h.worker(workers.Config{Slots: 2, Threads: 6})
	gate, open := h.gate("gate")
	first, second := h.newSweep(), h.newSweep()
	first.on(job.CPU, toy.Spec{Name: "first", Steps: 2, Until: gate})
	second.on(job.CPU, toy.Spec{Name: "second"})
	id := first.submit()
	alone := h.awaitEvent("first", "waiting", 1)
	second.submit()
	if beside := h.awaitEvent("second", "start", 1); alone.Threads != 6 || beside.Threads != 3 {
		t.Errorf("a job had %d threads alone, and another %d beside it", alone.Threads, beside.Threads)
	}
	open()
	h.wait(id, ledger.Counts{Total: 1, Done: 1})
}
