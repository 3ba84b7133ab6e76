package cluster_test

import (
	"context"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"handoff/internal/cluster/coordinator"
	"handoff/internal/cluster/queue"
	"handoff/internal/cluster/toy"
	"handoff/internal/jobs/job"
	"handoff/internal/storage/ledger"
	"handoff/workers"
)

func TestFailureBlocksOnlyItsDependants(t *testing.T) {
	t.Parallel()
	for _, c := range []struct {
		fail, error, log string
		attempts         int
	}{
		{"final", "the toy is broken for good", "about to misbehave", 1},
		{"error", "the toy slipped (3 attempts", "about to misbehave", 3},
		{"panic", "the runner crashed: panic: the toy burst", "toy.Spec.misbehave", 3},
		{"hang", "the job hung", "toy.Spec.misbehave", 3},
	} {
		t.Run(c.fail, func(t *testing.T) {
			t.Parallel()
			h := newHarness(t)
			config := workers.Config{Slots: 2}
			if c.fail == "hang" {
				config.HangTimeout = 2 * time.Second
			}
			h.worker(config)
			mended, mend := h.gate("mended")
			s := h.newSweep()
			bad := s.add(toy.Spec{Name: "bad", Fail: c.fail, Until: mended})
			s.add(toy.Spec{Name: "report"}, s.add(toy.Spec{Name: "child"}, bad), s.add(toy.Spec{Name: "good"}))
			id := s.submit()
			failure := h.finish(id, ledger.Counts{Total: 4, Done: 1, Failed: 1, Blocked: 2}).Failures[0]
			logs, err := h.Logs(t.Context(), bad)
			must(t, err)
			if failure.Label != "bad" || !strings.Contains(failure.Error, c.error) || failure.Attempts != c.attempts ||
				failure.Log == "" || !strings.Contains(logs[0].Text, c.log) {
				t.Errorf("unexpected failure %+v with log %s", failure, logs[0].Text)
			}
			h.wantStarts("bad", c.attempts)

			mend()
			_, err = h.Retry(t.Context(), id)
			must(t, err)
			h.finish(id, ledger.Counts{Total: 4, Done: 4})
			h.wantStarts("good", 1)
		})
	}
}

func TestFailuresShowAtOnceAndBelongToOneSweep(t *testing.T) {
	t.Parallel()
	h := newHarness(t)
	stop := h.coordinator()
	h.worker(workers.Config{Slots: 2})
	gate, open := h.gate("gate")
	s := h.newSweep()
	s.add(toy.Spec{Name: "bad", Fail: "final", Until: gate})
	s.add(toy.Spec{Name: "long", Steps: 2, Until: gate})
	first := s.submit()
	h.awaitStatus(first, "the failure shows", func(s coordinator.Status) bool { return len(s.Failures) == 1 && s.Jobs.Running == 1 })
	stop()
	open()
	h.finish(first, ledger.Counts{Total: 2, Done: 1, Failed: 1})
	h.finish(s.submit(), ledger.Counts{Total: 2, Cached: 1, Done: 2})
}

func TestWorkerWhoseRunnerBreaksQuitsAndFailsNoJob(t *testing.T) {
	t.Parallel()
	h := newHarness(t)
	h.coordinator()
	binary := filepath.Join(h.dir, "runner")
	must(t, os.Symlink(os.Args[0], binary))
	broken, err := workers.New(t.Context(), workers.Config{Store: h.options.Store, Runner: binary, Slots: 1})
	must(t, err)
	defer broken.Close()
	must(t, os.Remove(binary)) // the runner that is there already can do one job
	s := h.newSweep()
	key := s.on(job.CPU, toy.Spec{Name: "second"}, s.on(job.CPU, toy.Spec{Name: "first"}))
	id := s.submit()
	if err := broken.Run(t.Context()); err == nil || !strings.Contains(err.Error(), "can no longer run jobs on cpu") {
		t.Errorf("the worker ended with %v", err)
	}
	h.worker(workers.Config{})
	h.wait(id, ledger.Counts{Total: 2, Done: 2})
	h.awaitOutcomes(key, ledger.Returned, ledger.Done)
}

