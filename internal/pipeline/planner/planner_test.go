package planner

import (
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"handoff/internal/dataset/datatest"
	"handoff/internal/fault"
	"handoff/internal/jobs/job"
	"handoff/internal/pipeline/config"
)

const cascade = `data: {source: glyphs, glyphs: {train: 200, test: 50}}
models:
  small: {arch: linear}
  large: {arch: resnet8}
cascade: {models: [small, large], rules: [confidence, diff-01]}
`

const deferring = `data: {source: glyphs, glyphs: {train: 200, test: 50}}
models:
  net: {arch: mlp}
expert: {kind: classes, first: 5}
defer: {model: net, methods: [lce, lce-impute, compare-confidence]}
`

func TestMain(m *testing.M) {
	home, err := os.MkdirTemp("", "planner")
	if err != nil {
		panic(err)
	}
	defer os.RemoveAll(home)
	os.Setenv("HOME", home)
	os.Setenv("HANDOFF_CACHE", filepath.Join(home, "cache"))
	m.Run()
}

func planText(t *testing.T, device job.Device, text string, overrides ...string) (*Plan, error) {
	sweep, err := config.Load(config.Source{Name: "sweep.yaml", Text: []byte(text)}, overrides)
	if err != nil {
		return nil, err
	}
	return New(t.Context(), sweep, Options{Device: device})
}

// kinds returns the kind of each job, by key.
func kinds(t *testing.T, device job.Device, text string, overrides ...string) map[string]string {
	t.Helper()
	plan, err := planText(t, device, text, overrides...)
	if err != nil {
		t.Fatal(err)
	}
	byKey := map[string]string{}
	for _, n := range plan.Graph.Nodes {
		byKey[n.Key] = n.Job.Kind
	}
	return byKey
}

// added lists the kinds of the jobs that after has and before lacks.
func added(before, after map[string]string) string {
	maps.DeleteFunc(after, func(key, _ string) bool { return before[key] != "" })
	return strings.Join(slices.Sorted(maps.Values(after)), " ")
}

func TestAChangeAddsOnlyTheJobsThatItAffects(t *testing.T) {
	const oneModel = "evaluate extract posthoc report train"
	for text, changes := range map[string]map[string]string{
		cascade: {
			"name=other": "",
			"train={epochs: 10, lr: 1e-1, momentum: 0.9, weight_decay: 0.0001, precision: fp32, augment: []}": "",
			"train.micro_batch=128":                                           "",
			"models.unused={arch: resnet14}":                                  "",
			"data.label_noise.first=0":                                        "",
			"models.large.data.specialist={first: 2, keep_others: 1}":         "",
			"expert={kind: classes, first: 1}":                                "",
			"models.large.cost=20":                                            "evaluate report",
			"cascade.rules=[confidence, diff-01, entropy]":                    "evaluate report",
			"cascade.posthoc.epochs=3":                                        "evaluate posthoc report",
			"models.large.train.temperature_scaling=true":                     "evaluate extract posthoc report",
			"models.large.train.lr=0.2":                                       oneModel,
			"models.large.train.micro_batch=8":                                oneModel,
			"models.large.data.specialist.first=2":                            oneModel,
			"sweep.models.large.arch=[resnet8, resnet14]":                     oneModel,
			"seeds=[0, 1]":                                                    "evaluate extract extract posthoc report split train train",
			"models={small: {arch: Linear}, large: {arch: resnet8}}":          "",
			"data={glyphs: {test: 50, train: 200, size: 16}, source: glyphs}": "",
		},
		deferring: {
			"defer.methods.0={method: lce, alpha: 1}":        "",
			"defer.methods.0={method: lce, name: joint}":     "report",
			"defer.methods.0={method: lce, alpha: [1, 0.5]}": "evaluate extract report train",
			"expert.redraw=1": "evaluate expert report",
			// The plain classifier stays. The expert's model is extracted with and without the training rows.
			"expert.first=6": "evaluate expert extract extract extract extract report train train train",
		},
	} {
		before := kinds(t, job.CPU, text)
		for change, want := range changes {
			if got := added(before, kinds(t, job.CPU, text, change)); got != want {
				t.Errorf("%s adds %q, want %q", change, got, want)
			}
		}
	}
}

