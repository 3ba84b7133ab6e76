package evaluate_test

import (
	"math"
	"math/rand/v2"
	"path/filepath"
	"reflect"
	"slices"
	"testing"

	"handoff/internal/dataset/datatest"
	"handoff/internal/deferral"
	"handoff/internal/deferral/evaluate"
	"handoff/internal/deferral/evaluate/evaluatetest"
	"handoff/internal/format/npy"
	"handoff/internal/jobs/job/jobtest"
	"handoff/internal/rng"
)

// specialists returns a model, and three experts who each know two of six classes and are wrong on the others.
func specialists(w *evaluatetest.World, r *rand.Rand) *evaluate.Cascade {
	c := &evaluate.Cascade{Team: 3, Stages: []evaluate.Stage{w.AddModel("model", 0, r, func(cell) float64 { return 2 })}}
	for i, name := range []string{"a", "b", "c"} {
		s := w.AddExpert(name, func(c cell) int32 { return w.Answer(c, int(c.Label)/2 == i) })
		s.Name = name
		c.Stages = append(c.Stages, s)
	}
	return c
}

func TestChainSkipChoosesAmongExpertsByTheProbabilities(t *testing.T) {
	r := rng.New(1, "").Rand()
	w := evaluatetest.New(t, r, shape{Classes: 6, Holdout: 2000, Test: 4000})
	c := specialists(w, r)
	c.Rules = []evaluate.Rule{{Name: "confidence"}, {Name: "chain-skip"}}
	task := w.Evaluate(evaluate.Spec{Cascade: c}).Tasks[0]

	// Sending each row to the expert for its likeliest pair of classes gains on the model, where one expert cannot.
	alone, one, team := task.Stages[0].Value("accuracy"), task.Methods[0].Value("system_accuracy"), task.Methods[1].Value("system_accuracy")
	if !(team > alone+0.03 && team > one+0.03) {
		t.Errorf("the model has %v, with one expert %v, and with all %v", alone, one, team)
	}
}

func TestNoPolicyPassesACapacityOrReadsATestLabel(t *testing.T) {
	r := rng.New(2, "").Rand()
	w := evaluatetest.New(t, r, shape{Classes: 6, Holdout: 500, Calibration: 500, Test: 1000})
	c, capacities := specialists(w, r), []float64{1, 0.05, 0, 0.29}
	for i := 1; i < len(capacities); i++ {
		c.Stages[i].Capacity, c.Stages[i].Cost = &capacities[i], float64(i)
	}
	for _, name := range []string{"confidence", "random", "chain-skip", "best-single", "combine"} {
		c.Rules = append(c.Rules, evaluate.Rule{Name: name})
	}
	spec := evaluate.Spec{Cascade: c, Targets: []evaluate.Target{{MaxDeferral: new(0.5)}}}
	before := w.Evaluate(spec).Tasks[0]
	slices.Reverse(w.Data.Test.Labels)
	after, most := w.Evaluate(spec).Tasks[0], make([]float64, len(capacities))
	for i, m := range before.Methods {
		for k, choice := range append(m.Frontier, m.Points[0].Choice, *m.Own) {
			for stage, share := range choice.Test.Shares {
				most[stage] = max(most[stage], float64(share))
			}
			other := after.Methods[i]
			if !reflect.DeepEqual(choice.Fitted, append(other.Frontier, other.Points[0].Choice, *other.Own)[k].Fitted) {
				t.Fatalf("policy %d of %s depends on the test labels", k, m.Rule)
			}
		}
	}
	for stage, capacity := range capacities {
		near(t, "the largest share of "+c.Stages[stage].Input, evaluate.Number(most[stage]), capacity, 1e-12)
	}
}

func TestUnansweredRowsDoNotFlatter(t *testing.T) {
	for name, c := range map[string]struct {
		modelRight, expertRight func(row int) bool
		want                    float64
	}{
		"a gain counts only where it was seen": {func(row int) bool { return row/10%2 == 0 }, func(int) bool { return true }, 0.1 + 0.9*0.5},
		"a loss counts on all the rows":        {func(int) bool { return true }, func(row int) bool { return row/10%4 == 0 }, 0.25},
	} {
		w := evaluatetest.New(t, rng.New(3, "").Rand(), shape{Classes: 3, Holdout: 400, Calibration: 400, Test: 400})
		model := w.AddExpert("model", func(at cell) int32 { return w.Answer(at, c.modelRight(at.Row)) })
		rare := w.AddExpert("rare", func(at cell) int32 {
			if at.Row%10 != 0 {
				return -1
			}
			return w.Answer(at, c.expertRight(at.Row))
		})
		rare.Name = "rare"
		spec := deferTo(model, rare, evaluate.Method{
			Candidates: []evaluate.Candidate{{Classifier: "model", Lottery: true}}, Threshold: &deferral.Threshold{Value: math.Inf(-1)},
		})
		spec.Defer.Others = []evaluate.Stage{w.AddExpert("wrong", func(at cell) int32 { return w.Answer(at, false) })}
		task := w.Evaluate(spec).Tasks[0]
		m := task.Methods[0]
		near(t, name, m.Value("system_accuracy"), c.want, 1e-12)
		near(t, name+", on the curve", m.ByRate[evaluate.Steps].Accuracy, c.want, 1e-12)
		near(t, "the unanswered share", m.Value("unanswered"), 0.9, 1e-12)
		near(t, "the rows of the expert alone", task.Stages[1].Value("answered"), 40, 0)
		near(t, "the expert alone", task.Stages[1].Value("accuracy"), float64(m.Value("accuracy:rare")), 1e-12)
	}
}

