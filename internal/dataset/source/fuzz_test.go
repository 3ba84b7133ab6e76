package source

import (
	"archive/zip"
	"bytes"
	"os"
	"path/filepath"
	"testing"

	"handoff/internal/dataset/datatest"
	"handoff/internal/fault"
	"handoff/internal/format/npy"
)

// FuzzFiles holds that whatever stands in place of one of a source's files is read, or refused as bad input.
func FuzzFiles(f *testing.F) {
	const rows = "id,age,plan,label\na,20,basic,no\nb,NA,None,yes\nc,3.5,,no\nd,1,pro,yes\ne,2,pro,no\n"
	dir, mnist, cifar := f.TempDir(), datatest.MNIST(f, 5, 2), datatest.CIFAR10(f, 5, 1)
	in := func(name, content string) string { return datatest.Write(f, filepath.Join(dir, name), []byte(content)) }
	table := in("kept.csv", rows)
	labels := string(npy.Encode([]int{5}, []int32{0, 1, 0, 1, 1}))
	cases := []struct {
		file     string
		settings Files
	}{
		{in("a.csv", rows), Files{Source: "csv", Path: filepath.Join(dir, "a.csv")}},
		{in("b.csv", "007\n\n2.10\n007\n"), Files{Source: "labels", Path: filepath.Join(dir, "b.csv"), Guide: Guide{Rows: 3, Classes: 2}}},
		{in("c.csv", "id,answer\nb,no\na,\nc,1\ne,yes\nd,-1\n"), Files{Source: "csv", Path: table, AnswersFile: filepath.Join(dir, "c.csv")}},
		{in("d.csv", "yes,no\n1,2\n0,0\n3,1\n1,1\n2,0\n"), Files{Source: "csv", Path: table, VotesFile: filepath.Join(dir, "d.csv")}},
		{in("glove.txt", "2 2\npro 0.5 1\nbasic -1 2e-3\n"), Files{Source: "csv", Path: table, Text: "plan", GloVe: filepath.Join(dir, "glove.txt")}},
		{in("e.npy", labels), Files{Source: "labels", Path: filepath.Join(dir, "e.npy")}},
		{in("f.npz", string(zipOf(f, "labels.npy", []byte(labels)))), Files{Source: "labels", Path: filepath.Join(dir, "f.npz")}},
		{filepath.Join(mnist, "train-labels-idx1-ubyte.gz"), Files{Source: "mnist", Path: mnist}},
		{filepath.Join(mnist, "t10k-images-idx3-ubyte.gz"), Files{Source: "mnist", Path: mnist}},
		{filepath.Join(cifar, "test_batch.bin"), Files{Source: "cifar10", Path: cifar}},
	}
	var sound [][]byte
	for i, c := range cases {
		sound = append(sound, unzipped(f, c.file))
		f.Add(uint8(i), sound[i])
	}
	o := options(f)
	f.Fuzz(func(t *testing.T, which uint8, content []byte) {
		i := int(which) % len(cases)
		defer datatest.Write(t, cases[i].file, sound[i])
		if err := os.WriteFile(cases[i].file, content, 0o600); err != nil {
			t.Fatal(err)
		}
		if _, err := NewOpener(o).Open(t.Context(), Settings{Files: cases[i].settings}); err != nil && !fault.IsInput(err) {
			t.Errorf("%v is not an input error", err)
		}
	})
}

func zipOf(t testing.TB, name string, content []byte) []byte {
	var out bytes.Buffer
	z := zip.NewWriter(&out)
	must(must(z.CreateHeader(&zip.FileHeader{Name: name}))(t).Write(content))(t)
	if err := z.Close(); err != nil {
		t.Fatal(err)
	}
	return out.Bytes()
}
