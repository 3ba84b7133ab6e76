//go:build linux && !race

package main

import (
	"archive/zip"
	"bytes"
	"compress/flate"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"handoff/internal/dataset/datatest"
)

func arrayHeader(descr, shape string) string {
	header := fmt.Sprintf("{'descr': '%s', 'fortran_order': False, 'shape': %s, }\n", descr, shape)
	return "\x93NUMPY\x01\x00" + string([]byte{byte(len(header)), 0}) + header
}

// hollow writes an array of zeros that takes no room on the disk.
func (u *user) hollow(name, descr, shape string, size int64) {
	header := arrayHeader(descr, shape)
	u.write(name, header)
	if err := os.Truncate(filepath.Join(u.dir, name), int64(len(header))+size); err != nil {
		u.t.Fatal(err)
	}
}

// gzipped returns a gzipped file of a start, and then of a piece many times over.
func (u *user) gzipped(start, piece string, times int) string {
	return string(datatest.Gzip(u.t, []byte(start))) + strings.Repeat(string(datatest.Gzip(u.t, []byte(piece))), times)
}

// billionLabels returns a .npz file of about a megabyte.
func (u *user) billionLabels() string {
	deflated := func(data []byte) []byte {
		var out bytes.Buffer
		w, _ := flate.NewWriter(&out, flate.DefaultCompression)
		_, _ = w.Write(data)
		_ = w.Flush()
		return out.Bytes()
	}
	header := arrayHeader("|u1", "(1000000000,)")
	data := append(deflated([]byte(header)), bytes.Repeat(deflated(make([]byte, 1e6)), 1000)...)
	var out bytes.Buffer
	z := zip.NewWriter(&out)
	w, err := z.CreateRaw(&zip.FileHeader{
		Name: "labels.npy", Method: zip.Deflate, CompressedSize64: uint64(len(data)), UncompressedSize64: uint64(1e9 + len(header)),
	})
	if err == nil {
		_, _ = w.Write(data)
		err = z.Close()
	}
	if err != nil {
		u.t.Fatal(err)
	}
	return out.String()
}

func numbered(format string, n int) string {
	var text strings.Builder
	for i := range n {
		fmt.Fprintf(&text, format, i)
	}
	return text.String()
}

// The kernel ends the command if it takes more memory or processor time than it may. The race
// detector needs more memory than that for itself.
func TestInputBeyondALimitIsRefusedWithinCaps(t *testing.T) {
	t.Parallel()
	const (
		caps   = "ulimit -d 1048576 && ulimit -t 30 && exec \"$0\" \"$@\""
		models = "\nmodels: {a: {arch: linear}, b: {arch: mlp}}\ncascade: {models: [a, b]}"
		theirs = "\nmodels: {a: {predictions: p.npy}, b: {predictions: p.npy}}\ncascade: {models: [a, b]}"
		table  = "data: {source: csv, path: t}" + models
		labels = "data: {source: labels, path: y.npy}" + theirs
		side   = "data: {source: glyphs, answers_file: a.npy}" + models
	)
	for name, c := range map[string]struct {
		config, says string
		write        func(u *user)
	}{
		"rows of an archive": {"data: {source: labels, path: y.npz}" + theirs, "limit of 20000000 rows", func(u *user) {
			u.write("y.npz", u.billionLabels())
			u.hollow("p.npy", "<f4", "(4, 2)", 32)
		}},
		"rows of an IDX file": {"data: {source: mnist, path: .}" + models, "limit of 20000000", func(u *user) {
			for _, name := range []string{"train-images-idx3", "train-labels-idx1", "t10k-images-idx3", "t10k-labels-idx1"} {
				u.write(name+"-ubyte.gz", u.gzipped("\x00\x00\x08\x01\x3b\x9a\xca\x00", strings.Repeat("\x00", 1e6), 1000))
			}
		}},
		"rows of a table": {table, "more rows than the limit", func(u *user) { u.write("t", u.gzipped("label\n", strings.Repeat("0\n", 1e5), 1000)) }},
		"a line":          {table, "limit of 32 MiB", func(u *user) { u.write("t", u.gzipped("x,label\n1,0\n", strings.Repeat("x", 1e6), 500)) }},
		"a first line":    {table, "limit of 32 MiB", func(u *user) { u.write("t", u.gzipped("", strings.Repeat("x,", 5e5), 500)) }},
		"a line of JSON":  {table, "limit of 32 MiB", func(u *user) { u.write("t", u.gzipped("{\"x\": 1}\n{\"x\": [", strings.Repeat("1,", 5e5), 500)) }},
		"columns of a table": {table, "more columns than the limit", func(u *user) {
			u.write("t", numbered("x%d,", 250_000)+"label\n"+strings.Repeat("0,", 250_000)+"1\n")
		}},
		"cells": {table, "more cells than the limit", func(u *user) {
			u.write("t", "{"+numbered(`"x%d": 0, `, 100_000)+"\"label\": 0}\n"+strings.Repeat("{\"label\": 1}\n", 6000))
		}},
		"classes of a table": {table, "from 2 to 100000 classes", func(u *user) { u.write("t", "x,label\n"+numbered("0,c%d\n", 100_001)) }},
		"classes of predictions": {labels, "limit of 100000 classes", func(u *user) {
			u.hollow("y.npy", "|u1", "(4,)", 4)
			u.hollow("p.npy", "|u1", "(4, 100001)", 400_004)
		}},
		"columns of an array": {labels, "limit of 250000 columns", func(u *user) { u.hollow("p.npy", "|u1", "(4, 250001)", 1_000_004) }},
		"predictions":         {labels, "limit of 2000000000 values", func(u *user) { u.hollow("p.npy", "|u1", "(3000000, 1000)", 3e9) }},
		"values of an array":  {side, "limit of 500000000 values", func(u *user) { u.hollow("a.npy", "|u1", "(20000000, 30)", 6e8) }},
		"bytes of an array":   {side, "limit of 4294967296 bytes", func(u *user) { u.hollow("a.npy", "<U100", "(20000000,)", 8e9) }},
		"answers":             {side, "limit of 100000000 labels", func(u *user) { u.hollow("a.npy", "|u1", "(20000000, 6)", 12e7) }},
		"glyphs":              {"data: {source: glyphs, glyphs: {train: 10000000, size: 512}}" + models, "limit of 16 GiB", func(*user) {}},
		"a trained rule": {
			"data: {source: glyphs}" + strings.TrimSuffix(models, "}") + ", posthoc: {hidden: [65536, 65536]}}", "posthoc.hidden: mlp would have", func(*user) {},
		},
	} {
		t.Run(name, func(t *testing.T) {
			u := newUser(t)
			u.write("sweep.yaml", c.config)
			c.write(u)
			cmd := u.command("plan", "sweep.yaml", "--device", "cpu")
			cmd.Path, cmd.Args = "/bin/sh", append([]string{"sh", "-c", caps}, cmd.Args...)
			output, err := cmd.CombinedOutput()
			if cmd.ProcessState.ExitCode() != 2 || !strings.Contains(string(output), c.says) {
				t.Errorf("got %v, want exit code 2 and %q:\n%.1000s", err, c.says, output)
			}
			t.Logf("%v, %d MiB", cmd.ProcessState.UserTime()+cmd.ProcessState.SystemTime(), peakMiB(cmd))
		})
	}
}
