//go:build integration

package dashboard

import (
	"archive/zip"
	"fmt"
	"io/fs"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"syscall"
	"testing"

	"github.com/chromedp/chromedp"

	"handoff/internal/cluster/testserver"
)

func TestChromiumRunsNothingThatIsStored(t *testing.T) {
	f, b := newFixture(t, "", ""), newBrowser(t)
	s := f.scene()
	for _, path := range s.pages() {
		b.open(f.server.URL() + path)
		b.check(shows("main", markup))
		b.check("!window.ran && !" + element("#injected"))
		b.check(imagesLoaded + " && " + fitsWindow)
	}
	b.checkConsole()

	b.open(f.server.URL() + s.path("/jobs/"+s.reportKey+"/files/figures/f.svg"))
	b.check(element("svg rect") + " && !window.ran && window.origin === 'null'")
	testserver.Eventually(t, "Chromium reports the figure's script", func() bool { return strings.Contains(b.consoleErrors(), "Blocked script") })
	b.open(f.server.URL() + s.path("/jobs/"+s.failed+"/logs/1"))
	b.check(shows("body", markup) + " && !window.ran")

	b.useDarkPhone()
	for i, path := range s.pages() {
		b.open(f.server.URL() + path)
		b.check("!localStorage.ran && " + fitsWindow)
		b.screenshot(fmt.Sprint("phone-", i))
	}
}

func TestChromiumFollowsALogBehindAToken(t *testing.T) {
	const token = "0123456789abcdef"
	f, b := newFixture(t, "", token), newBrowser(t)
	s := f.scene()
	b.open(strings.Replace(f.server.URL(), "//", "//me:"+token+"@", 1) + s.path("/jobs/"+s.running))
	log := element(".log")
	atEnd := fmt.Sprintf("%[1]s.scrollTop > 0 && %[1]s.scrollTop + %[1]s.clientHeight >= %[1]s.scrollHeight - 1", log)
	b.await(atEnd)
	b.click("#settings summary")
	write := func(last string) {
		must(t, f.cluster.Ledger().PutLog(t.Context(), s.running, 1, []byte(strings.Repeat("a step\n", 100*len(last))+markup+last)))
		b.await(shows(".log", markup+last))
	}
	write("on and on and on and on and on")
	b.check(atEnd)
	b.check("(" + log + ".scrollTop = 50)")
	write("and on and on and on and on and on")
	b.check(log + ".scrollTop === 50 && " + element("#settings") + ".open")
	b.check("!window.ran && !" + element("#injected"))
	b.checkConsole()

	f.server.Close()
	b.await(shows("#stale", "cannot be reached") + " && " + shows(".log", "and on"))
}

func TestChromiumFindsOneJobInTenThousand(t *testing.T) {
	f, b := newFixture(t, "", ""), newBrowser(t)
	b.open(f.server.URL() + f.crowd(10_000) + "/jobs")
	b.check("document.querySelectorAll('*').length < 1500")
	b.click("a[rel=next]")
	b.await(shows(".pager", "101–200 of 10,000"))
	b.screenshot("ten-thousand")

	// A search that is half typed outlasts an update.
	b.do(chromedp.SendKeys(chromedp.CSS("input[name=q]"), "seed=98"))
	_, err := f.cluster.Cancel(t.Context(), "crowd")
	must(t, err)
	b.await(shows("h1", "cancelled"))
	b.check("document.activeElement.value === 'seed=98'")
	b.do(chromedp.SendKeys(chromedp.CSS("input[name=q]"), "76\r"))
	b.await("document.querySelectorAll('#jobs tbody tr').length === 1")
	b.click("#jobs a")
	b.await(shows("#label", "train seed=9876"))
	b.checkConsole()
}

// watched trains two points for a few seconds, or for as long as it is watched with epochs=100000.
const watched = `
name: glyphs
seeds: [0, 1]
device: cpu
data: {source: glyphs, glyphs: {train: 1500, test: 400}, holdout: 500}
train: {epochs: 6, batch_size: 50, lr: 0.03}
models:
  small: {arch: linear}
  large: {arch: mlp, hidden: [64]}
cascade: {models: [small, large], rules: [confidence, entropy, random, oracle-onehot]}
sweep: {data.label_noise.first: [0, 3]}
`

// command is handoff, built from this checkout, with a store and a config of its own.
type command struct {
	t           *testing.T
	dir, config string
	env         []string // in the place of its own store and queue
}

