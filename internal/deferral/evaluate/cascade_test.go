package evaluate_test

import (
	"encoding/json"
	"math"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"handoff/internal/dataset/datatest"
	"handoff/internal/deferral/evaluate"
	"handoff/internal/deferral/evaluate/evaluatetest"
	"handoff/internal/deferral/stage"
	"handoff/internal/fault"
	"handoff/internal/format/npy"
	"handoff/internal/jobs/job/jobtest"
	"handoff/internal/rng"
)

type (
	cell  = evaluatetest.Cell
	shape = evaluatetest.Shape
)

func near[T ~float64](t *testing.T, what string, got T, want, tolerance float64) {
	t.Helper()
	if !(math.Abs(float64(got)-want) <= tolerance) {
		t.Errorf("%s is %v, want %v", what, got, want)
	}
}

func skill(level float64) func(cell) float64 { return func(cell) float64 { return level } }

func cascade(rules []evaluate.Rule, stages ...evaluate.Stage) evaluate.Spec {
	return evaluate.Spec{Cascade: &evaluate.Cascade{Stages: stages, Rules: rules}}
}

// TestReferenceValues needs the CIFAR-10 test predictions of two real networks, in weak.npy,
// densenet.npy and labels.npy. The expected values were computed with NumPy in float64.
func TestReferenceValues(t *testing.T) {
	folder := datatest.Real(t, "cifar10-predictions")
	read := func(name string) []float64 {
		array, err := npy.ReadFile(filepath.Join(folder, name+".npy"))
		if err != nil {
			t.Fatal(err)
		}
		return array.Float64s()
	}
	want := map[string][]float64{
		"confidence":          {0.88920, 0.91080, 0.92710, 0.95870, 0.96684, 0.96680, 0.95625},
		"entropy":             {0.88920, 0.90950, 0.92720, 0.95850, 0.96680, 0.96680, 0.95627},
		"random":              {0.88920, 0.89308, 0.89696, 0.91248, 0.95904, 0.96680, 0.92800},
		"relative-confidence": {0.88920, 0.91180, 0.92840, 0.95700, 0.96140, 0.96680, 0.95312},
		"oracle-prob":         {0.88920, 0.93920, 0.97540, 0.97670, 0.97670, 0.96680, 0.97272},
		"oracle-selector":     {0.88920, 0.93920, 0.97540, 0.97670, 0.97670, 0.96680, 0.97272},
		"oracle-onehot":       {0.88920, 0.93920, 0.97680, 0.97680, 0.97680, 0.96680, 0.97291},
	}
	labels, r := read("labels"), rng.New(0, "reference").Rand()
	order := r.Perm(len(labels))
	w := evaluatetest.New(t, r, shape{Classes: 10, Test: len(labels)})
	for row, from := range order {
		w.Data.Test.Labels[row] = int32(labels[from])
	}
	var stages []evaluate.Stage
	for _, name := range []string{"weak", "densenet"} {
		p := read(name)
		stages = append(stages, w.AddStage(name, 0, func(c cell) []float64 { return p[10*order[c.Row]:][:10] }))
	}
	for _, m := range w.Evaluate(cascade(evaluatetest.UntrainedRules(), stages...)).Tasks[0].Methods {
		for i, step := range []int{0, 5, 10, 30, 90, 100} {
			near(t, m.Rule, m.ByRate[step].Accuracy, want[m.Rule][i], 1e-5)
		}
		near(t, m.Rule+"'s area", m.Value("area"), want[m.Rule][6], 1e-5)
	}
}

func TestRowOrderChangesNoCurve(t *testing.T) {
	const rows = 97
	curves := func(order []int) string {
		w := evaluatetest.New(t, rng.New(1, "labels").Rand(), shape{Classes: 2, Test: rows})
		labels := slices.Clone(w.Data.Test.Labels)
		for row, from := range order {
			w.Data.Test.Labels[row] = labels[from]
		}
		var stages []evaluate.Stage
		for i, name := range []string{"a", "b", "c"} {
			stages = append(stages, w.AddStage(name, float64(i+1), func(c cell) []float64 {
				p := float64(rng.New(1, name).At(uint64(order[c.Row]))%5) / 4
				return []float64{1 - p, p}
			}))
		}
		var all []any
		for _, m := range w.Evaluate(cascade(evaluatetest.UntrainedRules(), stages...)).Tasks[0].Methods {
			all = append(all, m.ByRate, m.ByCost, m.Metrics)
		}
		text, err := json.Marshal(all)
		if err != nil {
			t.Fatal(err)
		}
		return string(text)
	}
	r := rng.New(1, "order").Rand()
	if first, second := curves(r.Perm(rows)), curves(r.Perm(rows)); first != second {
		t.Error("two orders of the same rows give different curves")
	}
}