func TestLostAttemptResumesFromItsCheckpoint(t *testing.T) {
	t.Parallel()
	h := newHarness(t)
	gate, open := h.gate("gate")
	s := h.newSweep()
	key := s.on(job.CPU, toy.Spec{Name: "long", Steps: 10, Until: gate})
	id := s.submit()
	stopCoordinator := h.coordinator()
	_, stopWorker := h.worker(workers.Config{})
	h.awaitEvent("long", "waiting", 1)
	stopCoordinator()
	stopWorker()
	// This is all that a killed worker leaves.
	_, err := h.Ledger().Begin(t.Context(), ledger.Attempt{Key: key, Number: 2, Sweep: id, Worker: "gone"})
	must(t, err)
	open()
	h.worker(workers.Config{})
	h.finish(id, ledger.Counts{Total: 1, Done: 1})
	h.awaitOutcomes(key, ledger.Returned, ledger.Lost, ledger.Done)
	if resumed := h.awaitEvent("long", "start", 2); resumed.Step != 5 {
		t.Errorf("it resumed at step %d, want 5", resumed.Step)
	}
}

func TestTaskTakenByAWorkerThatNeverStartsIt(t *testing.T) {
	t.Parallel()
	h := newHarness(t)
	s := h.newSweep()
	key := s.add(toy.Spec{Name: "job"})
	id := s.submit()
	q, err := h.Serve(t.Context())
	must(t, err)
	pool := queue.Pool{Kinds: map[string]int{"toy": 1}, Slots: 1}
	must(t, q.Register(t.Context(), queue.Worker{ID: "frozen", Pools: []queue.Pool{pool}}, time.Hour))
	taken := make(chan struct{}, 10)
	h.background(func(ctx context.Context) error {
		return q.Consume(ctx, []queue.Pool{pool}, func(queue.Task, error) {
			taken <- struct{}{}
			<-ctx.Done()
		})
	})
	h.coordinator()
	<-taken
	h.worker(workers.Config{})
	h.wait(id, ledger.Counts{Total: 1, Done: 1})
	h.awaitOutcomes(key, ledger.Lost, ledger.Done)
}

func TestDamagedInputIsRecomputedWithItsStaleDescendants(t *testing.T) {
	t.Parallel()
	for name, random := range map[string]bool{"same content": false, "other content": true} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			h := newHarness(t)
			h.worker(workers.Config{})
			s := h.newSweep()
			root := s.add(toy.Spec{Name: "root", Random: random})
			child := s.add(toy.Spec{Name: "child"}, root)
			grandchild := s.add(toy.Spec{Name: "grandchild"}, child)
			h.finish(s.submit(), ledger.Counts{Total: 3, Done: 3})
			h.corrupt(root)

			reader := s.add(toy.Spec{Name: "reader"}, root)
			cached, runs := 2, 1
			if random {
				cached, runs = 0, 2
			}
			h.finish(s.submit(), ledger.Counts{Total: 4, Cached: cached, Done: 4})
			h.awaitOutcomes(reader, ledger.BadInput, ledger.Done)
			h.wantStarts("root", 2)
			h.wantStarts("grandchild", runs)
			if h.result(root).Generation != 1 || h.result(grandchild).Consumed[child] != h.result(child).Digest() {
				t.Error("the results do not follow from each other")
			}
			if audit, err := h.Verify(t.Context(), false); err != nil || len(audit.Problems) > 0 {
				t.Errorf("the store is still damaged: %+v, %v", audit, err)
			}
		})
	}
}

func TestDamagedUploadAsksForAnotherSubmission(t *testing.T) {
	t.Parallel()
	h := newHarness(t)
	h.worker(workers.Config{})
	s := h.newSweep()
	data := s.AddUpload(toy.Upload("data"))
	s.add(toy.Spec{Name: "reader"}, data)
	id := s.submit()
	h.corrupt(data)
	if failure := h.finish(id, ledger.Counts{Total: 1, Blocked: 1}).Failures[0]; !strings.Contains(failure.Error, "submit the sweep again") {
		t.Errorf("unexpected failure %+v", failure)
	}
	h.finish(s.submit(), ledger.Counts{Total: 1, Done: 1})
}

