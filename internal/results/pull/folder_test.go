package pull_test

import (
	"archive/zip"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"handoff/internal/fault"
	"handoff/internal/results/pull"
)

func list(t *testing.T, dir string) (names []string) {
	t.Helper()
	check(t, fs.WalkDir(os.DirFS(dir), ".", func(name string, e fs.DirEntry, err error) error {
		if err == nil && !e.IsDir() {
			names = append(names, name)
		}
		return err
	}))
	slices.Sort(names)
	return names
}

func (s *stored) put(name, content string) {
	s.t.Helper()
	check(s.t, os.MkdirAll(filepath.Dir(filepath.Join(s.out, name)), 0o777))
	check(s.t, os.WriteFile(filepath.Join(s.out, name), []byte(content), 0o666))
}

func TestFilesInTheWayAreRefusedAndLeftWhole(t *testing.T) {
	s := record(t, "", "small")
	s.finishAll()
	for name, knownEarly := range map[string]bool{
		"classes.csv": true, "report.html": true, "provenance.json": true, "figures": true, "models": true, "tables/stages.tex": false,
	} {
		s.out = t.TempDir()
		s.put(name, "mine")
		if err := pull.CheckFolder(t.Context(), pull.Options{Out: s.out, Weights: true}); fault.IsInput(err) != knownEarly {
			t.Errorf("with the user's %s, the check gives %v", name, err)
		}
		_, err := s.try()
		if !fault.IsInput(err) || !strings.Contains(err.Error(), name) || !strings.Contains(err.Error(), "--out") {
			t.Errorf("with the user's %s, pulling gives %v", name, err)
		}
		if got := list(t, s.out); len(got) != 1 || string(s.read(name)) != "mine" {
			t.Errorf("with the user's %s, the folder now holds %v", name, got)
		}
	}

	s.out = t.TempDir()
	s.pull()
	s.put("config.yaml", string(s.read("config.yaml"))+"seeds: [1]\n")
	if s.pull(); !strings.HasSuffix(string(s.read("config.yaml")), "seeds: [1]\n") {
		t.Error("an edited config was replaced")
	}
	s.put("tables/stages.tex", "edited")
	if err := pull.CheckFolder(t.Context(), pull.Options{Out: s.out}); !fault.IsInput(err) || !strings.Contains(err.Error(), "stages.tex has been changed") {
		t.Errorf("an edited table gives %v", err)
	}
}

func TestFolderHoldsOneSweep(t *testing.T) {
	first := record(t, "first", "small")
	first.finishAll()
	first.pull()
	whole := list(t, first.out)
	plainly := func(s *stored, out string) []string {
		t.Helper()
		s.finishAll()
		_, err := pull.Pull(t.Context(), s.ledger, s.id, pull.Options{Out: out})
		check(t, err)
		return list(t, out)
	}
	if diff := cmp.Diff(whole, plainly(first, first.out)); diff != "" {
		t.Errorf("pulling the same sweep without its weights changed the folder:\n%s", diff)
	}

	const weights = "models/first/seed-0/small.safetensors"
	second := recordConfig(t, "second", "small", "weights: "+filepath.Join(first.out, weights))
	got := plainly(second, first.out)
	if !slices.Contains(got, weights) {
		t.Error("the file that the second sweep reads was removed")
	}
	third := record(t, "third", "small")
	if diff := cmp.Diff(plainly(third, third.out), plainly(third, first.out)); diff != "" {
		t.Errorf("the used folder differs from a new one:\n%s", diff)
	}
}

// The first release pulled two sweeps into the archive's folder, the second with its weights and
// predictions. The figures in it are cut short.
func TestFolderOfTheFirstReleaseIsHandoffs(t *testing.T) {
	s := record(t, "deep", "small")
	s.finishAll()
	s.pull()
	users := []string{
		"notes.csv", "figures/training_mine.svg", "figures/cascade-cost_final.pdf", "tables/area_mine.tex", "tables/area_mine.md",
		"models/mine/seed-0/small.safetensors", "predictions/train.weight_decay=0/seed-0/mine.test.npy",
	}
	want := slices.Sorted(slices.Values(append(list(t, s.out), users...)))

	archive, err := zip.OpenReader("testdata/unrecorded.zip")
	check(t, err)
	defer archive.Close()
	s.out = t.TempDir()
	check(t, os.CopyFS(s.out, archive))
	for _, name := range users {
		s.put(name, "mine")
	}
	classes := s.read("classes.csv")
	s.put("classes.csv", "label\ncat\n")
	if _, err := s.try(); !fault.IsInput(err) {
		t.Errorf("the user's own classes.csv among old results gives %v", err)
	}
	s.put("classes.csv", string(classes))
	check(t, pull.CheckFolder(t.Context(), pull.Options{Out: s.out}))
	s.pull()
	if diff := cmp.Diff(want, list(t, s.out)); diff != "" {
		t.Errorf("the folder holds other files than the new results and the user's:\n%s", diff)
	}
}
