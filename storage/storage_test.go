package storage_test

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"handoff/internal/cluster/testserver"
	objects "handoff/internal/storage"
	"handoff/internal/storage/ledger"
	"handoff/storage"
)

func TestReadingAResult(t *testing.T) {
	ctx, dir, key := t.Context(), t.TempDir(), strings.Repeat("a", 64)
	want := func(err, target error) {
		t.Helper()
		if !errors.Is(err, target) {
			t.Fatalf("got %v, want %v", err, target)
		}
	}
	_, err := storage.Open(ctx, dir)
	want(err, fs.ErrNotExist)

	l, err := ledger.Open(ctx, dir)
	testserver.Must(t, err)
	testserver.Must(t, l.Init(ctx))
	store, err := storage.Open(ctx, dir)
	testserver.Must(t, err)
	_, err = store.Files(ctx, key)
	want(err, fs.ErrNotExist)

	blob, err := l.PutBlob(ctx, []byte("content"))
	testserver.Must(t, err)
	testserver.Must(t, l.Commit(ctx, ledger.Manifest{Key: key, Files: map[string]objects.Blob{"b": blob, "a": blob}}))
	if data, err := store.ReadFile(ctx, key, "a"); string(data) != "content" {
		t.Errorf("read %q (%v)", data, err)
	}
	_, err = store.ReadFile(ctx, key, "c")
	want(err, fs.ErrNotExist)

	testserver.Must(t, os.WriteFile(filepath.Join(dir, blob.Name()), []byte("spoilt!"), 0o600))
	_, err = store.ReadFile(ctx, key, "a")
	want(err, storage.ErrDamaged)
	if names, err := store.Files(ctx, key); !slices.Equal(names, []string{"a", "b"}) {
		t.Errorf("after a damaged read the files are %q (%v), so reading changed the store", names, err)
	}
}