func TestRepairReopensTheSweep(t *testing.T) {
	t.Parallel()
	h := newHarness(t)
	h.coordinator()
	h.worker(workers.Config{})
	s := h.newSweep()
	key := s.add(toy.Spec{Name: "last"}, s.add(toy.Spec{Name: "first"}))
	id := s.submit()
	h.awaitStatus(id, "it has ended", func(s coordinator.Status) bool { return !s.Finished.IsZero() })
	h.corrupt(key)
	for _, repair := range []bool{false, true} {
		audit, err := h.Verify(t.Context(), repair)
		if err != nil || len(audit.Problems) != 1 || audit.Problems[0].Label != "last" || slices.Contains(audit.Reopened, id) != repair {
			t.Fatalf("with repair %v: %+v, %v", repair, audit, err)
		}
	}
	h.wait(id, ledger.Counts{Total: 2, Done: 2})
	h.wantStarts("", 3)
}

func TestCancelSparesWhatAnotherSweepNeeds(t *testing.T) {
	t.Parallel()
	h := newHarness(t)
	h.coordinator()
	h.worker(workers.Config{Slots: 2})
	gate, open := h.gate("gate")
	doomed, other := h.newSweep(), h.newSweep()
	shared := doomed.add(toy.Spec{Name: "shared", Steps: 10, Until: gate})
	own := doomed.add(toy.Spec{Name: "own", Steps: 10, Until: gate})
	doomed.add(toy.Spec{Name: "queued"})
	other.add(toy.Spec{Name: "shared", Steps: 10, Until: gate})
	doomedID := doomed.submit()
	h.awaitEvent("", "waiting", 2)
	otherID := other.submit()

	if status, err := h.Cancel(t.Context(), doomedID); err != nil || status.State != coordinator.Cancelled {
		t.Fatalf("cancelling gave %+v, %v", status, err)
	}
	h.awaitOutcomes(own, ledger.Returned)
	open()
	h.wait(otherID, ledger.Counts{Total: 1, Done: 1})
	h.awaitOutcomes(shared, ledger.Done)
	h.wantStarts("queued", 0)

	_, err := h.Retry(t.Context(), doomedID)
	must(t, err)
	h.wait(doomedID, ledger.Counts{Total: 3, Done: 3})
	if resumed := h.awaitEvent("own", "start", 2); resumed.Step != 5 {
		t.Errorf("the cancelled job resumed at step %d, want 5", resumed.Step)
	}
}

func TestRemoveStopsJobsAndCollectSparesRunningSweeps(t *testing.T) {
	t.Parallel()
	h := newHarness(t)
	h.coordinator()
	h.worker(workers.Config{Slots: 2})
	gate, open := h.gate("gate")
	doomed, kept := h.newSweep(), h.newSweep()
	own := doomed.add(toy.Spec{Name: "own", Steps: 2, Until: gate}, doomed.add(toy.Spec{Name: "garbage"}), doomed.add(toy.Spec{Name: "shared"}))
	kept.add(toy.Spec{Name: "last"}, kept.add(toy.Spec{Name: "kept", Steps: 2, Until: gate}), kept.add(toy.Spec{Name: "shared"}))
	doomedID := doomed.submit()
	h.awaitEvent("own", "waiting", 1)
	keptID := kept.submit()
	h.awaitEvent("kept", "waiting", 1)

	_, err := h.Remove(t.Context(), doomedID)
	must(t, err)
	h.awaitOutcomes(own, ledger.Returned)
	garbage, err := h.Ledger().Collect(t.Context(), 0)
	if err != nil || garbage.Results != 1 || garbage.Blobs+garbage.Spared != 1 {
		t.Errorf("collected %+v, %v", garbage, err)
	}
	open()
	h.wait(keptID, ledger.Counts{Total: 3, Cached: 1, Done: 3})
	h.wantStarts("shared", 1)
	if sweeps, err := h.Sweeps(t.Context()); err != nil || len(sweeps) != 1 {
		t.Errorf("the store lists %+v, %v", sweeps, err)
	}
}
