package jobs_test

import (
	"bytes"
	"fmt"
	"path/filepath"
	"strings"
	"testing"

	"handoff/internal/dataset/datatest"
	"handoff/internal/jobs/job"
	"handoff/internal/pipeline/config"
	"handoff/internal/pipeline/planner"
	"handoff/internal/rng"
)

// thirds writes a table whose best system is known. In the first third of the rows the label is the sign of
// x. In each of the others it is a coin that only one expert sees, and elsewhere the experts guess. So all
// three reach 2/3 alone, and 1 together. It also returns a long table of the same answers.
func thirds(t *testing.T) (text, long string) {
	draws := rng.New(0, "thirds").Rand()
	table, lines := []byte("id,x,north,south,region,label,ann,bob\n"), []byte("Expert;Answer;ID\n")
	for row := range 3000 {
		region, side := row%3, draws.IntN(2)
		answers := []int{side, draws.IntN(2), draws.IntN(2)}
		table = fmt.Appendf(table, "r%d,%f,%d,%d,%s,%d,%d,%d\n", row, float64(2*side-1)*(1+draws.Float64()), region%2, region/2,
			[]string{"plain", "north", "south"}[region], answers[region], answers[1], answers[2])
		lines = fmt.Appendf(lines, "Bob;%d;r%d\nAnn;%d;r%[2]d\n", answers[2], row, answers[1])
	}
	dir := t.TempDir()
	return `data: {source: csv, label: label, group: region, features: [x, north, south], test_size: 1000, holdout: 500, path: ` +
		datatest.Write(t, filepath.Join(dir, "thirds.csv"), table) + `}
train: {epochs: 15, batch_size: 50, optimizer: adam, lr: 0.02}
models: {net: {arch: mlp, hidden: [16]}}
experts: {ann: {kind: answers}, bob: {kind: answers, column: bob}}
`, datatest.Write(t, filepath.Join(dir, "long.csv"), lines)
}

// readings writes a table like that of the config team-readers.
func readings(t *testing.T) string {
	draws := rng.New(0, "readings").Rand()
	table := []byte("expert1,expert2,expert3,expert4,expert5,model_p0,model_p1,label\n")
	for range 200 {
		p, votes := draws.Float64(), 0
		for range 5 {
			answer := 0
			if draws.Float64() < p {
				answer = 1
			}
			table, votes = fmt.Appendf(table, "%d,", answer), votes+answer
		}
		table = fmt.Appendf(table, "%f,%f,%d\n", 1-p, p, votes/3)
	}
	return datatest.Write(t, filepath.Join(t.TempDir(), "readings.csv"), table)
}

func TestMethodsFindWhoIsBetterWhere(t *testing.T) {
	text, _ := thirds(t)
	o := runText(t, text+"defer: {model: net, methods: [lce, lce-two-step, one-vs-all, compare-confidence]}",
		"train.keep_epoch=best", "train.temperature_scaling=true")
	for _, alone := range []string{"model:net", "expert:ann", "expert:bob"} {
		near(t, o, alone, "accuracy", 2.0/3)
	}
	for _, method := range []string{"lce", "lce-two-step", "one-vs-all", "compare-confidence"} {
		near(t, o, method, "system_accuracy", 1)
		for _, expert := range []string{"ann", "bob"} {
			near(t, o, method, "share:"+expert, 1.0/3)
			near(t, o, method, "accuracy:"+expert, 1)
		}
	}
	near(t, o, "model-confidence", "system_accuracy", 5.0/6)
	near(t, o, "best-expert", "system_accuracy", 2.0/3)
	near(t, o, "random-expert", "system_accuracy", 2.0/3)
	near(t, o, "random-expert", "share:ann", 0.5)
}

func TestCapacitiesHoldAndAreWellSpent(t *testing.T) {
	text, _ := thirds(t)
	o := runText(t, text+"defer: {model: net, methods: [one-vs-all]}", "experts.ann.capacity=0.1", "experts.bob.capacity=0.2")
	for expert, capacity := range map[string]float64{"ann": 0.1, "bob": 0.2} {
		if share := o.mean("one-vs-all", "share:"+expert); share != capacity {
			t.Errorf("%s has the share %v, and the capacity %v", expert, share, capacity)
		}
		near(t, o, "one-vs-all", "accuracy:"+expert, 1)
	}
	near(t, o, "one-vs-all", "system_accuracy", 2.0/3+0.3/2)
}

