package ledger

import (
	"context"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"pgregory.net/rapid"

	"handoff/internal/jobs/job"
	"handoff/internal/storage"
)

// age makes everything in a directory store older, and returns the names of its files.
func age(t testing.TB, l *Ledger, by time.Duration) (names []string) {
	t.Helper()
	must(t, fs.WalkDir(os.DirFS(l.Location()), ".", func(name string, entry fs.DirEntry, err error) error {
		if err != nil || entry.IsDir() {
			return err
		}
		names = append(names, name)
		info, err := entry.Info()
		must(t, err)
		return os.Chtimes(filepath.Join(l.Location(), name), time.Time{}, info.ModTime().Add(-by))
	}))
	return names
}

func collect(t *testing.T, l *Ledger) Garbage {
	t.Helper()
	before := age(t, l, time.Second)
	counted, err := l.FindGarbage(t.Context())
	must(t, err)
	if !slices.Equal(before, age(t, l, 0)) {
		t.Error("a dry run changed the store")
	}
	deleted, err := l.Collect(t.Context(), 0)
	if err != nil || deleted != counted {
		t.Errorf("deleted %+v (%v) after counting %+v", deleted, err, counted)
	}
	return deleted
}

func TestCollectKeepsExactlyWhatSweepsNeed(t *testing.T) {
	names := []string{"a", "b", "c", "d"}
	rapid.Check(t, func(r *rapid.T) {
		l := newLedger(t, t.TempDir())
		content := map[string]string{}
		for _, name := range names {
			content[name] = rapid.SampledFrom([]string{"x", "y", "z"}).Draw(r, "content") // results share blobs
			commit(t, l, name, content[name])
		}
		keys, blobs := map[string]bool{}, map[string]bool{}
		for range 2 {
			jobs := rapid.SliceOfDistinct(rapid.SampledFrom(names), rapid.ID).Draw(r, "jobs")
			if control := submit(t, l, graphOf(jobs...)); rapid.Bool().Draw(r, "removed") {
				must(t, l.Remove(t.Context(), control.ID))
				continue
			}
			for _, name := range jobs {
				keys[name], blobs[content[name]] = true, true
			}
		}
		garbage := collect(t, l)
		for name := range keys {
			wantFile(t, l, name, content[name])
		}
		if left, _ := l.store.List(t.Context(), "blobs"); garbage.Results != len(names)-len(keys) || len(left) != len(blobs) {
			r.Errorf("deleted %+v, which left %d blobs of the %d needed", garbage, len(left), len(blobs))
		}
	})
}

func TestCollectEmptiesTheStoreButForStrangers(t *testing.T) {
	l := newLedger(t, t.TempDir())
	control, key := submit(t, l, graphOf("a")), keyOf("a")
	_, err := l.Begin(t.Context(), Attempt{Key: key, Number: 1})
	must(t, errors.Join(err,
		l.SaveCheckpoint(t.Context(), key, Checkpoint{Attempt: 1, Step: 1}),
		l.RecordFailure(t.Context(), control, Failure{Key: key}),
		l.Withdraw(t.Context(), commit(t, l, "a", "x")),
		l.put(t.Context(), "tmp/"+strings.Repeat("A", 26), nil),
		l.put(t.Context(), "tmp/"+partialPrefix+"123456", nil),
		l.put(t.Context(), "tmp/.control.json5577006791947779410", nil),
		l.remove(t.Context(), sweepName(control.ID, sweepFile)), // an interrupted rm
	))
	want := []string{"blobs/mine", "blobs/sha256/" + key, formatName, "gc/mine/" + key[:16], originName, "results/curves.csv", "sweeps/notes/x", "tmp/mine"}
	for _, name := range want {
		if name != formatName && name != originName {
			must(t, l.put(t.Context(), name, nil))
		}
	}
	age(t, l, 2*leftoverAge)
	collect(t, l)
	if got := age(t, l, 0); !slices.Equal(got, want) {
		t.Errorf("the store holds %q, want %q", got, want)
	}
}

