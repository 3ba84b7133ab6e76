package dashboard

import (
	"encoding/json"
	"fmt"
	"io"
	"log/slog"
	"net/http"
	"strings"
	"testing"
	"time"

	"handoff/internal/cluster"
	"handoff/internal/cluster/endpoint"
	"handoff/internal/cluster/queue"
	"handoff/internal/cluster/testserver"
	"handoff/internal/jobs/job"
	"handoff/internal/pipeline/layout"
	"handoff/internal/results/report"
	"handoff/internal/results/typeset"
	"handoff/internal/storage"
	"handoff/internal/storage/ledger"
)

var must = testserver.Must

// markup is what a name must be able to hold. As HTML it would add an element with the ID "injected".
const markup = `"'></title></pre><img id="injected" src="x" onerror="window.ran=1"><script>window.ran=1</script>`

// scriptedSVG marks its document, and the origin's storage, if its script runs.
const scriptedSVG = `<svg xmlns="http://www.w3.org/2000/svg" width="40" height="40"><rect width="40" height="40"/>` +
	`<script>window.ran = 1; localStorage.ran = 1</script></svg>`

// fixture is a served dashboard on a cluster whose records a test writes itself, so nothing moves.
type fixture struct {
	t       testing.TB
	store   string
	cluster *cluster.Cluster
	queue   *queue.Queue
	server  *endpoint.Server
}

func newFixture(t testing.TB, redis, token string) *fixture {
	f := &fixture{t: t, store: t.TempDir()}
	var err error
	f.cluster, err = cluster.Open(t.Context(), cluster.Options{Store: f.store, Redis: redis})
	must(t, err)
	t.Cleanup(f.cluster.Close)
	f.queue, err = f.cluster.Serve(t.Context())
	must(t, err)
	service := endpoint.Service{Handler: New(f.cluster), Ping: f.cluster.Ping, Log: slog.New(slog.NewTextHandler(t.Output(), nil))}
	f.server, err = endpoint.Start(endpoint.Config{Address: "127.0.0.1:0", Token: token}, service)
	must(t, err)
	t.Cleanup(f.server.Close)
	return f
}

type spec struct {
	Name string `json:"name"`
	kind string
}

func (s spec) Kind() (string, int) { return s.kind, 1 }

// submit returns the sweep's ID.
func (f *fixture) submit(name string, b *job.Builder, report string) string {
	must(f.t, b.Err())
	g := b.Graph()
	g.Name, g.Config = name, "name: "+name
	var err error
	g.Layout, err = layout.Layout{Report: report}.Encode()
	must(f.t, err)
	id, err := f.cluster.Submit(f.t.Context(), g)
	must(f.t, err)
	return id
}

func (f *fixture) finish(key, kind string, files map[string]string) {
	m := ledger.Manifest{Key: key, Files: map[string]storage.Blob{}, Device: markup, Finished: time.Now()}
	var err error
	if kind != "" {
		m.Job, err = job.New(spec{kind: kind}, job.Light, nil)
		must(f.t, err)
	}
	for name, content := range files {
		m.Files[name], err = f.cluster.Ledger().PutBlob(f.t.Context(), []byte(content))
		must(f.t, err)
	}
	must(f.t, f.cluster.Ledger().Commit(f.t.Context(), m))
}

func (f *fixture) attempt(sweep, key, log string) {
	_, err := f.cluster.Ledger().Begin(f.t.Context(), ledger.Attempt{Key: key, Number: 1, Sweep: sweep, Worker: markup})
	must(f.t, err)
	must(f.t, f.cluster.Ledger().PutLog(f.t.Context(), key, 1, []byte(log)))
}

// scene is a sweep with a job in every state, and markup wherever text can come from outside.
type scene struct {
	id                                     string
	data, done, running, failed, reportKey string
}

func (s scene) path(rest string) string { return "/sweeps/" + s.id + rest }

func (s scene) pages() []string {
	return []string{
		"/", "/workers", s.path(""), s.path("/jobs"), s.path("/results"), s.path("/config"),
		s.path("/jobs/" + s.done), s.path("/jobs/" + s.running), s.path("/jobs/" + s.failed),
	}
}