func TestKeysIgnoreNamesAndPaths(t *testing.T) {
	renamed := strings.NewReplacer("small", "a", "large", "b").Replace(cascade)
	mnist := func() string { return "data={source: mnist, path: " + datatest.MNIST(t, 60, 20) + "}" }
	if got := added(kinds(t, job.CPU, cascade, mnist()), kinds(t, job.CPU, renamed, mnist())); got != "report" {
		t.Errorf("other names and another folder add %q, want the report alone", got)
	}
}

func TestKeysCoverDeviceAndPrecision(t *testing.T) {
	const want = "evaluate extract extract posthoc report train train"
	fp32 := func() map[string]string { return kinds(t, job.CUDA, cascade, "train.precision=fp32") }
	if device, precision := added(kinds(t, job.CPU, cascade), fp32()), added(kinds(t, job.CUDA, cascade), fp32()); device != want || precision != want {
		t.Errorf("the device adds %q and the precision %q, want %q", device, precision, want)
	}
}

func TestEveryShippedConfigPlansWithoutItsData(t *testing.T) {
	for _, entry := range config.Catalogue() {
		src, err := config.Shipped(entry.Name)
		if err != nil {
			t.Fatal(err)
		}
		sweep, err := config.Load(src, nil)
		if err != nil {
			t.Fatal(err)
		}
		generated := slices.Contains([]string{"glyphs", "gaussians"}, sweep.Points[0].Data.Source)
		for i := range sweep.Points {
			if data := &sweep.Points[i].Data; data.Source == "fashion-mnist" { // a system package may hold it
				data.Path = filepath.Join(t.TempDir(), "absent")
			}
		}
		plan, err := New(t.Context(), sweep, Options{Device: job.CUDA, AllowAbsent: true})
		if err != nil {
			t.Errorf("%s: %v", entry.Name, err)
			continue
		}
		if plan.Provisional == generated || plan.Graph.Name != entry.Name || len(plan.Graph.Nodes) < 6 {
			t.Errorf("%s is named %s, has %d jobs, and provisional is %v", entry.Name, plan.Graph.Name, len(plan.Graph.Nodes), plan.Provisional)
		}
	}
}

func TestRefusals(t *testing.T) {
	cifar := "data={source: cifar10, path: " + datatest.CIFAR10(t, 50, 20) + "}"
	votes := "expert={kind: votes, file: " + datatest.Votes(t, 20, 10) + "}"
	short := "expert={kind: votes, file: " + datatest.Votes(t, 19, 10) + "}"
	junk := datatest.Write(t, filepath.Join(t.TempDir(), "w.safetensors"), []byte("PK not weights"))
	table := func(name, text string) string {
		return datatest.Write(t, filepath.Join(t.TempDir(), name), []byte(text))
	}
	labels := "data={source: labels, group: site, path: " + table("l.csv", "label,site,doctor\n0,a,0\n1,b,1\n0,a,1\n1,b,1\n") + "}"
	theirs := "models.net={predictions: " + table("p.csv", "0.1\n0.9\n0.2\n0.7\n") + "}"
	for _, c := range []struct {
		text    string
		changes []string
		want    string
	}{
		{cascade, []string{"data.holdout=0"}, "sweep.yaml:5: cascade.rules.1: the rule diff-01 needs held-out rows"},
		{cascade, []string{"train.schedule=anneal"}, "--set train.schedule=anneal: models.small.train.schedule: anneal needs milestones"},
		{cascade, []string{"models.small.arch=textcnn"}, "textcnn takes text, but the data is images"},
		{cascade, []string{"models.large.data.specialist.first=11"}, "the data has 10 classes"},
		{cascade, []string{"models.large.weights=" + junk}, "w.safetensors"},
		{cascade, []string{"data={source: gaussians}", "train.augment=[flip]"}, "applies to images alone"},
		{deferring, []string{"defer.methods=[lsh]"}, "lsh is for two classes, and the data has 10"},
		{deferring, []string{"defer.methods=[{method: one-vs-all, alpha: 1}]"}, "alpha: does not apply to one-vs-all"},
		{deferring, []string{"defer.methods=[{method: model-confidence, tune_for: auroc}]"}, "auroc is for two classes"},
		{cascade, []string{"cascade.targets={cost: 0.1}", "data.calibration=0"}, "cascade.targets: need calibration rows"},
		{cascade, []string{cifar, votes, "cascade.models.1=expert"}, "diff-01 needs the expert's answers on holdout rows"},
		{cascade, []string{cifar, votes, "cascade={models: [small, expert], rules: entropy, targets: {cost: 0.1}}"}, "answers on calibration rows"},
		{deferring, []string{"defer.methods=[{method: lce, tune_for: accuracy}]"}, "tune_for: has no effect"},
		{deferring, []string{"defer.negative=0"}, "the data has no groups"},
		{deferring, []string{cifar, votes, "data.votes_file=" + junk}, "differs from data.votes_file"},
		{deferring, []string{labels, theirs, "expert={kind: groups, column: doctor, accuracy: {a: 1}}", "defer.methods=[]"}, "differs from data.group"},
		{deferring, []string{labels, theirs, "expert={kind: answers, column: doctor}", "defer.methods=group-oracle"}, "group-oracle needs the expert's answers on training rows"},
		{deferring, []string{"defer.negative=cat"}, `"cat" is not a class`},
		{deferring, []string{"expert.answered=0"}, "expert.answered is 0"},
		{deferring, []string{"expert={kind: answers}"}, "the data has no answers"},
		{deferring, []string{cifar, votes}, "lce needs the expert's answers on train rows"},
		{deferring, []string{cifar, short}, "expert.file: "},
		{deferring, []string{cifar, votes, "defer.methods=[group-oracle]"}, "or data with groups"},
	} {
		if _, err := planText(t, job.CPU, c.text, c.changes...); !fault.IsInput(err) || !strings.Contains(err.Error(), c.want) {
			t.Errorf("%v:\n got %v\nwant %s", c.changes, err, c.want)
		}
	}
}

