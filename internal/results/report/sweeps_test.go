package report

import (
	"encoding/json"
	"fmt"
	"math"
	"math/rand/v2"
	"testing"

	"handoff/internal/deferral"
	"handoff/internal/deferral/evaluate"
	"handoff/internal/deferral/evaluate/evaluatetest"
	"handoff/internal/deferral/stage"
	"handoff/internal/jobs/job"
	"handoff/internal/jobs/job/jobtest"
	"handoff/internal/pipeline/layout"
	"handoff/internal/rng"
)

type cell = evaluatetest.Cell

// madeUp is a sweep whose evaluations have finished.
type madeUp struct {
	spec    layout.ReportSpec
	results map[string]jobtest.Result
	nodes   []job.Node // the evaluate jobs
}

func check(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// with returns the sweep with a `report:` section.
func (m madeUp) with(settings layout.ReportSettings) madeUp {
	m.spec, _ = layout.Layout{Keys: m.spec.Keys, Points: m.spec.Points, Settings: settings}.ReportJob(m.nodes)
	return m
}

// addEvaluation adds the result of an evaluate job, and its inputs.
func (m *madeUp) addEvaluation(t testing.TB, key string, w *evaluatetest.World, spec evaluate.Spec) {
	m.results[key] = w.Files(spec)
	inputs := map[string]string{}
	for name, files := range w.Inputs() {
		inputs[name], m.results[key+"/"+name] = key+"/"+name, files
	}
	j, err := job.New(spec, job.Light, inputs)
	check(t, err)
	m.nodes = append(m.nodes, job.Node{Key: key, Job: j})
}

// runMaker makes up one seed of the point with that value: its evaluate job, and the names of its parts.
type runMaker func(t testing.TB, r *rand.Rand, value float64) (*evaluatetest.World, evaluate.Spec, layout.Evaluation)

func makeUp(t testing.TB, key string, values []float64, seeds int, makeRun runMaker) madeUp {
	m := madeUp{spec: layout.ReportSpec{Keys: []string{key}}, results: map[string]jobtest.Result{}}
	for _, value := range values {
		point := layout.Point{Label: fmt.Sprint(key, "=", value), Values: []string{fmt.Sprint(value)}}
		for seed := range int64(seeds) {
			w, spec, names := makeRun(t, rng.New(seed, point.Label).Rand(), value)
			names.Key = fmt.Sprint(value, "/", seed)
			m.addEvaluation(t, names.Key, w, spec)
			run := layout.Run{Seed: seed, Evaluations: []layout.Evaluation{names}}
			for i, name := range append(names.Stages[:1:1], names.Methods...) {
				run.Models = append(run.Models, layout.Model{Name: name, Train: m.addHistory(t, seed, i)})
			}
			point.Runs = append(point.Runs, run)
		}
		m.spec.Points = append(m.spec.Points, point)
	}
	return m
}

func (m madeUp) addHistory(t testing.TB, seed int64, model int) string {
	var h stage.History
	for epoch := range 20 {
		loss := (2 + float64(seed)/5) / math.Sqrt(float64(1+epoch+model))
		h.Epochs = append(h.Epochs, stage.Epoch{Loss: loss, LearningRate: 0.05 + 0.05*math.Cos(float64(epoch)/7), HoldoutAccuracy: new(1 - loss/4)})
	}
	data, err := json.Marshal(h)
	if err != nil {
		t.Fatal(err)
	}
	key := fmt.Sprint("train/", seed, "/", model)
	m.results[key] = jobtest.Result{stage.HistoryFile: data}
	return key
}

func (m madeUp) load(t testing.TB) *sweep {
	t.Helper()
	s, err := load(t.Context(), m.spec, jobtest.NewEnv(t, m.results), func(job.Progress) {})
	if err != nil {
		t.Fatal(err)
	}
	return s
}

// build returns the report's files, with its page.
func (m madeUp) build(t testing.TB) jobtest.Result {
	t.Helper()
	env := jobtest.NewEnv(t, m.results)
	if err := Build(t.Context(), m.spec, env, env, env.Report); err != nil {
		t.Fatal(err)
	}
	summary, err := DecodeSummary(env.Out[SummaryFile])
	if err != nil {
		t.Fatal(err)
	}
	page := Page{Summary: summary, Title: m.spec.Keys[0], ID: "0123", Config: "sweep:\n  " + m.spec.Keys[0] + ": []\n"}
	page.Read = func(name string) ([]byte, error) { return env.Out[name], nil }
	if env.Out["report.html"], err = page.Render(); err != nil {
		t.Fatal(err)
	}
	env.Out["terminal.txt"] = []byte(summary.Text())
	return env.Out
}

// specialist is a cascade whose later stages know only the classes below the swept value.
func specialist(stages int, rules ...string) runMaker {
	return func(t testing.TB, r *rand.Rand, known float64) (*evaluatetest.World, evaluate.Spec, layout.Evaluation) {
		w := evaluatetest.New(t, r, evaluatetest.Shape{Classes: 10, Holdout: 500, Calibration: 500, Test: 1500})
		knows := func(c cell) float64 { return min(1, max(0, known-float64(c.Label))) }
		spec := evaluate.Spec{Cascade: &evaluate.Cascade{}, Targets: []evaluate.Target{
			{MaxDeferral: new(0.2)}, {MinAccuracy: new(0.9)}, {Cost: new(0.05)},
		}}
		names := []string{"small", "large", "huge"}[:stages]
		for i, name := range names {
			spec.Cascade.Stages = append(spec.Cascade.Stages, w.AddModel(name, math.Pow(4, float64(i)), r, func(c cell) float64 {
				return 2 + float64(i)*(3*knows(c)-1.5)
			}))
		}
		for class := range int(known) {
			spec.Focus = append(spec.Focus, class)
		}
		for i, name := range rules {
			rule := evaluate.Rule{Name: name}
			if definition, _ := deferral.Lookup(name); definition.Trained() {
				for step := range stages - 1 {
					rule.Scores = append(rule.Scores, w.AddScores(fmt.Sprint(name, step), func(c cell) float64 {
						return knows(c) + r.NormFloat64()*float64(i*i)/40
					}))
				}
			}
			spec.Cascade.Rules = append(spec.Cascade.Rules, rule)
		}
		return w, spec, layout.Evaluation{Stages: names}
	}
}

// clinic has binary tasks, two groups, and an expert who is better on one of them.
func clinic(tasks, groups []string, methods ...string) runMaker {
	return func(t testing.TB, r *rand.Rand, size float64) (*evaluatetest.World, evaluate.Spec, layout.Evaluation) {
		w := evaluatetest.New(t, r, evaluatetest.Shape{Classes: 2, Tasks: tasks, Holdout: 300, Test: 1000})
		w.Data.Info.Groups = groups
		for row := range w.Data.Test.Len() {
			w.Data.Test.Groups = append(w.Data.Test.Groups, int32(row%2))
		}
		model := w.AddModel("model", 0, r, func(cell) float64 { return math.Log10(size) / 3 })
		expert := w.AddExpert("expert", func(c cell) int32 { return w.Answer(c, r.Float64() < 0.65+0.33*float64(c.Row%2)) })
		baseline := evaluate.Method{Candidates: []evaluate.Candidate{{Classifier: "model", MinusConfidence: true}}, TuneThreshold: true}
		spec := evaluate.Spec{Defer: &evaluate.Defer{Model: model, Expert: expert, Methods: []evaluate.Method{baseline}}}
		for i, name := range methods {
			scores := w.AddScores(fmt.Sprint(i), func(c cell) float64 { return 0.6 + 0.4*float64(c.Row%2) + r.NormFloat64()*float64(i)/20 })
			spec.Defer.Methods = append(spec.Defer.Methods, evaluate.Method{
				Candidates: []evaluate.Candidate{{Classifier: "model", Scores: scores, MinusConfidence: true}},
				Diagnostic: name == "group-oracle",
			})
		}
		return w, spec, layout.Evaluation{Stages: []string{"small", "expert"}, Methods: append([]string{"model-confidence"}, methods...)}
	}
}

func fourteenMethods() runMaker {
	return clinic([]string{"Cardiomegaly", "Pleural Effusion"}, []string{"no devices", "devices"},
		"lce", "cost-sensitive", "lsh", "compare-confidence", "learned-oracle", "group-oracle", "mixture-of-experts",
		"lce-two-step", "lce-impute", "one-vs-all", "realizable", "asymmetric-softmax", "triage")
}

// hostile is a sweep in which every name is markup, a formula or a path.
func hostile(t testing.TB) madeUp {
	return makeUp(t, "../<i>key</i>", []float64{10, 20}, 1, clinic(
		[]string{"@task|é α 中\x1b[2J"}, []string{"-group\n", "+50% & $#_{}~^"},
		`=HYPERLINK("x")`, `[\input{x}] <script>alert(1)</script> and a name far too long for any legend to hold in full`))
}
