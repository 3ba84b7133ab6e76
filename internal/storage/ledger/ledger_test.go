package ledger

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"handoff/internal/cluster/testserver"
	"handoff/internal/fault"
	"handoff/internal/jobs/job"
	"handoff/internal/storage"
	"handoff/internal/storage/outage"
)

var (
	must  = testserver.Must
	quiet = slog.New(slog.DiscardHandler)
)

const bucket = "s3://" + testserver.Bucket

func newLedger(t testing.TB, location string) *Ledger {
	t.Helper()
	l, err := Open(t.Context(), location)
	must(t, err)
	must(t, l.Init(t.Context()))
	return l
}

type named struct{ Name string }

func (named) Kind() (string, int) { return "named", 1 }

// graphOf returns a graph of independent jobs.
func graphOf(names ...string) job.Graph {
	var b job.Builder
	for _, name := range names {
		b.Add(name, named{name}, job.Light, nil)
	}
	g := b.Graph()
	g.Name = strings.Join(names, "+")
	return g
}

func keyOf(name string) string { return graphOf(name).Nodes[0].Key }

// commit gives the named job a result of one file.
func commit(t testing.TB, l *Ledger, name, content string) *Manifest {
	t.Helper()
	out, node := l.Outputs(), graphOf(name).Nodes[0]
	must(t, out.Write(t.Context(), "file", []byte(content)))
	must(t, l.Commit(t.Context(), Manifest{Key: node.Key, Job: node.Job, Files: out.Files()}))
	m, err := l.Result(t.Context(), node.Key)
	must(t, err)
	return m
}

func submit(t *testing.T, l *Ledger, g job.Graph) Control {
	t.Helper()
	sweep, err := l.Record(t.Context(), g, "test")
	must(t, err)
	must(t, l.MarkReady(t.Context(), sweep.ID, nil))
	return Control{ID: sweep.ID, Ready: true}
}

func wantFile(t *testing.T, l *Ledger, name, want string) {
	t.Helper()
	m, err := l.Result(t.Context(), keyOf(name))
	must(t, err)
	if got, err := l.ReadFile(t.Context(), m, "file"); err != nil || string(got) != want {
		t.Errorf("job %s has %q (%v), want %q", name, got, err, want)
	}
}

func TestOtherFormatsAreRefused(t *testing.T) {
	for content, want := range map[string]string{
		`{"format": 2, "id": "0123456789abcdef"}`: "has format 2, and this release of Handoff reads up to format 1",
		`{"tabs": true}`: "not a Handoff store",
		`{"form`:         "format.json is damaged",
	} {
		dir := t.TempDir()
		must(t, os.WriteFile(filepath.Join(dir, formatName), []byte(content), 0o600))
		if _, err := Open(t.Context(), dir); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v, want %q", content, err, want)
		}
	}
}

func TestRacingCreatorsAgreeOnTheID(t *testing.T) {
	dir := t.TempDir()
	late, err := Open(t.Context(), dir)
	must(t, err)
	first := newLedger(t, dir)
	if must(t, late.Init(t.Context())); late.ID() != first.ID() {
		t.Errorf("the IDs are %s and %s", first.ID(), late.ID())
	}
}

func TestServerThatIgnoresConditionsIsRefused(t *testing.T) {
	testserver.FakeS3(t, func(next http.Handler) http.Handler {
		return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			r.Header.Del("If-None-Match")
			next.ServeHTTP(w, r)
		})
	}).Use(t)
	l, err := Open(t.Context(), bucket)
	must(t, err)
	if err := l.Init(t.Context()); err == nil || !strings.Contains(err.Error(), "ignores conditional writes") {
		t.Errorf("got %v", err)
	}
}

func TestGenerations(t *testing.T) {
	l := newLedger(t, t.TempDir())
	first := commit(t, l, "a", "first")
	commit(t, l, "a", "loser")
	wantFile(t, l, "a", "first")

	must(t, l.Withdraw(t.Context(), first))
	if _, err := l.Result(t.Context(), first.Key); !errors.Is(err, fs.ErrNotExist) {
		t.Errorf("a withdrawn result reads as %v", err)
	}
	commit(t, l, "a", "second")
	must(t, l.Withdraw(t.Context(), first)) // a late reader of the first cannot harm the second
	wantFile(t, l, "a", "second")

	must(t, l.Withdraw(t.Context(), commit(t, l, "b", "gone")))
	for _, count := range []int{3, 600} { // by lookups, and by a listing
		keys := []string{keyOf("a"), keyOf("b")}
		for len(keys) < count {
			keys = append(keys, keyOf(fmt.Sprint(len(keys))))
		}
		got, err := l.Survey(t.Context(), keys)
		if err != nil || got[0] != (Standing{true, 1}) || got[1] != (Standing{false, 1}) || got[2] != (Standing{}) {
			t.Errorf("a survey of %d keys begins %v, %v", count, got[:3], err)
		}
	}
}

