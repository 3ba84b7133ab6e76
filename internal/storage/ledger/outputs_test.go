package ledger

import (
	"bytes"
	"errors"
	"io"
	"runtime"
	"testing"

	"handoff/internal/cluster/testserver"
	"handoff/internal/storage"
)

func repeat(piece []byte, times int) func(io.Writer) error {
	return func(w io.Writer) (err error) {
		for i := 0; i < times && err == nil; i++ {
			_, err = w.Write(piece)
		}
		return err
	}
}

func TestStreamedFilesAreTheSameBlobs(t *testing.T) {
	testserver.FakeS3(t, nil).Use(t)
	for _, location := range []string{t.TempDir(), bucket} {
		l := newLedger(t, location).WithCache(Cache{Dir: t.TempDir()})
		for _, times := range []int{0, 1, 100_000} {
			out, want := l.Outputs(), bytes.Repeat([]byte("piece"), times)
			must(t, out.Stream(t.Context(), "file", repeat([]byte("piece"), times)))
			got, err := l.store.GetBlob(t.Context(), out.Files()["file"])
			if err != nil || !bytes.Equal(got, want) || out.Files()["file"] != storage.BlobOf(want) {
				t.Errorf("%s: %d bytes came back as %d: %v", location, len(want), len(got), err)
			}
		}
		out, broken := l.Outputs(), errors.New("broken")
		err := out.Stream(t.Context(), "file", func(w io.Writer) error { return errors.Join(repeat([]byte("x"), 9)(w), broken) })
		if !errors.Is(err, broken) || len(out.Files()) > 0 {
			t.Errorf("%s: a failed stream gave %v and left %v", location, err, out.Files())
		}
	}
}

func TestStreamIsNotHeldInMemory(t *testing.T) {
	out, piece := newLedger(t, t.TempDir()).Outputs(), make([]byte, 1<<10)
	var before, after runtime.MemStats
	runtime.ReadMemStats(&before)
	must(t, out.Stream(t.Context(), "file", repeat(piece, 32<<10)))
	runtime.ReadMemStats(&after)
	if used := after.TotalAlloc - before.TotalAlloc; used > 8<<20 || out.Files()["file"].Size != 32<<20 {
		t.Errorf("streaming %d bytes allocated %d", out.Files()["file"].Size, used)
	}
}
