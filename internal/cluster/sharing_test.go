package cluster_test

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/alicebob/miniredis/v2"
	"github.com/hibiken/asynq"

	"handoff/internal/cluster"
	"handoff/internal/cluster/coordinator"
	"handoff/internal/cluster/toy"
	"handoff/internal/fault"
	"handoff/internal/jobs/job"
	"handoff/internal/storage/ledger"
	"handoff/workers"
)

func (h *harness) submitOne(spec toy.Spec) (id, key string) {
	s := h.newSweep()
	key = s.add(spec)
	return s.submit(), key
}

func TestWorkerOfOneSweepLeavesTheOthersAlone(t *testing.T) {
	t.Parallel()
	server := miniredis.RunT(t)
	h := newHarnessOn(t, cluster.Options{Redis: "redis://" + server.Addr()})
	h.coordinator()
	first, firstKey := h.submitOne(toy.Spec{Name: "first"})
	second, _ := h.submitOne(toy.Spec{Name: "second"})
	_, stop := h.worker(workers.Config{Sweep: second})
	h.wait(second, ledger.Counts{Total: 1, Done: 1})
	h.awaitStatus(first, "the first sweep lacks a worker", func(s coordinator.Status) bool { return s.Waiting == "needs a worker; none is connected" })
	if has, err := h.HasWorker(t.Context(), job.CPU); has || err != nil {
		t.Errorf("the worker counts as everybody's: %v", err)
	}
	stop()
	for _, key := range server.Keys() {
		if strings.HasSuffix(key, ":processed") || strings.HasSuffix(key, ":pending") {
			t.Errorf("the worker left %s", key)
		}
	}
	w, _ := h.worker(workers.Config{Sweep: first})
	h.wait(first, ledger.Counts{Total: 1, Done: 1})
	if m := h.result(firstKey); m.Worker != w.ID() || m.Attempt != 1 {
		t.Errorf("the first sweep's job ran as %+v", m)
	}
}

func TestRemovingASweepThatIsAdvancedIsNoBadUsage(t *testing.T) {
	t.Parallel()
	h := newHarness(t)
	id, _ := h.submitOne(toy.Spec{Name: "job"})
	_, err := h.Advance(t.Context(), id, func(coordinator.Status) { _, _ = h.Remove(t.Context(), id) })
	if !errors.Is(err, fs.ErrNotExist) || fault.IsInput(err) || !strings.Contains(err.Error(), "has been removed") {
		t.Errorf("got %v", err)
	}
}

func TestCopyOfAStoreHasAQueueOfItsOwn(t *testing.T) {
	t.Parallel()
	h := newHarnessOn(t, cluster.Options{Redis: "redis://" + miniredis.RunT(t).Addr()})
	id, key := h.submitOne(toy.Spec{Name: "job"})
	link, copied := filepath.Join(h.dir, "link"), filepath.Join(h.dir, "copy")
	must(t, errors.Join(os.Symlink(h.options.Store, link), os.CopyFS(copied, os.DirFS(h.options.Store))))
	at := func(store string) *harness {
		return newHarnessOn(t, cluster.Options{Store: store, Redis: h.options.Redis})
	}

	inCopy := at(copied)
	inCopy.worker(workers.Config{})
	inCopy.finish(id, ledger.Counts{Total: 1, Done: 1})
	if seen, err := h.Workers(t.Context()); len(seen) > 0 || err != nil {
		t.Errorf("the original sees the copy's workers %v, %v", seen, err)
	}
	w, _ := at(link).worker(workers.Config{}) // the same store by another path
	h.finish(id, ledger.Counts{Total: 1, Done: 1})
	if m := h.result(key); m.Worker != w.ID() {
		t.Errorf("the job ran on %s", m.Worker)
	}
}

func TestTaskThatCannotBeDecodedIsCounted(t *testing.T) {
	t.Parallel()
	address := miniredis.RunT(t).Addr()
	h := newHarnessOn(t, cluster.Options{Redis: "redis://" + address})
	id, _ := h.submitOne(toy.Spec{Name: "job"})
	h.worker(workers.Config{})
	h.finish(id, ledger.Counts{Total: 1, Done: 1})
	listed, err := h.Workers(t.Context())
	must(t, err)
	client := asynq.NewClient(asynq.RedisClientOpt{Addr: address})
	defer client.Close()
	_, err = client.Enqueue(asynq.NewTask("job", []byte("{")), asynq.Queue("handoff:"+h.Ledger().ID()+":"+listed[0].Pools[0].Name()))
	must(t, err)
	eventually(t, "the error is counted", func() bool {
		listed, _ := h.Workers(t.Context())
		return len(listed) == 1 && listed[0].Counters.Errors["decode"] == 1
	})
}
