package fingerprint

import (
	"errors"
	"os"
	"path/filepath"
	"testing"
	"time"
)

func TestCacheFollowsSizeAndTime(t *testing.T) {
	dir, file := t.TempDir(), filepath.Join(t.TempDir(), "data")
	old := time.Now().Add(-time.Hour)
	step := func(content string, modified time.Time, want string) {
		t.Helper()
		if err := errors.Join(os.WriteFile(file, []byte(content), 0o644), os.Chtimes(file, modified, modified)); err != nil {
			t.Fatal(err)
		}
		cache := Open[[]byte](dir, "content")
		defer cache.Save()
		if got, _, err := cache.Get([]string{file}, func() ([]byte, error) { return os.ReadFile(file) }); err != nil || string(got) != want {
			t.Errorf("got %q, %v; want %q", got, err, want)
		}
	}
	step("one", old, "one")
	step("two", old, "one") // not read again
	step("two", old.Add(time.Second), "two")
	step("three", old.Add(time.Second), "three")

	if err := os.WriteFile(Open[[]byte](dir, "content").path, []byte("damaged"), 0o644); err != nil {
		t.Fatal(err)
	}
	step("seven", old.Add(time.Second), "seven")

	if (Stamp{1, time.Now().Add(settleTime / 2).UnixNano()}).settled() {
		t.Error("a file that is being written would be remembered")
	}
}
