package source

import (
	"encoding/json"
	"path/filepath"
	"reflect"
	"strings"
	"testing"

	"handoff/internal/dataset"
	"handoff/internal/dataset/datatest"
	"handoff/internal/dataset/preprocess"
	"handoff/internal/fault"
	"handoff/internal/format/table"
)

// rawInputs preprocesses files with a description that has been through JSON, as a bundle's has.
func rawInputs(t *testing.T, d loaded, paths ...string) (*dataset.Table, error) {
	t.Helper()
	var description preprocess.Description
	must(0, json.Unmarshal(must(json.Marshal(must(preprocess.Load(t.Context(), d.env))(t)))(t), &description))(t)
	all, encoder := &dataset.Table{}, must(description.Encoder())(t)
	if encoder.TakesTable(paths[0]) {
		records, err := encoder.Records(must(table.ReadFile(paths[0], table.Options{}))(t), &preprocess.Doubts{})
		all = dataset.NewTable(encoder.Input, len(records))
		for row, record := range records {
			must(0, encoder.Record(all, row, record))(t)
		}
		return all, err
	}
	for b, err := range encoder.Files(paths, 3) {
		if err != nil {
			return nil, err
		}
		all.Rows += len(b.Names)
		all.Pixels = append(all.Pixels, b.Table.Pixels...)
		all.Features = append(all.Features, b.Table.Features...)
		all.Tokens = append(all.Tokens, b.Table.Tokens...)
	}
	return all, nil
}

func TestRawInputsBecomeWhatEvaluationSaw(t *testing.T) {
	folder := datatest.Folder(t, 2, 2, 2, 24)
	images := newArrays([]int{3, 5, 6}, make([]float32, 180), ramp(90)).folder(t)
	features := newArrays([]int{2}, []float64{1, 7, 3, 9}, []float64{5, 8.5}).archive(t)
	tableDir := filepath.Dir(write(t, "train.csv", trainTable))
	datatest.Write(t, filepath.Join(tableDir, "test.csv"), []byte(testTable))
	textDir := filepath.Dir(write(t, "train.csv", "text,label\na b,0\nb c!,1\n"))
	datatest.Write(t, filepath.Join(textDir, "test.csv"), []byte("text,label\nC d,0\nb,1\n"))

	for _, c := range []struct{ settings, path, raw, wrong, problem string }{
		{"source: folder, image_size: 14", folder, filepath.Join(folder, "val"), write(t, "x.jpg", "text"), "x.jpg: not a JPEG"},
		{"source: npy, image_size: 4", images, filepath.Join(images, "test_x.npy"), features, "has shape (1, 2)"},
		{"source: npy", features, features, filepath.Join(images, "test_x.npy"), "takes (rows, 2)"},
		{"source: npy", features, write(t, "x.csv", "5;8,5\n"), write(t, "x.csv", "1,2,4\n"), "has 3 columns"},
		{"source: csv, ignore: [doctor, sex]", tableDir, write(t, "x.csv", "City;AGE\nLima;1000\noslo;\n"), write(t, "x.csv", "age\n3\n"), `"city"`},
		{"source: csv, text: text", textDir, filepath.Join(textDir, "test.csv"), features, "takes a CSV file"},
		{"source: csv, text: text", textDir, write(t, "x.txt", "\ufeffC d\r\nb\r\n"), write(t, "x.txt", "\xff"), "not UTF-8"},
	} {
		d := load(t, open(t, "%s, holdout: 0, path: %q", c.settings, c.path), 0)
		if got, want := must(rawInputs(t, d, c.raw))(t), d.examples(t, d.Test.Rows); !reflect.DeepEqual(got, want) {
			t.Errorf("%s: got %v, want %v", c.settings, got, want)
		}
		if _, err := rawInputs(t, d, c.wrong); !fault.IsInput(err) || !strings.Contains(err.Error(), c.problem) {
			t.Errorf("%s: got %v, want %q", c.settings, err, c.problem)
		}
	}
}

// ramp returns n values that rise from 0 towards 1.
func ramp(n int) []float32 {
	values := make([]float32, n)
	for i := range values {
		values[i] = float32(i) / float32(n)
	}
	return values
}