func buildCommand(t *testing.T) command {
	c := command{t: t, dir: t.TempDir()}
	if output, err := exec.Command("go", "build", "-o", c.dir, "handoff/cmd/handoff").CombinedOutput(); err != nil {
		t.Fatalf("%v: %s", err, output)
	}
	c.config = filepath.Join(c.dir, "sweep.yaml")
	must(t, os.WriteFile(c.config, []byte(watched), 0o600))
	return c
}

func (c command) start(args ...string) *testserver.Process {
	env := []string{"HANDOFF_STORE=" + filepath.Join(c.dir, "store"), "HANDOFF_CACHE=" + c.dir, "HANDOFF_REDIS=", "HANDOFF_TOKEN="}
	return testserver.Start(c.t, append(env, c.env...), filepath.Join(c.dir, "handoff"), args...)
}

func (c command) run(want int, args ...string) {
	c.t.Helper()
	if got := c.start(args...).ExitCode(c.t); got != want {
		c.t.Fatalf("handoff %v exited with %d, want %d", args, got, want)
	}
}

func dashboardOf(t *testing.T, p *testserver.Process) string {
	var found []string
	testserver.Eventually(t, "the dashboard is offered", func() bool {
		found = regexp.MustCompile(`(?m)^dashboard: (\S+)\n`).FindStringSubmatch(p.Output())
		return found != nil
	})
	return found[1]
}

func TestChromiumWatchesRealSweeps(t *testing.T) {
	b, handoff := newBrowser(t), buildCommand(t)
	out := filepath.Join(handoff.dir, "out")
	handoff.run(2, "run", handoff.config, "--out", out, "--listen", ":0")

	run := handoff.start("run", handoff.config, "--out", out, "--slots=3", "--threads=1", "--set=name=long", "--set=train.epochs=100000")
	b.open(dashboardOf(t, run))
	points := element("#running polyline") + "?.points.length"
	b.await("(window.seen = " + points + ") > 1")
	b.await(points + " > window.seen + 8") // without a reload, which would forget what was seen
	b.check(shows("#running", "images/s"))
	b.screenshot("running")
	b.click("#running h3 a")
	b.await(element("#curve polyline") + " && " + shows(".attempt", "Attempt 1"))
	b.screenshot("running-job")
	b.click("header a[href='/workers']")
	b.await(shows("#workers", "epoch"))
	b.screenshot("workers")
	b.checkConsole()
	b.open("about:blank")
	run.Signal(syscall.SIGINT)
	run.ExitCode(t)
	handoff.run(0, "cancel", "long")

	home := dashboardOf(t, handoff.start("coordinator", "--listen=127.0.0.1:0"))
	handoff.run(0, "submit", handoff.config)
	handoff.run(0, "submit", handoff.config, "--set=name=diverges", "--set=models.large.train.lr=1e30")
	b.open(home)
	b.await(shows("#sweeps", "needs a worker; none is connected"))
	b.screenshot("waiting")
	handoff.start("worker", "--slots=2")
	b.await(element("#sweeps .state.done") + " && " + element("#sweeps .state.failed"))
	b.screenshot("sweeps")
	b.click("#sweeps tr:has(.state.failed) a")
	b.click("#failures summary")
	b.check(shows("#failures", "loss"))
	b.screenshot("failed")

	b.open(home + "sweeps/glyphs")
	b.screenshot("done")
	b.click("#verdicts a")
	b.await(element("#point figure img") + " && " + imagesLoaded)
	b.screenshot("results")
	b.do(chromedp.SendKeys(chromedp.CSS("select[name=point]"), "d"))
	b.await(shows("#point h2", "first=3"))
	b.open(home + "sweeps/glyphs/jobs?q=train+large")
	b.click("#jobs a")
	b.await(element("#curve polyline") + "?.points.length === 6 && " + shows("#files", "weights.safetensors"))
	b.screenshot("finished-job")
	b.checkConsole()

	handoff.run(0, "pull", "glyphs", "--out", out)
	pulled, err := os.ReadFile(filepath.Join(out, "curves.csv"))
	must(t, err)
	if got := fromArchive(t, home+"sweeps/glyphs/results.zip", "curves.csv"); got != string(pulled) {
		t.Errorf("the archive's curves.csv is not the one that pull writes:\n%s", got)
	}
	if got := fromArchive(t, home+"sweeps/diverges/results.zip", "report.html"); !strings.Contains(got, "incomplete") {
		t.Errorf("the report on a failed sweep does not say what it lacks:\n%s", got)
	}
}

func fromArchive(t *testing.T, url, name string) string {
	body, _ := fetch(t, url, http.StatusOK)
	archive, err := zip.NewReader(strings.NewReader(body), int64(len(body)))
	must(t, err)
	content, err := fs.ReadFile(archive, name)
	must(t, err)
	return string(content)
}
