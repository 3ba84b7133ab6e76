package source

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"path/filepath"
	"strings"
	"testing"

	"handoff/internal/dataset"
	"handoff/internal/dataset/datatest"
	"handoff/internal/dataset/loader"
	"handoff/internal/fault"
	"handoff/internal/jobs/job"
	"handoff/internal/jobs/job/jobtest"
	"handoff/internal/pipeline/yamltree"
)

func must[T any](value T, err error) func(testing.TB) T {
	return func(t testing.TB) T {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
		return value
	}
}

// options keeps a test away from the user's cache and from the network.
func options(t testing.TB) Options {
	mirror := httptest.NewServer(http.NotFoundHandler())
	t.Cleanup(mirror.Close)
	return Options{CacheDir: t.TempDir(), Mirror: mirror.URL}
}

// openWith opens the data section whose keys and values the format gives.
func openWith(t testing.TB, o Options, format string, args ...any) (*Source, error) {
	t.Helper()
	node := must(yamltree.Parse([]byte("{"+fmt.Sprintf(format, args...)+"}"), yamltree.Position{}))(t)
	var s Settings
	if err := node.Decode(&s); err != nil {
		return nil, err
	}
	return NewOpener(o).Open(t.Context(), s)
}

func open(t testing.TB, format string, args ...any) *Source {
	t.Helper()
	return must(openWith(t, options(t), format, args...))(t)
}

// refuses checks that opening fails with an input error that says want.
func refuses(t *testing.T, want, format string, args ...any) {
	t.Helper()
	if _, err := openWith(t, options(t), format, args...); !fault.IsInput(err) || !strings.Contains(err.Error(), want) {
		t.Errorf("got %v, want an input error with %q", err, want)
	}
}

// loaded is a source after its jobs have run.
type loaded struct {
	*dataset.Data
	env *jobtest.Env
}

func load(t testing.TB, src *Source, seed int64) loaded {
	t.Helper()
	var b job.Builder
	inputs := src.Plan(&b, seed).Inputs(dataset.Examples | dataset.Columns)
	env := must(datatest.Run(t, must(b.Graph(), b.Err())(t)))(t).Env(t, inputs)
	return loaded{must(dataset.Load(t.Context(), env))(t), env}
}

// examples returns the examples of some rows, in their order.
func (l loaded) examples(t testing.TB, rows []int32) *dataset.Table {
	t.Helper()
	batches := must(loader.Open(t.Context(), l.env, l.Info, rows))(t)
	if table := batches.Resident(); table != nil {
		return table
	}
	table, n := dataset.NewTable(l.Info.Input, len(rows)), l.Info.Input.RowLen()
	for batch, err := range batches.Scan(t.Context(), 7) {
		for i, at := range must(batch, err)(t).At {
			copy(table.Pixels[int(at)*n:][:n], batch.Table.Pixels[int(batch.Index[i])*n:])
		}
	}
	return table
}

// keys fingerprints what a job with the given needs would depend on.
func keys(src *Source, seed int64, need dataset.Need) string {
	return fmt.Sprint(src.Plan(new(job.Builder), seed).Inputs(need))
}

func write[T string | []byte](t testing.TB, name string, content T) string {
	t.Helper()
	return datatest.Write(t, filepath.Join(t.TempDir(), name), []byte(content))
}