// With an expert who is right on 80% and a calibrated model, Bayes' rule is the best that can be done.
func TestCombineReachesBayesRule(t *testing.T) {
	r := rng.New(4, "").Rand()
	w := evaluatetest.New(t, r, shape{Classes: 2, Holdout: 4000, Test: 20000})
	model := w.AddStage("model", 1, func(c cell) []float64 {
		x := r.NormFloat64() + float64(2*c.Label-1)
		p := 1 / (1 + math.Exp(-6*x)) // three times too sure
		return []float64{1 - p, p}
	})
	expert := w.AddExpert("expert", func(c cell) int32 { return w.Answer(c, r.Float64() < 0.8) })
	task := w.Evaluate(evaluate.Spec{Cascade: &evaluate.Cascade{Stages: []evaluate.Stage{model, expert}, Rules: []evaluate.Rule{{Name: "combine"}}}}).Tasks[0]
	phi, shift := func(z float64) float64 { return math.Erfc(-z/math.Sqrt2) / 2 }, math.Log(4)/2
	near(t, "the combined accuracy", task.Methods[1].ByRate[evaluate.Steps].Accuracy, 0.8*phi(1+shift)+0.2*phi(1-shift), 0.008)
}

func TestCombineOnCIFAR10H(t *testing.T) {
	dir := datatest.Real(t, ".")
	read := func(name string) []float64 {
		a, err := npy.ReadNamed(filepath.Join(dir, name))
		if err != nil {
			t.Fatal(err)
		}
		return a.Float64s()
	}
	labels, votes := read("cifar10-predictions/labels.npy"), read("cifar10h/cifar10h-counts.npy")
	for file, want := range map[string]float64{"weak.npy": 0.966, "densenet.npy": 0.979} {
		const draws = 5
		var mean evaluate.Number
		p := read("cifar10-predictions/" + file)
		for seed := range int64(draws) {
			r := rng.New(seed, "").Rand()
			w, order := evaluatetest.New(t, r, shape{Classes: 10, Holdout: 5000, Test: 5000}), r.Perm(10000)
			for i := range 5000 {
				w.Data.Holdout.Labels[i], w.Data.Test.Labels[i] = int32(labels[order[i]]), int32(labels[order[5000+i]])
			}
			model := w.AddStage("model", 1, func(c cell) []float64 { return p[10*order[c.ID]:][:10] })
			expert := w.AddExpert("expert", func(c cell) int32 {
				var ballot []int32
				for class, n := range votes[10*order[c.ID]:][:10] {
					ballot = append(ballot, slices.Repeat([]int32{int32(class)}, int(n))...)
				}
				return ballot[r.IntN(len(ballot))]
			})
			cascade := &evaluate.Cascade{Stages: []evaluate.Stage{model, expert}, Rules: []evaluate.Rule{{Name: "combine"}}}
			mean += w.Evaluate(evaluate.Spec{Cascade: cascade}).Tasks[0].Methods[1].ByRate[evaluate.Steps].Accuracy / draws
		}
		t.Log(file, mean)
		near(t, file, mean, want, 0.004)
	}
}

// The model is wrong on the first 40 of 100 rows, which have the highest scores, and the expert is always
// right. So the accuracy rises from 0.6 with the deferral rate, until the capacity is full.
func TestADiagnosticKeepsItsCurveUnderACapacity(t *testing.T) {
	w := evaluatetest.New(t, rng.New(5, "").Rand(), shape{Classes: 3, Holdout: 100, Test: 100})
	model := w.AddExpert("model", func(c cell) int32 { return w.Answer(c, c.Row >= 40) })
	expert := w.AddExpert("expert", func(c cell) int32 { return c.Label })
	model.Cost, expert.Cost, expert.Capacity = 1, 5, new(0.2)
	deployable := scored(model, w.AddScores("scores", func(c cell) float64 { return 9.5 - float64(c.Row) }))
	diagnostic := deployable
	diagnostic.Diagnostic = true
	stored := jobtest.NewEnv(t, map[string]jobtest.Result{"e": w.Files(deferTo(model, expert, deployable, diagnostic))})
	result, err := evaluate.ReadResult(t.Context(), stored, "e")
	if err != nil {
		t.Fatal(err)
	}
	for _, m := range result.Tasks[0].Methods {
		near(t, "the area", m.Value("area"), 0.2*0.7+0.8*0.8, 1e-12)
		near(t, "the accuracy at its own threshold", m.Value("system_accuracy"), 0.7, 1e-12)
		if offers := m.Frontier != nil; offers == m.Diagnostic {
			t.Errorf("diagnostic is %v, and there are %d policies to ship", m.Diagnostic, len(m.Frontier))
		}
	}
}

// The model is always wrong, and each row's highest score is that of the expert who knows its class. So
// the accuracy equals the deferral rate, whatever the scale of the scores.
func TestATeamsCurveIsWholeForScoresOfAnyScale(t *testing.T) {
	for _, scale := range []float64{1, 50} {
		r := rng.New(6, "").Rand()
		w := evaluatetest.New(t, r, shape{Classes: 6, Holdout: 100, Test: 100})
		team, model := specialists(w, r).Stages[1:], w.AddExpert("wrong", func(c cell) int32 { return w.Answer(c, false) })
		method := scored(model, w.AddTeamScores("scores", len(team), func(c cell, member int) float64 {
			return -scale * (float64(c.Row)/200 + count(member != int(c.Label)/2)/2)
		}))
		method.Candidates[0].Each = true
		spec := deferTo(model, team[0], method)
		spec.Defer.Others = team[1:]
		m := w.Evaluate(spec).Tasks[0].Methods[0]
		near(t, "the area", m.Value("area"), 0.5, 1e-12)
		near(t, "the accuracy with every row deferred", m.ByRate[evaluate.Steps].Accuracy, 1, 1e-12)
	}
}