func TestReadingDamageWithdrawsTheResult(t *testing.T) {
	l := newLedger(t, t.TempDir())
	for name, damage := range map[string]func(*Manifest) error{
		"blob":      func(m *Manifest) error { return l.put(t.Context(), m.Files["file"].Name(), []byte("rot")) },
		"lost blob": func(m *Manifest) error { return l.remove(t.Context(), m.Files["file"].Name()) },
		"manifest":  func(m *Manifest) error { return l.put(t.Context(), manifestName(m.Key, 0), []byte("{")) },
	} {
		key := commit(t, l, name, name).Key
		m, _ := l.Result(t.Context(), key)
		must(t, damage(m))
		before := age(t, l, 0)
		if _, err := l.ReadOnly().Result(t.Context(), key); err == nil {
			_, _ = l.ReadOnly().ReadFile(t.Context(), m, "file")
		}
		if standing, _ := l.Standing(t.Context(), key); !standing.Done || len(age(t, l, 0)) != len(before) {
			t.Errorf("%s: a read-only view changed the store", name)
		}
		in, err := l.Inputs(t.Context(), map[string]string{"in": key})
		if err == nil {
			_, err = in.Open(t.Context(), "in", "file")
		}
		unusable, _ := in.Unusable()
		if standing, _ := l.Standing(t.Context(), key); !errors.Is(err, storage.ErrDamaged) || standing.Done || len(unusable) != 1 {
			t.Errorf("%s: got %v, %+v, %v", name, err, standing, unusable)
		}
		commit(t, l, name, name)
		wantFile(t, l, name, name)
	}
}

func TestOneSpoiltReadCostsNothing(t *testing.T) {
	var spoil atomic.Pointer[string] // part of the path of the next object to arrive spoilt
	testserver.FakeS3(t, func(next http.Handler) http.Handler {
		return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			part := spoil.Load()
			if part != nil && r.Method == http.MethodGet && strings.Contains(r.URL.Path, *part) && spoil.CompareAndSwap(part, nil) {
				w = spoiler{w}
			}
			next.ServeHTTP(w, r)
		})
	}).Use(t)
	l := newLedger(t, bucket)
	commit(t, l, "a", "x")
	must(t, l.SaveCheckpoint(t.Context(), keyOf("b"), Checkpoint{Attempt: 1, Step: 1}))
	for _, part := range []string{"/blobs/", "/results/", "." + checkpointSuffix} {
		spoil.Store(&part)
		if audit, err := l.Verify(t.Context(), true); err != nil || len(audit.Problems) > 0 || spoil.Load() != nil {
			t.Errorf("with one bad read of %s: %+v, %v", part, audit, err)
		}
	}
	wantFile(t, l, "a", "x")
}

type spoiler struct{ http.ResponseWriter }

func (s spoiler) Write(data []byte) (int, error) {
	return s.ResponseWriter.Write(make([]byte, len(data)))
}

func TestOutputNamesCannotLeadAnywhere(t *testing.T) {
	out := newLedger(t, t.TempDir()).Outputs()
	for _, name := range []string{"", ".", "../x", "/x"} {
		if err := out.Write(t.Context(), name, nil); !fault.IsFinal(err) {
			t.Errorf("%q gave %v", name, err)
		}
	}
}

// countBlobs serves S3, and counts the requests of one method for blobs.
func countBlobs(t *testing.T, method string) *atomic.Int64 {
	count := new(atomic.Int64)
	testserver.FakeS3(t, func(next http.Handler) http.Handler {
		return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			if r.Method == method && strings.Contains(r.URL.Path, "/blobs/") {
				count.Add(1)
			}
			next.ServeHTTP(w, r)
		})
	}).Use(t)
	return count
}

func TestInterruptedUploadResumes(t *testing.T) {
	puts := countBlobs(t, http.MethodPut)
	l := newLedger(t, bucket)
	interrupt := errors.New("interrupted")
	upload := job.Upload{Key: keyOf("data"), Pack: func(ctx context.Context, out job.Outputs) error {
		for i := range 5 {
			if i == 3 && interrupt != nil {
				return interrupt
			}
			must(t, out.Write(ctx, fmt.Sprint(i), fmt.Append(nil, i)))
		}
		return nil
	}}
	if err := l.Upload(t.Context(), upload, ""); !errors.Is(err, interrupt) {
		t.Fatalf("got %v", err)
	}
	interrupt = nil
	must(t, l.Upload(t.Context(), upload, ""))
	if m, err := l.Result(t.Context(), upload.Key); err != nil || len(m.Files) != 5 || puts.Load() != 5 {
		t.Errorf("%d blobs were sent for %+v, %v", puts.Load(), m, err)
	}
}