func TestLongerCascadesEndInATeamOrACapacity(t *testing.T) {
	text, _ := thirds(t)
	for _, experts := range []string{"ann", "ann, bob"} {
		o := runText(t, text+"cascade: {models: [tiny, net, "+experts+"], rules: [confidence, chain-skip, combine], targets: [{max_deferral: 0.9}]}",
			"train.epochs=2", "models.tiny={arch: linear, cost: 0.01}", "models.net.cost=0.02", "experts.ann.capacity=0.1", "experts.ann.cost=1", "experts.bob.cost=1")
		for _, rule := range []string{"confidence", "chain-skip", "combine"} {
			if share, accuracy := o.mean(rule, "share:ann"), o.mean(rule, "system_accuracy"); !(share <= 0.1 && accuracy > 2.0/3) {
				t.Errorf("with %s, %s sends ann %v of the rows, and has the accuracy %v", experts, rule, share, accuracy)
			}
		}
	}
}

func TestALongTableReadsLikeColumns(t *testing.T) {
	text, long := thirds(t)
	text += "cascade: {models: [net, ann, bob], rules: [confidence]}"
	wide := runText(t, text, "train.epochs=1")
	fromLong := runText(t, text, "train.epochs=1", "experts.ann.file="+long, "experts.bob={kind: answers, file: "+long+", long: {row: id, name: BOB}}")
	if !bytes.Equal(wide.results["report"]["metrics.csv"], fromLong.results["report"]["metrics.csv"]) {
		t.Error("the two tables give different metrics")
	}
	if fromLong.warned("no expert reads") || !runText(t, text, "train.epochs=1", "experts.ann.file="+long).warned(`lines for "Bob", which no expert reads`) {
		t.Error("lines that nobody reads must be warned of, and no others")
	}
}

func TestAddingAnExpertChangesNoOther(t *testing.T) {
	text, _ := thirds(t)
	text += "defer: {model: net, methods: [model-confidence]}"
	two := []string{"train.epochs=1", "experts.bob={kind: classes, first: 1}"}
	before := runText(t, text, two...)
	after := runText(t, text, append(two, "experts.cy={kind: classes, first: 1}", "experts.di={kind: answers, column: bob}")...)
	for _, n := range before.plan.Graph.Nodes {
		if n.Job.Kind == "expert" && after.results[n.Key] == nil {
			t.Errorf("%s runs again", n.Label)
		}
	}
	answers := func(name string) []byte { return after.results["expert "+name+" seed=0"]["test.answers.npy"] }
	if len(answers("bob")) == 0 || bytes.Equal(answers("bob"), answers("cy")) {
		t.Error("two experts of the same skill have the same luck")
	}
}

func TestFewReadingsComeWithTheirCaveats(t *testing.T) {
	src, err := config.Shipped("team-readers")
	if err != nil {
		t.Fatal(err)
	}
	summary := string(runConfig(t, src, "seeds=[0]", "data.path="+readings(t)).results["report"]["report.json"])
	for _, want := range []string{"only 100 test rows", "majority of the experts"} {
		if !strings.Contains(summary, want) {
			t.Errorf("the report does not say %q", want)
		}
	}
}

func TestBadTeamsAreRefused(t *testing.T) {
	text, long := thirds(t)
	text += "defer: {model: net, methods: [lce]}"
	file := func(content string) string {
		return "experts.ann.file=" + datatest.Write(t, filepath.Join(t.TempDir(), "answers.csv"), []byte(content))
	}
	for override, want := range map[string]string{
		"expert={kind: classes, first: 1}":                 "give expert or experts, not both",
		"experts.net={kind: classes, first: 1}":            "experts.net: a model has this name too",
		"experts.ann.capacity=1.5":                         "experts.ann.capacity: 1.5 is too large",
		"experts.ann.capacity=-0.1":                        "experts.ann.capacity: -0.1 is too small",
		"experts.ann.answered=0":                           "needs the answers of ann on training rows",
		"experts.ann.column=anne":                          "experts.ann.column: ",
		"experts.cy={kind: answers, file: " + long + "}":   `unknown expert "cy"`,
		"cascade={models: [net, ann, bobb]}":               `did you mean "bob"`,
		"cascade={models: [net, ann, ann]}":                "cascade.models.2",
		"cascade={models: [net, ann, bob], rules: chain}":  "chain cannot choose among several experts",
		"defer.methods=[triage]":                           "triage cannot take several experts",
		"defer.methods=[{method: lce, name: 'expert:al'}]": "for a stage alone",
		file("id,expert,answer\nr1,ann,\nr2,bob,1\n"):      "needs the answers of ann on test rows",
		file("id,expert,answer\nr1,ann,1\nr1,ann,0\n"):     "already given another answer for r1",
		file("id,expert,answer\nr1,ann,1\nq,ann,0\n"):      `no row with the ID "q"`,
		file("row,expert,answer\n1,ann,1\n3000,bob,0\n"):   "count from 0 to 2999",
	} {
		sweep, err := config.Load(config.Source{Name: "sweep.yaml", Text: []byte(text)}, []string{override})
		if err == nil {
			_, err = planner.New(t.Context(), sweep, planner.Options{Device: job.CPU})
		}
		if err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s gave %v, want %q", override, err, want)
		}
	}
}