func TestThreeStagesByCost(t *testing.T) {
	r := rng.New(2, "three").Rand()
	w := evaluatetest.New(t, r, shape{Classes: 4, Test: 200})
	stages := []evaluate.Stage{w.AddModel("a", 1, r, skill(1)), w.AddModel("b", 99, r, skill(2)), w.AddModel("c", 8, r, skill(3))}
	stages[1].Cost = 3
	// Half of the rows leave the first stage before any leaves the second.
	trained := evaluate.Rule{Name: "diff-01", Scores: []string{
		w.AddScores("ab", func(c cell) float64 { return float64(c.Row % 2) }),
		w.AddScores("bc", func(cell) float64 { return 0.5 }),
	}}
	task := w.Evaluate(cascade(append(evaluatetest.UntrainedRules()[1:], trained), stages...)).Tasks[0]
	if task.Methods[task.Baseline].Rule != "confidence" {
		t.Error("the baseline did not run")
	}
	for _, m := range task.Methods {
		near(t, m.Rule+"'s least cost", m.ByCost[0].RelativeCost, 1.0/8, 1e-12)
		near(t, m.Rule+"'s middle cost", m.ByCost[50].RelativeCost, 6.5/8, 1e-12)
		near(t, m.Rule+"'s highest cost", m.ByRate[100].RelativeCost, 12.0/8, 1e-12)
		near(t, m.Rule+"'s last accuracy", m.ByRate[100].Accuracy, float64(task.Stages[2].Value("accuracy")), 1e-12)
		if area := float64(m.Value("area")); !(area <= task.Ceiling) {
			t.Errorf("%s has area %v, above the ceiling %v", m.Rule, area, task.Ceiling)
		}
	}
	shares := task.Methods[len(task.Methods)-1].ByRate[75].Shares
	if want := []evaluate.Number{0.25, 0, 0.75}; !slices.Equal(shares, want) {
		t.Errorf("at rate 0.75 the stages answer %v, want %v", shares, want)
	}
}

func TestConfidences(t *testing.T) {
	w := evaluatetest.New(t, rng.New(3, "").Rand(), shape{Classes: 2, Test: 4})
	w.Data.Test.Labels = []int32{0, 1, 1, 1}
	first := w.AddStage("a", 0, func(cell) []float64 { return []float64{0.75, 0.25} })
	spec := cascade(nil, first, w.AddExpert("b", func(c cell) int32 { return w.Answer(c, c.Row != 3) }))
	spec.Focus = []int{1}
	task := w.Evaluate(spec).Tasks[0]
	if got, want := task.Confidences.Calibration[7], (evaluate.CalibrationBin{Rows: 4, Wrong: 3, Mended: 2}); got != want {
		t.Errorf("the bin of 0.75 is %+v, want %+v", got, want)
	}
	// p2[y] - p1[y] is 0.75 on two rows of class 1, and -0.25 on the third.
	if gains := task.Confidences.Groups[1].Histograms[3]; gains[17] != 2 || gains[7] != 1 {
		t.Errorf("the gains of class 1 are counted as %v", gains)
	}
	if task.Methods[0].ByRate[50].RelativeCost.Defined() {
		t.Error("stages without costs have a relative cost")
	}
}

func TestResultSurvivesStorage(t *testing.T) {
	r := rng.New(4, "stored").Rand()
	w := evaluatetest.New(t, r, shape{Classes: 3, Calibration: 5, Test: 30})
	spec := cascade(evaluatetest.UntrainedRules(), w.AddModel("a", 0, r, skill(1)), w.AddModel("b", 0, r, skill(2)))
	spec.Targets = []evaluate.Target{{MaxDeferral: new(0.1)}}
	read, err := evaluate.ReadResult(t.Context(), jobtest.NewEnv(t, map[string]jobtest.Result{"e": w.Files(spec)}), "e")
	if err != nil {
		t.Fatal(err)
	}
	got, want := read.Tasks[0].Methods[1], w.Evaluate(spec).Tasks[0].Methods[1]
	if !slices.Equal(got.Influence, want.Influence) || !slices.Equal(got.Metrics, want.Metrics) || got.Threshold.Defined() {
		t.Errorf("read %+v, want %+v", got, want)
	}
	if threshold := got.Points[0].Threshold; !math.IsInf(float64(threshold), 1) {
		t.Errorf("five calibration rows give the threshold %v, want +Inf", threshold)
	}
}

