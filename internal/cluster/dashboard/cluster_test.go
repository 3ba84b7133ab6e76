//go:build integration

package dashboard

import (
	"fmt"
	"mime"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/chromedp/chromedp"

	"handoff/internal/cluster"
	"handoff/internal/cluster/testserver"
	"handoff/internal/pipeline/layout"
)

// wide has 13 points, which share their models, and tables that are wider than a laptop.
const wide = `
name: wide
seeds: [1, 10]
device: cpu
data: {source: glyphs, glyphs: {train: 400, test: 200}, holdout: 100}
train: {epochs: 1, batch_size: 50, lr: 0.03}
models:
  small: {arch: linear}
  small-2: {arch: mlp, hidden: [8]}
cascade:
  models: [small, small-2]
  rules: [confidence, entropy, margin, random, relative-confidence, oracle-prob, oracle-onehot, oracle-selector, best-single]
report: {metric: area}
sweep: {models.small.cost: [1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13]}
`

// visit is a browser on the dashboard of a real cluster.
type visit struct {
	*browser
	handoff command
	home    string
}

func (v visit) value(expression string) string {
	v.t.Helper()
	text, err := chromedp.Run(v.tab, chromedp.Evaluate[string](expression))
	must(v.t, err)
	return text
}

// jobs returns the labels that the list of jobs shows.
func (v visit) jobs() string {
	return v.value("[...document.querySelectorAll('#jobs .name')].map(cell => cell.innerText).join('|')")
}

func (v visit) openJob(sweep, query string) {
	v.open(v.home + "sweeps/" + sweep + "/jobs?q=" + query)
	v.click("#jobs a")
	v.await(element("#label"))
}

func TestChromiumOnMinIOAndRedis(t *testing.T) {
	s3, redis, store := testserver.MinIO(t), testserver.StartRedis(t), "s3://"+testserver.Bucket+"/store"
	s3.Use(t)
	v := visit{browser: newBrowser(t), handoff: buildCommand(t)}
	v.handoff.env = []string{"HANDOFF_STORE=" + store, "HANDOFF_REDIS=" + redis.URL()}
	must(t, os.WriteFile(v.handoff.config, []byte(wide), 0o600))
	v.handoff.run(0, "submit", v.handoff.config)
	v.home = dashboardOf(t, v.handoff.start("coordinator", "--listen=127.0.0.1:0"))

	step := func(name string, check func(visit)) {
		t.Run(name, func(sub *testing.T) {
			v.t, v.handoff.t = sub, sub
			defer func() { v.t, v.handoff.t = t, t }()
			check(v)
		})
	}
	step("a waiting sweep has no time left", waitingSweep)
	v.handoff.start("worker", "--slots=2", "--threads=1")
	v.handoff.run(0, "wait", "wide")
	step("every verdict", everyVerdict)
	step("one model and seed", oneModelAndSeed)
	step("weights have names of their own", namedWeights)
	step("the menu after going back", menuAfterBack)
	step("tables scroll", scrollingTables)
	step("failed, retried and cached jobs", failedRetriedAndCached)
	step("a withdrawn report", func(v visit) {
		c, err := cluster.Open(t.Context(), cluster.Options{Store: store, Redis: redis.URL()})
		must(v.t, err)
		defer c.Close()
		withdrawnReport(v, c)
	})
	step("a long training to come", longTraining)
	v.checkConsole()
}

func waitingSweep(v visit) {
	v.open(v.home + "sweeps/wide")
	v.await(shows("#waiting", "none is connected"))
	v.check(shows("#left", "not known") + " && !" + shows("main", "took"))
	v.openJob("wide", "train+small+seed=1")
	v.check(shows("#why", "needs an input") + " && " + shows("main", "No attempt"))
}

func everyVerdict(v visit) {
	v.open(v.home + "sweeps/wide")
	v.await(shows("#tally", "13 verdicts") + " && " + element("#verdicts img[src*=forest]") + " && " + imagesLoaded)
	v.check(shows("#glossary", "Area is the mean accuracy") + " && " + shows("#glossary", "Bonferroni"))
	v.screenshot("forest")
	v.click("#words summary")
	for cost := 1; cost <= 13; cost++ {
		v.check(shows("#words", fmt.Sprintf("models.small.cost=%d:", cost)))
	}
}

func oneModelAndSeed(v visit) {
	v.open(v.home + "sweeps/wide/jobs")
	v.do(chromedp.SendKeys(chromedp.CSS("input[name=q]"), "small seed=1\r"))
	v.await("location.search.includes('seed')")
	const of = " small models.small.cost=1 seed=1"
	if got := v.jobs(); got != "train"+of+"|extract"+of {
		v.t.Errorf("the search finds %s", got)
	}
	v.do(chromedp.SendKeys(chromedp.CSS("select[name=kind]"), "t"))
	v.await("location.search.includes('kind=train')")
	if got := v.jobs(); got != "train"+of {
		v.t.Errorf("with a kind the search finds %s", got)
	}
	v.screenshot("search")
}

func namedWeights(v visit) {
	var names []string
	for _, model := range []string{"small+seed=1", "small+seed=10", "small-2+seed=1"} {
		v.openJob("wide", "train+"+model)
		_, header := fetch(v.t, v.value(element("#files a[href$='.safetensors']")+".href"), http.StatusOK)
		_, parameters, err := mime.ParseMediaType(header.Get("Content-Disposition"))
		must(v.t, err)
		name := parameters["filename"]
		for word := range strings.SplitSeq(model, "+") {
			if !strings.Contains(name, word) || filepath.Ext(name) != ".safetensors" || slices.Contains(names, name) {
				v.t.Errorf("the weights of %s download as %s, after %q", model, name, names)
			}
		}
		names = append(names, name)
	}
}

