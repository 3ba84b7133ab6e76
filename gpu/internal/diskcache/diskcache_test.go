package diskcache

import (
	"os"
	"path/filepath"
	"testing"
)

func TestDamagedEntriesAreAbsent(t *testing.T) {
	dir := Dir(filepath.Join(t.TempDir(), "new"))
	if err := dir.Put("key", []byte("value")); err != nil {
		t.Fatal(err)
	}
	if got, ok := dir.Get("key"); !ok || string(got) != "value" {
		t.Fatalf("got %q, %v", got, ok)
	}
	if _, ok := dir.Get("other"); ok {
		t.Error("found what was never stored")
	}
	whole, err := os.ReadFile(dir.file("key"))
	if err != nil {
		t.Fatal(err)
	}
	for length := range whole {
		if err := os.WriteFile(dir.file("key"), whole[:length], 0o600); err != nil {
			t.Fatal(err)
		}
		if got, ok := dir.Get("key"); ok {
			t.Errorf("a file cut to %d bytes gave %q", length, got)
		}
	}
}
