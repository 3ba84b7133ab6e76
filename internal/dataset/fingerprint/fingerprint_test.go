package fingerprint

import (
	"errors"
	"os"
	"path/filepath"
	"slices"
	"testing"
	"time"
)

func TestCacheNoticesEveryChange(t *testing.T) {
	dir, file := t.TempDir(), filepath.Join(t.TempDir(), "data")
	old, now := time.Now().Add(-time.Hour), time.Now().Add(time.Hour)
	// put always gives the file the same size and modification time.
	put := func(path, content string) {
		t.Helper()
		before, _ := StampOf(path)
		for after := before; slices.Equal(after, before); after, _ = StampOf(path) { // until the file system's clock has moved
			if err := errors.Join(os.WriteFile(path, []byte(content), 0o644), os.Chtimes(path, old, old)); err != nil {
				t.Fatal(err)
			}
		}
	}
	get := func(want string, wantRead bool) {
		t.Helper()
		cache, read := Open[[]byte](dir, "content"), false
		cache.now = func() time.Time { return now }
		defer cache.Save()
		got, err := cache.Get([]string{file}, func() ([]byte, error) {
			read = true
			return os.ReadFile(file)
		})
		if err != nil || string(got) != want || read != wantRead {
			t.Errorf("got %q, %v, read: %v; want %q, read: %v", got, err, read, want, wantRead)
		}
	}
	put(file, "one")
	get("one", true)
	get("one", false)
	put(file, "two")
	get("two", true)
	put(file+".new", "six")
	if err := os.Rename(file+".new", file); err != nil {
		t.Fatal(err)
	}
	get("six", true)

	Open[[]byte](dir, "content").Forget()
	get("six", true)
	if err := os.WriteFile(Open[[]byte](dir, "content").path, []byte("damaged"), 0o644); err != nil {
		t.Fatal(err)
	}
	get("six", true)

	// A file that has only just changed could change again within the same tick.
	put(file, "ten")
	stamp, _ := StampOf(file)
	now = time.Unix(0, stamp[0].Changed).Add(settleTime / 2)
	get("ten", true)
	get("ten", true)
}