func TestRefusals(t *testing.T) {
	r := rng.New(5, "refusals").Rand()
	w := evaluatetest.New(t, r, shape{Classes: 3, Test: 10})
	a, b := w.AddModel("a", 1, r, skill(1)), w.AddModel("b", 2, r, skill(2))
	other := evaluatetest.New(t, r, shape{Classes: 3, Test: 11})
	other.AddModel("long", 1, r, skill(1))
	w.Env.In["long"] = other.Env.In["long"]
	nan := w.AddStage("nan", 1, func(cell) []float64 { return []float64{0, math.NaN(), 1} })
	silent := w.AddExpert("silent", func(cell) int32 { return -1 })
	two := cascade(nil, a, b).Cascade
	byAUROC := evaluate.Method{Candidates: []evaluate.Candidate{{Classifier: "a"}}, Objective: evaluate.AUROC}
	for want, spec := range map[string]evaluate.Spec{
		"two or more stages":       cascade(nil, a),
		`no rule "best"`:           cascade([]evaluate.Rule{{Name: "best"}}, a, b),
		"0 sets of scores":         cascade([]evaluate.Rule{{Name: "diff-01"}}, a, b),
		"shape [11 1 3]":           cascade(nil, a, evaluate.Stage{Input: "long"}),
		"NaN":                      cascade(nil, a, nan),
		"no test row":              cascade(nil, a, silent),
		`negative class "neither"`: {Cascade: two, Negative: "neither"},
		"need calibration rows":    {Cascade: two, Targets: []evaluate.Target{{Cost: new(0.1)}}},
		"exactly one of":           {Cascade: two, Targets: []evaluate.Target{{}}},
		"lack an answer":           deferTo(a, b, scored(silent, w.AddScores("scores", skill(0)))),
		"needs two classes":        {Defer: &evaluate.Defer{Model: a, Expert: b, Methods: []evaluate.Method{byAUROC}}},
	} {
		if _, err := w.Try(spec); !fault.IsFinal(err) || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want a final error about %q", err, want)
		}
	}
}

// BenchmarkUntrainedRules evaluates the largest inputs that the manual names.
func BenchmarkUntrainedRules(b *testing.B) {
	for name, size := range map[string]shape{
		"1000-classes": {Classes: 1000, Test: 50_000},
		"million-rows": {Classes: 10, Test: 1_000_000},
		"binary":       {Classes: 2, Test: 1_000_000},
	} {
		b.Run(name, func(b *testing.B) {
			r := rng.New(0, name).Rand()
			w := evaluatetest.New(b, r, size)
			spec := cascade(evaluatetest.UntrainedRules(), w.AddModel("a", 1, r, skill(2)), w.AddModel("b", 9, r, skill(3)))
			for b.Loop() {
				w.Files(spec)
			}
		})
	}
}

func TestAdviceDistrustsARuleThatMayHaveLearntTheHeldOutRows(t *testing.T) {
	w := evaluatetest.New(t, rng.New(6, "").Rand(), shape{Classes: 3, Holdout: 100, Test: 100})
	small := w.AddExpert("small", func(c cell) int32 { return w.Answer(c, c.Row >= 20) })
	large := w.AddExpert("large", func(c cell) int32 { return c.Label })
	small.Cost, large.Cost = 1, 10
	memorised := w.AddScores("memorised", func(c cell) float64 { return count(c.Split == stage.Holdout && c.Row < 20) })
	own := evaluate.Rule{Name: "mine", Own: true, Scores: []string{memorised}}
	advice := w.Evaluate(cascade([]evaluate.Rule{own, {Name: "best-single"}}, small, large)).Tasks[0].Advise()
	near(t, "the accuracy of the advised policy", advice[0].Test.Accuracy, 1, 0)
}