func TestCacheIsBoundedAndVerified(t *testing.T) {
	gets := countBlobs(t, http.MethodGet)
	cache := Cache{Dir: t.TempDir(), Bytes: 2 * smallestCached}
	l := newLedger(t, bucket).WithCache(cache)
	read := func(name string, wantGets int64) {
		t.Helper()
		in, err := l.Inputs(t.Context(), map[string]string{"in": keyOf(name)})
		must(t, err)
		data, err := in.Read(t.Context(), "in", "file")
		entries, _ := os.ReadDir(cache.Dir)
		if string(data) != strings.Repeat(name, smallestCached) || gets.Load() != wantGets || len(entries) > 2 {
			t.Errorf("reading %s: %v, after %d downloads, with %d copies", name, err, gets.Load(), len(entries))
		}
	}
	var last *Manifest
	for _, name := range []string{"a", "b", "c"} {
		last = commit(t, l, name, strings.Repeat(name, smallestCached))
	}
	read("a", 1)
	read("b", 2)
	read("a", 2)
	read("c", 3) // evicts b
	read("a", 3)
	must(t, os.WriteFile(filepath.Join(cache.Dir, last.Files["file"].Digest), []byte("rot"), 0o600))
	read("c", 4)

	cache.Dir = os.DevNull // no copy can be made
	l = l.WithCache(cache)
	read("b", 5)
}

func TestCacheDeletesOnlyItsOwnFiles(t *testing.T) {
	cache := Cache{Dir: t.TempDir()}
	for _, name := range []string{"partial-results.csv", partialPrefix + "123", keyOf("a")} {
		file := filepath.Join(cache.Dir, name)
		must(t, os.WriteFile(file, []byte("x"), 0o600))
		must(t, os.Chtimes(file, time.Time{}, time.Now().Add(-2*time.Hour)))
	}
	cache.trim(0)
	if left, _ := os.ReadDir(cache.Dir); len(left) != 1 || left[0].Name() != "partial-results.csv" {
		t.Errorf("the folder holds %v", left)
	}
}

func TestOutageIsWaitedOutAndLostAnswersAreHarmless(t *testing.T) {
	var failures atomic.Int64
	testserver.FakeS3(t, func(next http.Handler) http.Handler {
		return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			if failures.Add(-1) < 0 {
				next.ServeHTTP(w, r)
				return
			}
			next.ServeHTTP(httptest.NewRecorder(), r) // the write arrives, but its answer does not
			w.WriteHeader(http.StatusInsufficientStorage)
		})
	}).Use(t)
	var log strings.Builder
	l := newLedger(t, bucket).Patient(outage.NewMonitor("the store", slog.New(slog.NewTextHandler(&log, nil))))
	failures.Store(4)
	attempt := Attempt{Key: keyOf("a"), Number: 1}
	for _, want := range []bool{true, false} {
		if ours, err := l.Begin(t.Context(), attempt); err != nil || ours != want {
			t.Errorf("Begin gave %v, %v; want %v", ours, err, want)
		}
	}
	if strings.Count(log.String(), "\n") != 2 || !strings.Contains(log.String(), "is back") {
		t.Errorf("the outage was logged as:\n%s", &log)
	}
}

func TestCheckpoints(t *testing.T) {
	l, key := newLedger(t, t.TempDir()), keyOf("a")
	inputs := map[string]string{"input": "digest"}
	save := func(attempt, step int) {
		must(t, l.SaveCheckpoint(t.Context(), key, Checkpoint{attempt, step, inputs, fmt.Append(nil, "state\n", step)}))
	}
	want := func(inputs map[string]string, step, stored int) {
		t.Helper()
		c, err := l.LoadCheckpoint(t.Context(), key, inputs, quiet)
		must(t, err)
		all, _ := l.listCheckpoints(t.Context(), key)
		if (c == nil) != (step == 0) || c != nil && string(c.State) != fmt.Sprint("state\n", step) || len(all) != stored {
			t.Errorf("loaded %+v of %d checkpoints, want step %d of %d", c, len(all), step, stored)
		}
	}
	want(inputs, 0, 0)
	for _, step := range []int{8, 9, 10} {
		save(1, step)
	}
	want(inputs, 10, 2)
	save(2, 20)
	save(2, 30)
	for _, step := range []int{11, 12, 13} { // the first attempt wakes up
		save(1, step)
	}
	want(inputs, 30, 4)

	name := attemptName(key, 2, checkpointSuffix+"30")
	data, err := l.store.Get(t.Context(), name)
	must(t, err)
	must(t, l.put(t.Context(), name, data[:len(data)-1]))
	want(inputs, 20, 3)
	want(map[string]string{"input": "recomputed"}, 0, 0)
}

