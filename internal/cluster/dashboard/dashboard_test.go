package dashboard

import (
	"context"
	"html"
	"net/http"
	"net/url"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/alicebob/miniredis/v2"

	"handoff/internal/cluster/coordinator"
	"handoff/internal/cluster/testserver"
	"handoff/internal/jobs/job"
	"handoff/internal/storage"
	"handoff/internal/storage/ledger"
)

func TestPagesShowASweep(t *testing.T) {
	f := newFixture(t, "", "")
	f.expect("/", "no sweeps yet")
	f.expect("/workers", "No worker is connected")
	s := f.scene()
	const progress = "epoch 2 of 8</span> <span>loss 1.5</span> <span>1,234 images/s</span> <span>1 min 30 s left"
	f.expect(s.path(""), "3 <small>of 9", "blocking 1", "diverged", progress, "<polyline", "needs a coordinator")
	f.expect("/workers", progress, "CPU slots: 3")
	f.expect(s.path("/jobs"), "done <b>3", "running <b>1", "ready <b>2", "waiting <b>1", "failed <b>1", "blocked <b>1", "a free GPU slot")
	f.expect(s.path("/jobs?state=failed"), "broken", "diverged", "!busy")
	f.expect(s.path("/jobs?q="+s.done[:8]), "finished ", "!broken")
	f.expect(s.path("/jobs/"+s.done), "loss by epoch; the latest is 0.75", "/files/a%20b%23%3F.bin")
	f.expect(s.path("/jobs/"+s.running), "loss by step; the latest is 1.5", "This is the log's end", "!first line")
	f.expect(s.path("/jobs/"+s.running+"/logs/1"), "first line", markup)
	f.expect(s.path("/results"), "first verdict", "!second verdict", "/files/figures/f.svg", "/files/curves.csv")
	f.expect(s.path("/results?point=99"), "second verdict")
	f.expect("/sweeps/"+url.PathEscape(markup), s.id)
}

func TestACommandSaysWhichWorkerItNeeds(t *testing.T) {
	f := newFixture(t, "", "")
	var b job.Builder
	b.Add("mine", spec{kind: "command"}, job.CommandOn(2), nil)
	f.expect("/sweeps/"+f.submit("own", &b, "")+"/jobs", "needs a worker with --allow-commands")
}

func TestASweepSaysWhyItWaits(t *testing.T) {
	f := newFixture(t, "", "")
	var b job.Builder
	b.Add("train", spec{kind: "train"}, job.CUDA, nil)
	id := f.submit("waits", &b, "")
	ctx, stop := context.WithCancel(t.Context())
	stopped := make(chan error)
	go func() { stopped <- f.cluster.Coordinate(ctx, nil) }()
	for _, path := range []string{"/", "/sweeps/" + id} {
		testserver.Eventually(t, path+" gives the reason", func() bool {
			body, _ := f.get(path, http.StatusOK)
			return strings.Contains(body, "needs a CUDA worker; none is connected")
		})
	}
	stop()
	<-stopped

	_, err := f.cluster.Cancel(t.Context(), id)
	must(t, err)
	f.expect("/sweeps/"+id, "was cancelled", "!needs a CUDA worker")
}

func TestNamesAndLogsStayText(t *testing.T) {
	f := newFixture(t, "", "")
	s := f.scene()
	for _, path := range append(s.pages(), s.path("/jobs?state="+url.QueryEscape(markup)+"&q="+url.QueryEscape(markup))) {
		body, header := f.get(path, http.StatusOK)
		if strings.Contains(body, `<img id=`) || strings.Count(body, "<script") != 1 || !strings.Contains(html.UnescapeString(body), markup) {
			t.Errorf("%s does not show markup as text:\n%s", path, body)
		}
		if header.Get("Content-Security-Policy") != pagePolicy {
			t.Errorf("%s has the policy %q", path, header.Get("Content-Security-Policy"))
		}
	}
}

func TestStoredFilesCannotActAsPages(t *testing.T) {
	f := newFixture(t, "", "")
	s := f.scene()
	for path, want := range map[string]struct{ body, kind string }{
		s.done + "/files/page.html":          {markup, "application/octet-stream"},
		s.done + "/files/a%20b%23%3F.bin":    {"bytes", "application/octet-stream"},
		s.reportKey + "/files/figures/f.svg": {scriptedSVG, "image/svg+xml"},
		s.failed + "/logs/1":                 {markup + "\n-- failed: diverged " + markup + "\n", "text/plain; charset=utf-8"},
	} {
		body, header := f.get(s.path("/jobs/"+path), http.StatusOK)
		if body != want.body || header.Get("Content-Type") != want.kind || header.Get("X-Content-Type-Options") != "nosniff" ||
			!strings.HasPrefix(header.Get("Content-Security-Policy"), "sandbox; default-src 'none'") {
			t.Errorf("%s came as %q with %v", path, body, header)
		}
	}
}

func TestWhatIsNotOnOffer(t *testing.T) {
	f := newFixture(t, "", "")
	s, other := f.scene(), f.crowd(1)
	for path, want := range map[string]string{
		"/nothing":                                     "no such page",
		"/sweeps/nothing":                              "no sweep with the ID or name",
		"/sweeps/nothing/results.zip":                  "no sweep with the ID or name",
		s.path("/jobs/..%2F..%2Fsweeps"):               "no such job",
		other + "/jobs/" + s.done + "/files/page.html": "no such job",
		s.path("/jobs/" + s.done + "/files/..%2Fx"):    "has no file",
		s.path("/jobs/" + s.running + "/files/x"):      "has not finished",
		s.path("/jobs/" + s.running + "/logs/two"):     "no log",
		s.path("/jobs/" + s.data + "/files/shard"):     "does not hand out",
	} {
		if body, _ := f.get(path, http.StatusNotFound); !strings.Contains(body, want) {
			t.Errorf("%s does not say %q:\n%s", path, want, body)
		}
	}
	f.expect(s.path("/jobs/"+s.data), "<span>shard</span>")
}