func menuAfterBack(v visit) {
	const menu = "select[name=point]"
	v.open(v.home + "sweeps/wide/results")
	v.do(chromedp.SendKeys(chromedp.CSS(menu), "m"))
	v.await(shows("#point h2", "cost=2"))
	v.holds("history.back()")
	v.await(shows("#point h2", "cost=1") + " && !location.search")
	v.await(element(menu) + ".selectedOptions[0].text === " + element("#point h2") + ".innerText")
}

func scrollingTables(v visit) {
	// At its far end a table still shows its labels at the left, and its last column at the right.
	const scrolls = `(table => {
		table.scrollIntoView();
		table.scrollLeft = table.scrollWidth;
		const box = table.getBoundingClientRect(), cells = table.querySelector("tr:last-child:has(td)").cells;
		const label = cells[0].getBoundingClientRect(), last = cells[cells.length - 1].getBoundingClientRect();
		const scrollbar = table.offsetHeight - table.clientHeight;
		return table.scrollLeft > 0 && scrollbar >= 8 && Math.abs(label.left - box.left) < 2 && last.right < box.right + 2 && last.left >= label.right;
	})`
	out := filepath.Join(v.handoff.dir, "out")
	v.handoff.run(0, "pull", "wide", "--out", out)
	for name, page := range map[string]struct{ address, table string }{
		"dashboard": {v.home + "sweeps/wide/results", "#across .table"},
		"report":    {"file://" + filepath.Join(out, "report.html"), ".scroll"},
	} {
		for _, width := range []int64{390, 1280} {
			v.do(chromedp.EmulateViewport(width, 800))
			v.open(page.address)
			v.check(scrolls + "(" + element(page.table) + ") && " + fitsWindow)
			v.windowshot(fmt.Sprint("table-", name, "-", width))
		}
	}
}

func failedRetriedAndCached(v visit) {
	v.handoff.run(3, "submit", v.handoff.config, "--wait", "--set=name=diverges", "--set=models.small.cost=1", "--set=models.small-2.train.lr=1e30")
	v.openJob("diverges", "train+small-2+seed=1")
	problem := v.value(element(".attempt .bad") + ".innerText")
	v.check(shows(".log", problem))
	v.click(".attempt a[href*='/logs/']")
	v.await("location.pathname.includes('/logs/') && " + shows("body", problem))

	v.openJob("diverges", "train+small+seed=1")
	v.check(shows("#why", "cached") + " && " + shows("#attempt-1 summary", "for another sweep"))
	v.screenshot("cached-job")

	v.handoff.run(0, "retry", "diverges")
	v.handoff.run(3, "wait", "diverges")
	v.open(v.home + "sweeps/diverges")
	v.await(shows("#failures", "attempts since the retry: 1"))
	v.check(shows("h1 + p", "ended") + " && !" + shows("h1 + p", "took"))
	v.openJob("diverges", "train+small-2+seed=1")
	v.check(shows("#attempt-1 summary", "before retry 1") + " && " + shows("#attempt-2 summary", "took") + " && !" + shows("#attempt-2 summary", "before"))
	v.screenshot("retried-job")
}

func withdrawnReport(v visit, c *cluster.Cluster) {
	ctx, l := v.t.Context(), c.Ledger()
	sweep, err := l.FindSweep(ctx, "wide")
	must(v.t, err)
	graph, err := l.Graph(ctx, sweep.ID)
	must(v.t, err)
	plan, err := layout.Decode(graph.Layout)
	must(v.t, err)
	report, err := l.Result(ctx, plan.Report)
	must(v.t, err)
	must(v.t, l.Withdraw(ctx, report))

	for _, page := range []string{"", "/results", "/jobs?q=report", "/jobs/" + plan.Report} {
		testserver.Eventually(v.t, page+" knows of the withdrawal", func() bool {
			v.open(v.home + "sweeps/wide" + page)
			return v.holds(shows("h1", "withdrawn"))
		})
		v.check(shows("#withdrawn", "handoff retry") + " && !" + element(":is(h1, h2, #jobs) .state.done") + " && !" + shows("main", "once every job has finished"))
	}
	v.screenshot("withdrawn")
	v.open(v.home)
	v.check(shows(fmt.Sprintf("[id='%s']", sweep.ID), "withdrawn"))
	v.handoff.run(0, "retry", "wide")
	v.handoff.run(0, "wait", "wide")
	v.open(v.home + "sweeps/wide")
	v.await(shows("h1", "done") + " && " + element("#tally") + " && !" + element("#withdrawn"))
}

// Both slots train the first model, whose speed says nothing of the second's.
func longTraining(v visit) {
	v.handoff.run(0, "submit", v.handoff.config, "--set=name=long", "--set=models.small.cost=1", "--set=seeds=[2, 3]",
		"--set=models.small.train.epochs=1000000", "--set=cases=[{name: a}, {name: b, models.small.arch: mlp}]",
		"--set=models.small-2.train.epochs=1000000")
	v.open(v.home + "sweeps/long")
	v.await(shows("#running .progress", " left"))
	v.check(shows("#left", "not known"))
	v.handoff.run(0, "cancel", "long")
}
