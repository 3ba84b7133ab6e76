package source

import (
	"archive/zip"
	"bytes"
	"maps"
	"math"
	"path/filepath"
	"slices"
	"testing"

	"handoff/internal/dataset/datatest"
	"handoff/internal/format/npy"
)

// arrays is the files of an npy source, by name.
type arrays map[string][]byte

func newArrays[T npy.Element](rowShape []int, train, test []T) arrays {
	width := npy.Header{Shape: rowShape}.Len()
	a := arrays{}
	for split, x := range map[string][]T{"train": train, "test": test} {
		rows := len(x) / width
		a[split+"_x"] = npy.Encode(append([]int{rows}, rowShape...), x)
		a[split+"_y"] = npy.Encode([]int{rows}, slices.Repeat([]int64{0, 1}, rows)[:rows])
	}
	return a
}

func (a arrays) folder(t *testing.T) string {
	dir := t.TempDir()
	for name, file := range a {
		datatest.Write(t, filepath.Join(dir, name+".npy"), file)
	}
	return dir
}

func (a arrays) archive(t *testing.T) string {
	var out bytes.Buffer
	w := zip.NewWriter(&out)
	for name, file := range a {
		must(must(w.Create(name + ".npy"))(t).Write(file))(t)
	}
	must(0, w.Close())(t)
	return write(t, "data.npz", out.Bytes())
}

func TestImageArrays(t *testing.T) {
	for name, c := range map[string]struct {
		arrays arrays
		want   []uint8
	}{
		"uint8":     {newArrays([]int{1, 2}, []uint8{1, 2, 3, 4}, []uint8{5, 6}), []uint8{5, 6}},
		"fractions": {newArrays([]int{1, 2, 1}, []float32{0, 0.5, 1, 1}, []float32{0.2, 1.1}), []uint8{51, 255}},
		"bytes":     {newArrays([]int{1, 2, 1}, []int64{0, 7, 250, 1}, []int64{9, 200}), []uint8{9, 200}},
		"centred":   {newArrays([]int{1, 2, 1}, []float64{-2, 0, 3, 1}, []float64{-1, 2}), []uint8{51, 204}},
		"planes":    {newArrays([]int{2, 1, 5}, make([]uint8, 20), []uint8{0, 1, 2, 3, 4, 5, 6, 7, 8, 9}), []uint8{0, 5, 1, 6, 2, 7, 3, 8, 4, 9}},
	} {
		for _, path := range []string{c.arrays.folder(t), c.arrays.archive(t)} {
			d := load(t, open(t, "source: npy, path: %q, holdout: 0", path), 0)
			if got := d.examples(t, d.Test.Rows).Pixels; !slices.Equal(got, c.want) {
				t.Errorf("%s: got %v, want %v", name, got, c.want)
			}
			if in := d.Info.Input; name == "centred" && !(math.Abs(float64((51.0/255-in.Mean[0])/in.Std[0])+1) < 1e-6) {
				t.Errorf("the normalisation %v, %v does not give the values back", in.Mean, in.Std)
			}
		}
	}
}

func TestFeatureArrays(t *testing.T) {
	path := newArrays([]int{2}, []float64{1, 7, 3, 7}, []float64{5, 8}).archive(t)
	for settings, want := range map[string][]float32{"": {3, 1}, "standardize: false": {5, 8}} {
		d := load(t, open(t, "source: npy, path: %q, holdout: 0, %s", path, settings), 0)
		if got := d.examples(t, d.Test.Rows).Features; !slices.Equal(got, want) {
			t.Errorf("%s: got %v, want %v", settings, got, want)
		}
	}
}

func TestBadArrays(t *testing.T) {
	good := newArrays([]int{2}, []float32{1, 2, 3, 4}, []float32{5, 6})
	labels := func(values ...int64) []byte { return npy.Encode([]int{len(values)}, values) }
	for want, change := range map[string]arrays{
		"has 2 rows, and":            {"train_y": labels(0, 1, 1)},
		"row 1: the label 9 is out":  {"train_y": labels(0, 9)},
		"row 0: the label -1 is out": {"train_y": labels(-1, 1)},
		"row 0: label out of range":  {"test_y": labels(5)},
		"has shape (2, 2), and":      {"test_x": npy.Encode([]int{1, 3}, []float32{1, 2, 3})},
		"row 1 holds NaN":            {"train_x": npy.Encode([]int{2, 2}, []float64{1, 2, 3, math.NaN()})},
		"truncated":                  {"train_x": good["train_x"][:130]},
		"has no array test_y":        {"test_y": nil},
	} {
		bad := maps.Clone(good)
		maps.Copy(bad, change)
		maps.DeleteFunc(bad, func(_ string, file []byte) bool { return file == nil })
		refuses(t, want, "source: npy, path: %q", bad.folder(t))
		refuses(t, want, "source: npy, path: %q", bad.archive(t))
	}
}