func TestTheDecimalMarkReachesPredictions(t *testing.T) {
	dir := t.TempDir()
	labels := datatest.Write(t, filepath.Join(dir, "labels.csv"), []byte("label\n0\n1\n"))
	logits := datatest.Write(t, filepath.Join(dir, "logits.csv"), []byte("p0;p1\n1,234;2,345\n3,456;4,567\n"))
	text := "data: {source: labels, path: " + labels + "}\nmodels: {a: &m {predictions: " + logits + "}, b: *m}\ncascade: {models: [a, b]}"
	if _, err := planText(t, job.CPU, text); err == nil || !strings.Contains(err.Error(), "set data.decimal") {
		t.Errorf("without the setting: %v", err)
	}
	if _, err := planText(t, job.CPU, text, "data.decimal=comma"); err != nil {
		t.Error(err)
	}
}

func TestExplainFindsTheNearestJob(t *testing.T) {
	node := func(key, spec, input string) job.Node {
		return job.Node{Key: key, Job: job.Job{Spec: []byte(spec), Inputs: map[string]string{"data": input}}}
	}
	cached := []job.Node{node("", `{"arch":"mlp","train":{"lr":1}}`, "x"), node("", `{"arch":"resnet8","seed":1,"train":{"lr":2}}`, "y")}
	got := Explain([]job.Node{
		node("rate", `{"arch":"resnet8","seed":1,"train":{"lr":3}}`, "y"),
		node("extra", `{"arch":"mlp","train":{"lr":1,"augment":["flip"]}}`, "x"),
		node("data", `{"arch":"mlp","train":{"lr":1}}`, "z"),
	}, cached)
	want := map[string]string{"rate": "train.lr is 3, not 2", "extra": `train.augment is ["flip"], not unset`, "data": "other input: data"}
	if diff := cmp.Diff(want, got); diff != "" {
		t.Error(diff)
	}
}

// BenchmarkPlan plans about 10,000 jobs.
func BenchmarkPlan(b *testing.B) {
	seeds := make([]string, 1430)
	for i := range seeds {
		seeds[i] = strconv.Itoa(i)
	}
	for b.Loop() {
		sweep, err := config.Load(config.Source{Name: "sweep.yaml", Text: []byte(cascade)}, []string{"seeds=[" + strings.Join(seeds, ",") + "]"})
		if err != nil {
			b.Fatal(err)
		}
		plan, err := New(b.Context(), sweep, Options{Device: job.CPU})
		if err != nil {
			b.Fatal(err)
		}
		b.ReportMetric(float64(len(plan.Graph.Nodes)), "jobs")
	}
}