func (f *fixture) scene() scene {
	var s scene
	var b job.Builder
	add := func(name string, device job.Device, input string) string {
		return b.Add(name+" "+markup, spec{name + markup, "train"}, device, map[string]string{markup: input})
	}
	s.data = b.Add("data", spec{kind: "prepare"}, job.Light, nil)
	s.done, s.running, s.failed = add("finished", job.CPU, s.data), add("busy", job.CPU, s.data), add("broken", job.CPU, s.data)
	add("stuck", job.Light, s.failed)
	add("later", job.Light, s.running)
	add("small", job.Light, s.data)
	add("large", job.CUDA, s.data)
	s.reportKey = add("report", job.Light, s.done)
	s.id = f.submit(markup, &b, s.reportKey)

	ctx, l := f.t.Context(), f.cluster.Ledger()
	f.finish(s.data, "prepare", map[string]string{"shard": "licensed pixels"})
	f.finish(s.done, "", map[string]string{
		"history.json": `{"epochs": [{"loss": 2}, {"loss": 1}, {"loss": 0.75}]}`, "page.html": markup, "a b#?.bin": "bytes",
	})
	f.finish(s.reportKey, "", map[string]string{report.SummaryFile: f.summary(), "figures/f.svg": scriptedSVG, "curves.csv": "a,b\n"})
	f.attempt(s.id, s.failed, markup)
	must(f.t, l.Finish(ctx, s.failed, 1, ledger.End{Outcome: ledger.Failed, Error: "diverged " + markup}))
	must(f.t, l.RecordFailure(ctx, ledger.Control{ID: s.id}, ledger.Failure{Key: s.failed, Label: markup, Error: "diverged " + markup, Log: markup, Attempts: 1}))
	f.attempt(s.id, s.running, "first line\n"+strings.Repeat("a step was taken\n", 4000)+markup+"\n")
	must(f.t, f.queue.PutCurve(ctx, s.running, []queue.Point{{Step: 10, Loss: 2}, {Step: 20, Loss: 1.5}}))
	must(f.t, f.queue.Register(ctx, queue.Worker{
		ID: markup, Release: markup, Devices: []string{markup}, Slots: 3, Started: time.Now(), Pools: []queue.Pool{{Device: job.CPU, Slots: 3}},
		Running: []queue.RunningJob{{
			AttemptID: queue.AttemptID{Key: s.running, Attempt: 1}, Label: markup, Worker: markup, Device: "cpu",
			Progress: job.Progress{Step: 20, Steps: 80, Epoch: 2, Epochs: 8, Loss: 1.5, ImagesPerSecond: 1234}, ETASeconds: 90,
		}},
	}, time.Hour))
	return s
}

func (f *fixture) summary() string {
	section := report.Section{
		Figures: []report.Figure{{File: "f", Caption: markup}},
		Tables:  []report.Table{{File: "t", Table: typeset.Table{Caption: markup, Header: []string{markup}, Rows: [][]typeset.Cell{{{Text: markup}}}}}},
	}
	summary := report.Summary{Version: 1, Notes: []string{markup}}
	for _, verdict := range []string{"first verdict", "second verdict"} {
		findings := report.Findings{Label: markup, Verdicts: []report.Verdict{{Text: verdict}}}
		summary.Points = append(summary.Points, report.PointSummary{Findings: findings, Section: section})
	}
	text, err := json.Marshal(summary)
	must(f.t, err)
	return string(text)
}

// crowd submits a sweep of jobs labelled "train seed=N", and returns its path.
func (f *fixture) crowd(jobs int) string {
	var b job.Builder
	for i := range jobs {
		b.Add(fmt.Sprint("train seed=", i), spec{fmt.Sprint(i), "train"}, job.CPU, nil)
	}
	return "/sweeps/" + f.submit("crowd", &b, "")
}

func fetch(t testing.TB, url string, wantCode int) (body string, header http.Header) {
	t.Helper()
	answer, err := http.Get(url)
	must(t, err)
	defer answer.Body.Close()
	text, err := io.ReadAll(answer.Body)
	must(t, err)
	if answer.StatusCode != wantCode {
		t.Fatalf("%s answered %d, want %d:\n%s", url, answer.StatusCode, wantCode, text)
	}
	return string(text), answer.Header
}

func (f *fixture) get(path string, wantCode int) (body string, header http.Header) {
	f.t.Helper()
	return fetch(f.t, f.server.URL()+path, wantCode)
}

// expect fetches a path, which must hold each text, or must not if that starts with "!".
func (f *fixture) expect(path string, texts ...string) {
	f.t.Helper()
	body, _ := f.get(path, http.StatusOK)
	for _, text := range texts {
		if text, unwanted := strings.CutPrefix(text, "!"); strings.Contains(body, text) == unwanted {
			f.t.Errorf("%s holds %q: %t, want %t", path, text, unwanted, !unwanted)
		}
	}
}
