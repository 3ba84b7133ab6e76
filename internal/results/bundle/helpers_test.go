package bundle

import (
	"context"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"handoff/internal/dataset/datatest"
	"handoff/internal/format/npy"
	"handoff/internal/jobs/handlers"
	"handoff/internal/jobs/job"
	"handoff/internal/nn/cpu"
	"handoff/internal/nn/lowered"
	"handoff/internal/pipeline/config"
	"handoff/internal/pipeline/layout"
	"handoff/internal/pipeline/planner"
	"handoff/internal/rng"
)

// finished is a sweep that has run in memory, but for its report.
type finished struct {
	Sweep
	results datatest.Results
}

// runSweep runs a config whose paths are relative to dir.
func runSweep(t testing.TB, dir, text string) finished {
	t.Helper()
	t.Setenv("HANDOFF_CACHE", t.TempDir())
	sweep, err := config.Load(config.Source{Name: "test.yaml", Dir: dir, Text: []byte(text)}, nil)
	if err != nil {
		t.Fatal(err)
	}
	planned, err := planner.New(t.Context(), sweep, planner.Options{Device: job.CPU})
	if err != nil {
		t.Fatal(err)
	}
	results, err := datatest.Run(t, planned.Graph)
	if err != nil {
		t.Fatal(err)
	}
	runner := handlers.OnCPU(func(context.Context, string) (lowered.Backend, error) { return cpu.Backend{Threads: 1}, nil })
	for _, n := range planned.Graph.Nodes {
		if results[n.Key] != nil || n.Job.Kind == "report" {
			continue
		}
		env := results.Env(t, n.Job.Inputs)
		if err := runner.Run(t.Context(), n.Job, env); err != nil {
			t.Fatalf("%s: %v", n.Label, err)
		}
		results[n.Key] = env.Out
	}
	open := func(_ context.Context, keys map[string]string) (job.Inputs, error) {
		for _, key := range keys {
			if results[key] == nil {
				return nil, fs.ErrNotExist
			}
		}
		return results.Env(t, keys), nil
	}
	return finished{Sweep{ID: "test", Graph: planned.Graph, Open: open}, results}
}

func (f finished) layout(t testing.TB) layout.Layout {
	t.Helper()
	l, err := layout.Decode(f.Graph.Layout)
	if err != nil {
		t.Fatal(err)
	}
	return l
}

// export returns a bundle as it is after a trip through a file.
func (f finished) export(t testing.TB, choice Choice) *Bundle {
	t.Helper()
	b, _, err := Export(t.Context(), f.Sweep, choice)
	if err != nil {
		t.Fatal(err)
	}
	path, err := b.Save(t.TempDir())
	if err == nil {
		b, err = Open(path)
	}
	if err != nil {
		t.Fatal(err)
	}
	return b
}

func predict(t testing.TB, b *Bundle, options Options, paths ...string) []Decision {
	t.Helper()
	if options.Backend == nil {
		options.Backend = cpu.Backend{Threads: 1}
	}
	var all []Decision
	err := b.Predict(t.Context(), paths, options, func(decisions []Decision) error {
		all = append(all, decisions...)
		return nil
	})
	if err != nil {
		t.Fatal(err)
	}
	return all
}

// The rows in the files that the tests write.
const trainRows, testRows = 1500, 301

// writeTables writes train.csv and test.csv, with two binary labels, a category and some text. It
// also writes the logits of a model of the first label, as theirs-train.npy and theirs-test.npy.
func writeTables(t testing.TB) string {
	t.Helper()
	dir, r := t.TempDir(), rng.New(0, "tables").Rand()
	word := func(yes bool) string { return map[bool]string{true: "yes", false: "no"}[yes] }
	for _, file := range []struct {
		name string
		rows int
	}{{"train", trainRows}, {"test", testRows}} {
		text, logits := []byte("x,y,site,note,ill,old,doctor\n"), []float32{}
		for range file.rows {
			x, y, site := r.NormFloat64(), r.NormFloat64(), r.IntN(2)
			ill, old := x+x*y+r.NormFloat64()/2 > 0, y+r.NormFloat64() > 0
			doctor := ill != (r.Float64() < 0.02+0.9*float64(site))
			note := strings.Repeat(word(x > 0)+" ", 1+r.IntN(3)) + word(y > 0) + []string{" north", " south"}[site]
			text = fmt.Appendf(text, "%.4f,%.4f,%c,%s,%s,%s,%s\n", 10+3*x, y, 'a'+site, note, word(ill), word(old), word(doctor))
			logits = append(logits, 0, float32(2*x))
		}
		datatest.Write(t, filepath.Join(dir, file.name+".csv"), text)
		datatest.Write(t, filepath.Join(dir, "theirs-"+file.name+".npy"), npy.Encode([]int{file.rows, 2}, logits))
	}
	return dir
}

// writeImages writes a data set of the source npy, in three classes that overlap.
func writeImages(t testing.TB, train, test, side int) string {
	t.Helper()
	dir, r := t.TempDir(), rng.New(0, "images").Rand()
	for i, rows := range []int{train, test} {
		var pixels []uint8
		var labels []int32
		for row := range rows {
			tint := 10 * r.NormFloat64()
			for value := range side * side * 3 {
				level := 100 + 60*r.Float64() + tint*float64(value%3-1)
				if value%3 == row%3 {
					level += 12
				}
				pixels = append(pixels, uint8(level))
			}
			labels = append(labels, int32(row%3))
		}
		name := filepath.Join(dir, []string{"train", "test"}[i])
		datatest.Write(t, name+"_x.npy", npy.Encode([]int{rows, side, side, 3}, pixels))
		datatest.Write(t, name+"_y.npy", npy.Encode([]int{rows}, labels))
	}
	return dir
}

func readFile(t testing.TB, path string) []byte {
	t.Helper()
	data, err := os.ReadFile(path)
	if err != nil {
		t.Fatal(err)
	}
	return data
}
