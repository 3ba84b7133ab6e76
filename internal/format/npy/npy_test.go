package npy

import (
	"bytes"
	"errors"
	"io"
	"math"
	"os"
	"slices"
	"strings"
	"testing"

	"handoff/internal/fault"
)

// NumPy wrote the files in testdata. Each array of signed.npz is arange(24).reshape(2, 3, 4) - 3.

func openArchive(t *testing.T, name string) *Archive {
	t.Helper()
	a, err := OpenArchive("testdata/" + name)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = a.Close() })
	return a
}

func TestEveryLayoutReadsAlike(t *testing.T) {
	want := make([]float64, 24)
	for i := range want {
		want[i] = float64(i - 3)
	}
	archive := openArchive(t, "signed.npz")
	if n := len(archive.Names()); n != 28 {
		t.Fatalf("%d arrays, want 28", n)
	}
	for _, name := range archive.Names() {
		whole, err := archive.Read(name)
		if err != nil || !slices.Equal(whole.Float64s(), want) || !slices.Equal(whole.Shape, []int{2, 3, 4}) {
			t.Fatalf("%s: got %v, %v", name, whole, err)
		}
		r, err := archive.Open(name)
		if err != nil {
			t.Fatal(err)
		}
		for row := range slices.Chunk(want, 12) {
			if part, err := r.Next(1); err != nil || !slices.Equal(part.Float64s(), row) {
				t.Fatalf("%s by rows: got %v, %v", name, part, err)
			}
		}
		if _, err := r.Next(1); !errors.Is(err, io.EOF) {
			t.Errorf("%s: after the last row got %v", name, err)
		}
	}
}

func TestOtherElements(t *testing.T) {
	archive := openArchive(t, "others.npz")
	for name, want := range map[string][]string{
		"unsigned": {"0", "255", "65535"},
		"bool":     {"1", "0"},
		"half":     {"0.00000005960464477539063", "0.0999755859375", "65504", "-Inf"},
		"unicode":  {"cat", "żubr", ""},
		"bytes":    {"a", "abc"},
		"scalar":   {"2.5"},
		"empty":    {},
	} {
		a, err := archive.Read(name)
		if err != nil {
			t.Fatal(err)
		}
		if got := a.Strings(); !slices.Equal(got, want) {
			t.Errorf("%s: got %q, want %q", name, got, want)
		}
	}
	for name, want := range map[string]string{"pickled": "pickled", "complex": "c16", "structured": "structured", "absent": "no array"} {
		if _, err := archive.Read(name); !fault.IsInput(err) || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v", name, err)
		}
	}
}

func TestEncodeMatchesNumPy(t *testing.T) {
	want, err := os.ReadFile("testdata/float32.npy")
	if err != nil {
		t.Fatal(err)
	}
	if got := Encode([]int{1, 3}, []float32{1, 2.5, -3}); !bytes.Equal(got, want) {
		t.Errorf("got %q, want %q", got, want)
	}
}

func TestIntsRefusesOtherNumbers(t *testing.T) {
	for _, v := range []float64{0.5, math.NaN(), 1e12} {
		a, _ := Decode(Encode([]int{1}, []float64{v}))
		if got, err := a.Ints(); err == nil {
			t.Errorf("%v read as %v", v, got)
		}
	}
}

func TestDamagedFiles(t *testing.T) {
	good := Encode([]int{2, 2}, []int64{1, 2, 3, 4})
	reshape := func(shape string) []byte {
		return bytes.Replace(good, []byte("(2, 2), }"+strings.Repeat(" ", len(shape)-6)), []byte(shape+", }"), 1)
	}
	for want, file := range map[string][]byte{
		"is empty":                  nil,
		"pickled":                   []byte("\x80\x04\x95abc"),
		"not a .npy":                []byte("1,2,3\n4,5,6\n"),
		"inside its header":         good[:20],
		"needs 32 bytes":            good[:len(good)-1],
		"needs 8000000000000 bytes": reshape("(1000000, 1000000)"),
		"its shape is":              reshape("(4294967296, 4294967296)"),
	} {
		if _, err := Decode(file); !fault.IsInput(err) || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}

func FuzzDecode(f *testing.F) {
	f.Add(Encode([]int{2, 2}, []float32{1, 2, 3, 4}))
	f.Add(bytes.Replace(Encode([]int{1, 2}, []int64{1, 2}), []byte("False"), []byte("True "), 1))
	f.Fuzz(func(t *testing.T, file []byte) {
		if a, err := Decode(file); err == nil && (len(a.Strings()) > len(file) || len(a.Float32s()) != a.Len()) {
			t.Errorf("%d elements from %d bytes", a.Len(), len(file))
		}
	})
}
