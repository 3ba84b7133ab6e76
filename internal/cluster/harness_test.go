package cluster_test

import (
	"context"
	"fmt"
	"log/slog"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"testing"
	"time"

	"handoff/internal/cluster"
	"handoff/internal/cluster/coordinator"
	"handoff/internal/cluster/testserver"
	"handoff/internal/cluster/toy"
	"handoff/internal/jobs/job"
	"handoff/internal/storage/ledger"
	"handoff/workers"
)

func TestMain(m *testing.M) {
	toy.ServeIfRunner()
	os.Exit(m.Run())
}

var must, eventually = testserver.Must, testserver.Eventually

// harness is a store and a queue, with coordinators and workers inside the test's process.
type harness struct {
	*cluster.Cluster
	t       testing.TB
	options cluster.Options
	dir     string
	trace   string
}

func newHarness(t testing.TB) *harness { return newHarnessOn(t, cluster.Options{}) }

func newHarnessOn(t testing.TB, options cluster.Options) *harness {
	h := &harness{t: t, options: options, dir: t.TempDir()}
	h.trace = filepath.Join(h.dir, "trace")
	if options.Store == "" {
		h.options.Store = filepath.Join(h.dir, "store")
	}
	if options.Log == nil {
		h.options.Log = slog.New(slog.NewTextHandler(t.Output(), nil))
	}
	h.Cluster = h.open()
	return h
}

func (h *harness) open() *cluster.Cluster {
	c, err := cluster.Open(h.t.Context(), h.options)
	must(h.t, err)
	h.t.Cleanup(c.Close)
	return c
}

// background runs something until stop is called or the test ends.
func (h *harness) background(run func(context.Context) error) (stop func()) {
	ctx, cancel := context.WithCancel(context.Background())
	var running sync.WaitGroup
	running.Go(func() {
		if err := run(ctx); ctx.Err() == nil {
			h.t.Errorf("stopped early: %v", err)
		}
	})
	stop = func() {
		cancel()
		running.Wait()
	}
	h.t.Cleanup(stop)
	return stop
}

func (h *harness) coordinator() (stop func()) {
	c := h.open()
	_, err := c.Serve(h.t.Context())
	must(h.t, err)
	return h.background(func(ctx context.Context) error {
		defer c.Close()
		return c.Coordinate(ctx, nil)
	})
}

func (h *harness) worker(config workers.Config) (w *workers.Worker, stop func()) {
	config.Store, config.Redis, config.Log = h.options.Store, h.options.Redis, h.options.Log
	config.CacheDir, config.CUDARunner = filepath.Join(h.dir, "cache"), os.Args[0]
	w, err := workers.New(h.t.Context(), config)
	must(h.t, err)
	return w, h.background(func(ctx context.Context) error {
		defer w.Close()
		return w.Run(ctx)
	})
}

// sweep builds a graph of toy jobs.
type sweep struct {
	job.Builder
	h *harness
}

func (h *harness) newSweep() *sweep { return &sweep{h: h} }

func (s *sweep) on(device job.Device, spec toy.Spec, inputs ...string) string {
	spec.Trace = s.h.trace
	named := map[string]string{}
	for i, key := range inputs {
		named[fmt.Sprint("in", i)] = key
	}
	return s.Add(spec.Name, spec, device, named)
}

func (s *sweep) add(spec toy.Spec, inputs ...string) string { return s.on(job.Light, spec, inputs...) }

func (s *sweep) submit() string {
	s.h.t.Helper()
	must(s.h.t, s.Err())
	g := s.Graph()
	g.Name = "toys"
	id, err := s.h.Submit(s.h.t.Context(), g)
	must(s.h.t, err)
	return id
}

// gate returns a file for a toy's Until, and the function that creates it.
func (h *harness) gate(name string) (file string, open func()) {
	file = filepath.Join(h.dir, name)
	return file, func() { must(h.t, os.WriteFile(file, nil, 0o600)) }
}

// finish advances a sweep, and checks how it ends.
func (h *harness) finish(id string, want ledger.Counts) coordinator.Status {
	h.t.Helper()
	return h.ends(h.Advance, id, want)
}

// wait is finish for a sweep that a coordinator advances.
func (h *harness) wait(id string, want ledger.Counts) coordinator.Status {
	h.t.Helper()
	return h.ends(h.Wait, id, want)
}

func (h *harness) ends(follow func(context.Context, string, func(coordinator.Status)) (coordinator.Status, error), id string, want ledger.Counts) coordinator.Status {
	h.t.Helper()
	ctx, cancel := context.WithTimeout(h.t.Context(), 2*time.Minute)
	defer cancel()
	status, err := follow(ctx, id, nil)
	must(h.t, err)
	if status.Jobs != want || (status.State == coordinator.Done) != (want.Done == want.Total) {
		h.t.Fatalf("the sweep ended as %+v, want %+v", status, want)
	}
	return status
}

func (h *harness) awaitStatus(id, what string, holds func(coordinator.Status) bool) (status coordinator.Status) {
	h.t.Helper()
	eventually(h.t, what, func() bool {
		var err error
		status, err = h.Status(h.t.Context(), id)
		return err == nil && holds(status)
	})
	return status
}

// events returns the traced events of one kind, of the named job or of all.
func (h *harness) events(name, what string) []toy.Event {
	return slices.DeleteFunc(toy.ReadTrace(h.trace), func(e toy.Event) bool { return e.What != what || name != "" && e.Name != name })
}

func (h *harness) awaitEvent(name, what string, count int) toy.Event {
	h.t.Helper()
	eventually(h.t, fmt.Sprintf("job %q has %d %s events", name, count, what), func() bool { return len(h.events(name, what)) >= count })
	return h.events(name, what)[count-1]
}

func (h *harness) wantStarts(name string, want int) {
	h.t.Helper()
	if got := len(h.events(name, "start")); got != want {
		h.t.Errorf("job %q started %d times, want %d", name, got, want)
	}
}

// awaitOutcomes waits until a job's attempts have ended in exactly these ways.
func (h *harness) awaitOutcomes(key string, want ...ledger.Outcome) {
	h.t.Helper()
	var got []ledger.Outcome
	eventually(h.t, fmt.Sprint("the attempts have ended as ", want), func() bool {
		logs, err := h.Logs(h.t.Context(), key)
		must(h.t, err)
		got = nil
		for _, log := range logs {
			got = append(got, log.Outcome)
		}
		return len(got) >= len(want) && !slices.Contains(got, "")
	})
	if !slices.Equal(got, want) {
		h.t.Errorf("the attempts ended as %v, want %v", got, want)
	}
}

func (h *harness) result(key string) *ledger.Manifest {
	h.t.Helper()
	m, err := h.Ledger().Result(h.t.Context(), key)
	must(h.t, err)
	return m
}

// corrupt overwrites the output of a job, in a directory store.
func (h *harness) corrupt(key string) {
	must(h.t, os.WriteFile(filepath.Join(h.options.Store, h.result(key).Files[toy.File].Name()), []byte("rot"), 0o600))
}