func TestCollectSparesWorkUnderWay(t *testing.T) {
	l := newLedger(t, t.TempDir())
	commit(t, l, "old", "garbage")
	age(t, l, time.Minute)
	submit(t, l, graphOf("a"))
	_, err := l.Begin(t.Context(), Attempt{Key: keyOf("a"), Number: 1})
	must(t, err)
	must(t, l.SaveCheckpoint(t.Context(), keyOf("a"), Checkpoint{Attempt: 1, Step: 1}))
	must(t, l.Outputs().Write(t.Context(), "early", []byte("not yet committed")))
	age(t, l, 24*time.Hour)
	if got := collect(t, l); got.Results != 1 || got.Blobs != 1 || got.Spared != 1 || got.Other != 0 {
		t.Errorf("beside a running job: %+v", got)
	}

	must(t, l.Finish(t.Context(), keyOf("a"), 1, End{Outcome: Crashed}))
	uploading, err := l.Record(t.Context(), job.Graph{Uploads: []job.Upload{{Key: keyOf("data")}}}, "")
	must(t, err)
	if got := collect(t, l); got != (Garbage{Spared: 1}) {
		t.Errorf("beside an upload: %+v", got)
	}
	must(t, l.Remove(t.Context(), uploading.ID))
	if got := collect(t, l); got.Blobs != 1 {
		t.Errorf("with nothing under way: %+v", got)
	}
}

func TestNewSweepWaitsForACollector(t *testing.T) {
	l := newLedger(t, t.TempDir())
	_, unmark, err := l.mark(t.Context())
	must(t, err)
	ctx, cancel := context.WithTimeout(t.Context(), 300*time.Millisecond)
	defer cancel()
	if _, err := l.Record(ctx, graphOf("a"), ""); !errors.Is(err, context.DeadlineExceeded) {
		t.Errorf("recording beside a collector gave %v", err)
	}
	unmark()
	must(t, l.put(t.Context(), marksFolder+"/dead", nil))
	age(t, l, 2*markLife)
	submit(t, l, graphOf("a"))
}

func TestCollectRefusesToGuess(t *testing.T) {
	l := newLedger(t, t.TempDir())
	control := submit(t, l, graphOf("a"))
	commit(t, l, "a", "x")
	must(t, l.put(t.Context(), sweepName(control.ID, graphFile), []byte("{")))
	age(t, l, time.Hour)
	if _, err := l.Collect(t.Context(), 0); !errors.Is(err, storage.ErrDamaged) {
		t.Errorf("got %v", err)
	}
	wantFile(t, l, "a", "x")
}

func TestVerifyFindsEachKindOfDamage(t *testing.T) {
	l := newLedger(t, t.TempDir())
	submit(t, l, graphOf("sound", "blob", "manifest", "stale", "checkpoint"))
	commit(t, l, "sound", "fine")
	stale := Manifest{Key: keyOf("stale"), Consumed: map[string]string{keyOf("sound"): "earlier"}}
	must(t, errors.Join(
		l.put(t.Context(), commit(t, l, "blob", "x").Files["file"].Name(), []byte("y")),
		l.put(t.Context(), manifestName(keyOf("manifest"), 0), []byte("{")),
		l.put(t.Context(), attemptName(keyOf("checkpoint"), 1, checkpointSuffix+"1"), []byte("rot")),
		l.Commit(t.Context(), stale),
	))
	all := []string{"blob", "checkpoint", "manifest", "stale"}
	for _, step := range []struct {
		repair bool
		want   []string
	}{{false, all}, {true, all}, {false, nil}} {
		audit, err := l.Verify(t.Context(), step.repair)
		must(t, err)
		var got []string
		for _, problem := range audit.Problems {
			got = append(got, problem.Label)
		}
		if slices.Sort(got); !slices.Equal(got, step.want) {
			t.Errorf("with repair %v: %+v", step.repair, audit.Problems)
		}
	}
	wantFile(t, l, "sound", "fine")
}

func TestVerifyFindsResultsThatAFinishedSweepLacks(t *testing.T) {
	l := newLedger(t, t.TempDir())
	control := submit(t, l, graphOf("kept", "lost"))
	submit(t, l, graphOf("yet to run"))
	commit(t, l, "kept", "x")
	must(t, l.Conclude(t.Context(), control, Summary{Jobs: Counts{Total: 2, Done: 2}}))
	for _, repair := range []bool{false, true} {
		audit, err := l.Verify(t.Context(), repair)
		if err != nil || len(audit.Problems) != 1 || audit.Problems[0].Label != "lost" || slices.Contains(audit.Reopened, control.ID) != repair {
			t.Fatalf("with repair %v: %+v, %v", repair, audit, err)
		}
	}
	if audit, err := l.Verify(t.Context(), false); err != nil || len(audit.Problems) > 0 {
		t.Errorf("after the repair: %+v, %v", audit, err)
	}
}
