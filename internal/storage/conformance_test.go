package storage_test

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"math/rand/v2"
	"net/url"
	"slices"
	"sync"
	"testing"
	"time"

	"handoff/internal/cluster/testserver"
	"handoff/internal/storage"
)

var must = testserver.Must

// conformance is what every store must do. Location gives a new, empty store for each name.
func conformance(t *testing.T, location func(name string) string) {
	for name, check := range map[string]func(*testing.T, *storage.Store){
		"missing": checkMissing, "replace": checkReplace, "create": checkCreate, "list": checkList,
		"names": checkNames, "blobs": checkBlobs, "large": checkLarge, "cancelled": checkCancelled,
	} {
		t.Run(name, func(t *testing.T) {
			s, err := storage.Open(t.Context(), location(name))
			must(t, err)
			check(t, s)
		})
	}
}

func wantError(t *testing.T, err, want error) {
	t.Helper()
	if !errors.Is(err, want) {
		t.Errorf("got %v, want %v", err, want)
	}
}

func wantContent(t *testing.T, s *storage.Store, name, want string) {
	t.Helper()
	if got, err := s.Get(t.Context(), name); err != nil || string(got) != want {
		t.Errorf("%s holds %q (%v), want %q", name, got, err, want)
	}
}

func checkMissing(t *testing.T, s *storage.Store) {
	_, err := s.Get(t.Context(), "a/b")
	wantError(t, err, fs.ErrNotExist)
	_, err = s.Stat(t.Context(), "a/b")
	wantError(t, err, fs.ErrNotExist)
	must(t, s.Delete(t.Context(), "a/b"))
	if objects, err := s.List(t.Context(), "a"); err != nil || len(objects) > 0 {
		t.Errorf("an empty store lists %v, %v", objects, err)
	}
}

func checkReplace(t *testing.T, s *storage.Store) {
	for _, content := range []string{"first", "", "third"} {
		must(t, s.Put(t.Context(), "a/b/c", []byte(content)))
		wantContent(t, s, "a/b/c", content)
		object, err := s.Stat(t.Context(), "a/b/c")
		if err != nil || object.Size != int64(len(content)) || time.Since(object.Modified).Abs() > time.Hour {
			t.Errorf("Stat after writing %q: %+v, %v", content, object, err)
		}
	}
	must(t, s.Delete(t.Context(), "a/b/c"))
	_, err := s.Get(t.Context(), "a/b/c")
	wantError(t, err, fs.ErrNotExist)
	must(t, s.Create(t.Context(), "a/b/c", []byte("again")))
}

// sent repeats a request that met a connection which the server had just closed, as MinIO does after each
// refusal. A store makes one try, and leaves repeating to the ledger.
func sent(request func() error) (err error) {
	for range 10 {
		if err = request(); !errors.As(err, new(*url.Error)) {
			break
		}
	}
	return err
}

func checkCreate(t *testing.T, s *storage.Store) {
	for round := range 5 {
		name := fmt.Sprint("race/", round)
		errs := make([]error, 8)
		var racers sync.WaitGroup
		for i := range errs {
			racers.Go(func() { errs[i] = sent(func() error { return s.Create(t.Context(), name, fmt.Append(nil, i)) }) })
		}
		racers.Wait()
		winner := slices.Index(errs, nil)
		wantContent(t, s, name, fmt.Sprint(winner))
		for i, err := range errs {
			if i != winner {
				wantError(t, err, fs.ErrExist)
			}
		}
	}
	must(t, sent(func() error { return s.Put(t.Context(), "empty", nil) }))
	wantError(t, sent(func() error { return s.Create(t.Context(), "empty", []byte("x")) }), fs.ErrExist)
}

func checkList(t *testing.T, s *storage.Store) {
	want := []string{"a/1", "a/b.x", "a/b/2", "a/b/c/3", "a/z é+&%"}
	for _, name := range append([]string{"ab/1", "a.json", "b/a/1"}, want...) {
		must(t, s.Put(t.Context(), name, []byte(name)))
	}
	objects, err := s.List(t.Context(), "a")
	must(t, err)
	var got []string
	for _, object := range objects {
		got = append(got, object.Name)
		if object.Size != int64(len(object.Name)) {
			t.Errorf("%s has size %d", object.Name, object.Size)
		}
	}
	if !slices.Equal(got, want) {
		t.Errorf("got %q, want %q", got, want)
	}
}

func checkNames(t *testing.T, s *storage.Store) {
	for _, name := range []string{"", ".", "../x", "/x", "a/../../x", "a//b", "a/"} {
		wantError(t, s.Put(t.Context(), name, nil), fs.ErrInvalid)
		_, err := s.Get(t.Context(), name)
		wantError(t, err, fs.ErrInvalid)
	}
}

func checkBlobs(t *testing.T, s *storage.Store) {
	blob, err := s.PutBlob(t.Context(), []byte("abc"))
	must(t, err)
	if want := "blobs/ba/ba7816bf8f01cfea414140de5dae2223b00361a396177a9cb410ff61f20015ad"; blob.Name() != want { // FIPS 180-2
		t.Errorf("the blob is named %s", blob.Name())
	}
	for _, damaged := range []string{"abd", "ab", "abcd", ""} {
		must(t, s.Put(t.Context(), blob.Name(), []byte(damaged)))
		_, err := s.GetBlob(t.Context(), blob)
		wantError(t, err, storage.ErrDamaged)
	}
	_, err = s.PutBlob(t.Context(), []byte("abc"))
	must(t, err)
	if data, err := s.GetBlob(t.Context(), blob); string(data) != "abc" {
		t.Errorf("writing again did not mend the blob: %q, %v", data, err)
	}
	for _, missing := range []storage.Blob{storage.BlobOf([]byte("other")), {Digest: "../../x", Size: -1}} {
		_, err = s.GetBlob(t.Context(), missing)
		wantError(t, err, storage.ErrDamaged)
	}
}

func checkLarge(t *testing.T, s *storage.Store) {
	data := make([]byte, 65<<20) // more than one part
	_, _ = rand.NewChaCha8([32]byte{}).Read(data)
	must(t, s.Put(t.Context(), "large", data))
	got, err := s.Get(t.Context(), "large")
	if err != nil || !bytes.Equal(got, data) {
		t.Errorf("%d bytes came back as %d others: %v", len(data), len(got), err)
	}
}

func checkCancelled(t *testing.T, s *storage.Store) {
	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	wantError(t, s.Put(ctx, "a/b", nil), context.Canceled)
	_, err := s.List(ctx, "a")
	wantError(t, err, context.Canceled)
}