func TestAttemptsComeInOrderAndAnEndAloneTakesItsNumber(t *testing.T) {
	l, key := newLedger(t, t.TempDir()), keyOf("a")
	must(t, l.Finish(t.Context(), key, 9, End{Outcome: Failed}))
	_, err := l.Begin(t.Context(), Attempt{Key: key, Number: 10, Sweep: "ours"})
	must(t, err)
	got, err := l.Attempts(t.Context(), key)
	if len(got) != 2 || got[0].Sweep != "" || got[0].End.Outcome != Failed || got[1].Sweep != "ours" || got[1].End != nil {
		t.Errorf("got %+v, %v", got, err)
	}
}

func TestRoundsAndNames(t *testing.T) {
	l := newLedger(t, t.TempDir())
	older := submit(t, l, graphOf("a"))
	time.Sleep(5 * time.Millisecond) // the resolution of an ID
	control := submit(t, l, graphOf("a"))
	for name, want := range map[string]string{"a": control.ID, older.ID: older.ID} {
		if sweep, err := l.FindSweep(t.Context(), name); err != nil || sweep.ID != want {
			t.Errorf("%s is %+v, %v; want %s", name, sweep, err, want)
		}
	}
	if _, err := l.FindSweep(t.Context(), "../a"); !fault.IsInput(err) {
		t.Errorf("an unknown name gave %v", err)
	}
	for round := range 12 {
		must(t, l.RecordFailure(t.Context(), control, Failure{Key: keyOf("a"), Attempts: round}))
		must(t, l.Cancel(t.Context(), control))
		if owner, err := l.SweepNeeding(t.Context(), keyOf("a"), control.ID); err != nil || *owner != older {
			t.Fatalf("the owner is %+v, %v", owner, err)
		}
		must(t, l.Reopen(t.Context(), control))
		control.Round++
		if got, err := l.Control(t.Context(), control.ID); got != control {
			t.Fatalf("got %+v, %v; want %+v", got, err, control)
		}
	}
	control.Round = 1
	if failures, err := l.Failures(t.Context(), control); len(failures) != 1 || failures[0].Attempts != 1 {
		t.Errorf("round 1 has the failures %+v, %v", failures, err)
	}
}

func TestMalformedGraphsAreRefused(t *testing.T) {
	l := newLedger(t, t.TempDir())
	for _, spoil := range []func(*job.Graph){
		func(g *job.Graph) { g.Nodes[0].Key = "../x" },
		func(g *job.Graph) { g.Nodes[1] = g.Nodes[0] },
		func(g *job.Graph) { g.Nodes[0].Job.Inputs = map[string]string{"later": g.Nodes[1].Key} },
	} {
		g := graphOf("a", "b")
		spoil(&g)
		if _, err := l.Record(t.Context(), g, ""); err == nil {
			t.Errorf("%+v was recorded", g)
		}
	}
}

// FuzzDamagedRecords overwrites each record in turn. Readers may refuse it, but never take it for
// another job's result, nor for a checkpoint that was not saved.
func FuzzDamagedRecords(f *testing.F) {
	for _, seed := range []string{"", "null", `{"files":{"file":{"sha256":"..","size":-1}}}`, `{"nodes":[{}]}`, "{}\nx"} {
		f.Add([]byte(seed))
	}
	l, key := newLedger(f, f.TempDir()), keyOf("a")
	f.Fuzz(func(t *testing.T, data []byte) {
		const id = "20260101-000000-000000"
		for _, name := range []string{
			manifestName(key, 0), sweepName(id, sweepFile), sweepName(id, graphFile),
			attemptName(key, 1, startSuffix), attemptName(key, 1, endSuffix), attemptName(key, 1, checkpointSuffix+"1"),
		} {
			file := filepath.Join(l.Location(), name)
			must(t, errors.Join(os.MkdirAll(filepath.Dir(file), 0o700), os.WriteFile(file, data, 0o600)))
		}
		_, err := l.Verify(t.Context(), false)
		must(t, err)
		attempts, err := l.Attempts(t.Context(), key)
		if err != nil || len(attempts) != 1 || attempts[0].Number != 1 || attempts[0].End == nil {
			t.Errorf("the attempts are %+v, %v", attempts, err)
		}
		if m, err := l.Result(t.Context(), key); err == nil && m.Key != key {
			t.Errorf("the result is %+v", m)
		}
		if c, _ := l.LoadCheckpoint(t.Context(), key, nil, quiet); c != nil && !strings.Contains(string(data), storage.BlobOf(c.State).Digest) {
			t.Errorf("loaded %+v", c)
		}
	})
}
