package suspect

import (
	"errors"
	"log/slog"
	"os"
	"path/filepath"
	"testing"

	"handoff/gpu/internal/diskcache"
)

func records(t *testing.T) Records {
	return Records{Cache: diskcache.Dir(t.TempDir()), Setup: "a card", Log: slog.New(slog.DiscardHandler)}
}

// die leaves what a process does that is killed in a trial: its note, unlocked.
func die(t *testing.T, r Records, occasion string) {
	t.Helper()
	copied := t.TempDir()
	err := r.note(trial{r.Setup, "engine", occasion}, func() {
		if err := os.CopyFS(copied, os.DirFS(r.folder())); err != nil {
			t.Fatal(err)
		}
	})
	notes, _ := filepath.Glob(copied + "/*")
	for _, note := range notes {
		err = errors.Join(err, os.Rename(note, filepath.Join(r.folder(), filepath.Base(note))))
	}
	if err != nil || len(notes) == 0 {
		t.Fatalf("no note was left: %v", err)
	}
}

func TestOnlyAFaultBars(t *testing.T) {
	r, failure := records(t), errors.New("failure")
	for _, sound := range []bool{true, false} {
		err := r.Try("engine", "a shape", func() error { return failure }, func() bool { return sound })
		if !errors.Is(err, failure) || r.Barred("engine") == sound {
			t.Errorf("with the device sound (%v): got %v, and barred is %v", sound, err, r.Barred("engine"))
		}
	}
	elsewhere := r
	elsewhere.Setup = "another card"
	if r.Barred("another engine") || elsewhere.Barred("engine") {
		t.Error("the bar reaches too far")
	}
}

func TestTwoDeathsInARowBar(t *testing.T) {
	r := records(t)
	review := func(after string, barred bool) {
		t.Helper()
		if r.Review(); r.Barred("engine") != barred {
			t.Fatalf("after %s, barred is %v", after, !barred)
		}
	}
	die(t, r, "a shape")
	die(t, r, "a shape")
	review("two jobs were killed together", false)
	die(t, r, "another shape")
	review("a death on another occasion", false)
	err := r.Try("engine", "a shape", func() error {
		review("a look at a trial whose process lives", false)
		return nil
	}, nil)
	if err != nil {
		t.Fatal(err)
	}
	die(t, r, "a shape")
	review("a death that followed a success", false)
	die(t, r, "a shape")
	review("a second death", true)
}
