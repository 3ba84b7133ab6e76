package destination_test

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"golang.org/x/sync/errgroup"
	"pgregory.net/rapid"

	"handoff/internal/fault"
	"handoff/internal/results/destination"
)

func check(t rapid.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func commit(ctx context.Context, dir, kind string, files map[string]string) error {
	f, err := destination.OpenFolder(ctx, dir, kind)
	if err != nil {
		return err
	}
	defer f.Close()
	for name, content := range files {
		if err := f.Write(name, []byte(content)); err != nil {
			return err
		}
	}
	return f.Commit("", nil)
}

// contents returns all files but the records.
func contents(t rapid.TB, dir string) map[string]string {
	files := map[string]string{}
	check(t, fs.WalkDir(os.DirFS(dir), ".", func(name string, e fs.DirEntry, err error) error {
		if err != nil || e.IsDir() || filepath.Ext(name) == ".json" {
			return err
		}
		data, err := os.ReadFile(filepath.Join(dir, name))
		files[name] = string(data)
		return err
	}))
	return files
}

func TestFolderHoldsTheLastSetAndAllOfTheUsersFiles(t *testing.T) {
	names := rapid.SampledFrom([]string{"a", "b", "x/a", "x/b", "x/y/a"})
	rapid.Check(t, func(r *rapid.T) {
		dir, step := t.TempDir(), 0
		users, ours := map[string]string{}, map[string]string{}
		r.Repeat(map[string]func(*rapid.T){
			"the user writes": func(r *rapid.T) {
				name := names.Draw(r, "name")
				users[name] = fmt.Sprint("mine ", step)
				check(r, os.MkdirAll(filepath.Dir(filepath.Join(dir, name)), 0o777))
				check(r, os.WriteFile(filepath.Join(dir, name), []byte(users[name]), 0o666))
			},
			"the user clears up": func(r *rapid.T) {
				for name := range users {
					check(r, os.Remove(filepath.Join(dir, name)))
					delete(ours, name)
				}
				clear(users)
			},
			"a command writes": func(r *rapid.T) {
				files, inTheWay := map[string]string{}, false
				for _, name := range rapid.SliceOfN(names, 0, 3).Draw(r, "names") {
					files[name], inTheWay = fmt.Sprint(name, step), inTheWay || users[name] != ""
				}
				switch err := commit(t.Context(), dir, "results", files); {
				case err == nil && !inTheWay:
					ours = files
				case !fault.IsInput(err) || len(users) == 0:
					r.Fatalf("got %v, with the user's files %v", err, users)
				}
			},
			"": func(r *rapid.T) {
				step++
				want := maps.Clone(ours)
				maps.Copy(want, users)
				if got := contents(r, dir); !maps.Equal(got, want) {
					r.Fatalf("the folder holds %v, want %v", got, want)
				}
			},
		})
	})
}

func TestCommandsAtOnceLeaveOneWholeSet(t *testing.T) {
	dir := t.TempDir()
	set := func(i int) map[string]string {
		return map[string]string{"shared": fmt.Sprint(i), fmt.Sprint("own/", i): "own", "last": fmt.Sprint(i)}
	}
	var commands errgroup.Group
	for i := range 8 {
		commands.Go(func() error { return commit(t.Context(), dir, "results", set(i)) })
	}
	check(t, commands.Wait())
	got := contents(t, dir)
	if last := int(got["last"][0] - '0'); !maps.Equal(got, set(last)) {
		t.Errorf("the folder holds %v", got)
	}

	open, err := destination.OpenFolder(t.Context(), dir, "results")
	check(t, err)
	defer open.Close()
	ctx, cancel := context.WithTimeout(t.Context(), 20*time.Millisecond)
	defer cancel()
	if err := commit(ctx, dir, "results", nil); !errors.Is(err, context.DeadlineExceeded) {
		t.Errorf("a command did not wait for the folder, and got %v", err)
	}
}

func TestKindsShareAFolder(t *testing.T) {
	dir := t.TempDir()
	check(t, os.MkdirAll(filepath.Join(dir, ".handoff-partial-OFAKILLEDCOMMAND"), 0o777))
	check(t, os.WriteFile(filepath.Join(dir, ".handoff-partial-OFAKILLEDCOMMAND", "a"), nil, 0o666))
	check(t, commit(t.Context(), dir, "results", map[string]string{"a": "1"}))
	check(t, commit(t.Context(), dir, "models", map[string]string{"b": "2"}))
	if got := contents(t, dir); !maps.Equal(got, map[string]string{"a": "1", "b": "2"}) {
		t.Errorf("the folder holds %v", got)
	}
}

func TestFileIsWrittenWholeOrNotAtAll(t *testing.T) {
	dir := t.TempDir()
	file := destination.File{Path: filepath.Join(dir, "a", "b"), Kind: "ours", Replaces: func(string) bool { return contents(t, dir)["a/b"] != "mine" }}
	write := func(text string, failure error) error {
		return file.Write(func(w io.Writer) error {
			_, err := io.WriteString(w, text)
			return errors.Join(err, failure)
		})
	}
	check(t, errors.Join(write("first", nil), write("mine", nil)))
	if err := write("third", nil); !fault.IsInput(err) || !strings.Contains(err.Error(), "is not ours") {
		t.Errorf("writing over the user's file gives %v", err)
	}
	file.Path += "2"
	if err := write("half", io.ErrShortWrite); !errors.Is(err, io.ErrShortWrite) {
		t.Errorf("a failed write gives %v", err)
	}
	if got := contents(t, dir); !maps.Equal(got, map[string]string{"a/b": "mine"}) {
		t.Errorf("the folder holds %v", got)
	}
}