func TestDamageIsShownAndLeftAlone(t *testing.T) {
	f := newFixture(t, "", "")
	s := f.scene()
	blob := filepath.Join(f.store, storage.BlobOf([]byte("a,b\n")).Name())
	must(t, os.WriteFile(blob, []byte("rot\n"), 0o600))
	if body, _ := f.get(s.path("/jobs/"+s.reportKey+"/files/curves.csv"), http.StatusServiceUnavailable); !strings.Contains(body, "damaged") {
		t.Errorf("the damage is not named:\n%s", body)
	}
	_, err := f.cluster.Ledger().Result(t.Context(), s.reportKey)
	must(t, err)
	_, err = os.Stat(blob)
	must(t, err)

	f.crowd(1)
	must(t, os.WriteFile(filepath.Join(f.store, "sweeps", s.id, "graph.json"), []byte("rot"), 0o600))
	f.expect("/", "damaged", "crowd")
}

func TestLongListsComeInPages(t *testing.T) {
	f := newFixture(t, "", "")
	jobs := f.crowd(250) + "/jobs"
	f.expect(jobs, "1–100 of 250", "seed=99<", "!seed=100<")
	f.expect(jobs+"?page=2", "seed=100<", "seed=199<", "!seed=99<")
	f.expect(jobs+"?page=99999999999999999999", "201–250 of 250")
	f.expect(jobs+"?page=-1&state=ready&q=TRAIN+see", "1–100 of 250", `href="?page=2&amp;q=TRAIN&#43;see&amp;state=ready"`)
	f.expect(jobs+"?q=seed+1", "all <b>1<", "seed=1<")
	f.expect(jobs+"?q=nothing", "No job matches")
}

func TestAttemptsSayOnlyWhatIsOnRecord(t *testing.T) {
	f := newFixture(t, "", "")
	s, l := f.scene(), f.cluster.Ledger()
	for i, a := range []ledger.Attempt{{Sweep: "earlier", Worker: "w"}, {Sweep: s.id}, {Sweep: s.id, Worker: "w"}} {
		a.Key, a.Number = s.done, i+1
		_, err := l.Begin(t.Context(), a)
		must(t, err)
	}
	for _, number := range []int{1, 2, 4} { // the last has lost its start
		must(t, l.Finish(t.Context(), s.done, number, ledger.End{Outcome: ledger.Lost}))
	}
	f.expect(s.path("/jobs/"+s.done), "for another sweep, earlier", "given up after", "never started", "no end recorded", "!took", "!0001-", "!state running\">running</span>\n")
	_, err := f.cluster.Cancel(t.Context(), s.id)
	must(t, err)
	f.expect(s.path("/jobs"), "will not run, as the sweep was cancelled", "!needs a worker")
}

func TestMetricsAndDemand(t *testing.T) {
	f := newFixture(t, "", "")
	f.scene()
	cancelled := strings.TrimPrefix(f.crowd(5), "/sweeps/")
	_, err := f.cluster.Cancel(t.Context(), cancelled)
	must(t, err)
	// One job runs on a CPU, and a light one and one for CUDA are ready.
	f.expect("/demand", `{"cpu":2,"cuda":1}`)
	f.expect("/metrics", "handoff_up 1\n", "handoff_workers 1\n", "handoff_active_sweeps 1\n", `handoff_demand_jobs{device="cpu"} 2`,
		`state="unstarted",sweep=`, "handoff_sweep_waiting{", "go_goroutines", "!"+cancelled)
}

func TestAnOutageIsNotZeroDemand(t *testing.T) {
	redis := miniredis.RunT(t)
	f := newFixture(t, "redis://"+redis.Addr(), "")
	f.scene()
	ended := ledger.Control{ID: strings.TrimPrefix(f.crowd(1), "/sweeps/")}
	must(t, f.cluster.Ledger().Conclude(t.Context(), ended, ledger.Summary{Finished: time.Now()}))
	redis.SetError("LOADING")
	f.get("/demand", http.StatusServiceUnavailable)
	f.get("/healthz", http.StatusServiceUnavailable)
	f.expect("/metrics", "handoff_up 0\n", "!handoff_demand_jobs")
	f.expect("/", "The queue does not answer", "crowd")
	redis.SetError("")
	f.expect("/demand", `{"cpu":2,"cuda":1}`)
}

// BenchmarkJobsPage times a page of a sweep of 10,000 jobs, half of them done, before and after
// their list has been read.
func BenchmarkJobsPage(b *testing.B) {
	f := newFixture(b, "", "")
	path := f.crowd(10_000) + "/jobs?q=seed&page=50"
	_, jobs, err := f.cluster.Jobs(b.Context(), "crowd")
	must(b, err)
	must(b, ledger.Each(b.Context(), jobs[:5000], func(ctx context.Context, _ int, j coordinator.Job) error {
		return f.cluster.Ledger().Commit(ctx, ledger.Manifest{Key: j.Key})
	}))
	b.Run("first", func(b *testing.B) {
		for b.Loop() {
			answer(b, New(f.cluster), path)
		}
	})
	b.Run("again", func(b *testing.B) {
		handler := New(f.cluster)
		size := len(answer(b, handler, path))
		for b.Loop() {
			answer(b, handler, path)
		}
		b.ReportMetric(float64(size)/1000, "kB/page")
	})
}
