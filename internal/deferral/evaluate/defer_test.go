package evaluate_test

import (
	"math"
	"slices"
	"strings"
	"testing"

	"handoff/internal/deferral"
	"handoff/internal/deferral/evaluate"
	"handoff/internal/deferral/evaluate/evaluatetest"
	"handoff/internal/deferral/stage"
	"handoff/internal/rng"
)

func deferTo(model, expert evaluate.Stage, methods ...evaluate.Method) evaluate.Spec {
	return evaluate.Spec{Defer: &evaluate.Defer{Model: model, Expert: expert, Methods: methods}}
}

func scored(classifier evaluate.Stage, scores ...string) evaluate.Method {
	var m evaluate.Method
	for i, input := range scores {
		m.Candidates = append(m.Candidates, evaluate.Candidate{Classifier: classifier.Input, Scores: input, Alpha: new(float64(i) / 2)})
	}
	return m
}

func part(t *testing.T, metrics []evaluate.Metric, of, name string) evaluate.Number {
	t.Helper()
	i := slices.IndexFunc(metrics, func(m evaluate.Metric) bool { return m.Of == of && m.Name == name })
	if i < 0 {
		t.Fatalf("%q has no metric %s", of, name)
	}
	return metrics[i].Value
}

func TestMetricsAtTheOwnThreshold(t *testing.T) {
	w := evaluatetest.New(t, rng.New(1, "").Rand(), shape{Classes: 3, Test: 10})
	w.Data.Info.Groups = []string{"north", "south"}
	w.Data.Test.Groups = []int32{0, 0, 0, 0, 1, 1, 1, 1, 1, 1}
	w.Data.Test.Labels = []int32{2, 2, 0, 1, 2, 2, 2, 0, -1, 0}
	guesses := []int32{0, 2, 0, 0, 2, 1, 1, 0, 0, 0}
	answers := []int32{2, 1, 0, 1, 0, 2, 2, 1, 0, -1}
	scores := []float64{-1, -1, -1, 0, -1, 2, 1, 3, 1, 1}
	model := w.AddExpert("model", func(c cell) int32 { return guesses[c.Row] })
	spec := deferTo(model, w.AddExpert("expert", func(c cell) int32 { return answers[c.Row] }),
		scored(model, w.AddScores("some", func(c cell) float64 { return scores[c.Row] })),
		scored(model, w.AddScores("none", func(cell) float64 { return math.Inf(-1) })),
		scored(model, w.AddScores("all", func(cell) float64 { return 0 })))
	spec.Negative = "class-2"
	result := w.Evaluate(spec)
	task, m := result.Tasks[0], result.Tasks[0].Methods[0]

	// The masked row and the unanswered one are left out. Rows 3, 5, 6 and 7 are deferred.
	for name, want := range map[string]float64{
		"system_accuracy": 6.0 / 8, "coverage": 0.5, "classifier_accuracy": 0.75, "expert_accuracy": 0.75, "discrimination": 0.5,
	} {
		near(t, name, m.Value(name), want, 1e-12)
	}
	near(t, "the south's coverage", part(t, m.Metrics, "south", "coverage"), 0.25, 0)
	near(t, "the south's negatives", part(t, m.Metrics, "south", "negatives"), 3, 0)
	near(t, "the north's false positives", part(t, m.Metrics, "north", "false_positives"), 1, 0)
	near(t, "class 2's system accuracy", part(t, m.Classes, "class-2", "system_accuracy"), 0.8, 1e-12)
	near(t, "the expert alone", task.Stages[1].Value("accuracy"), 5.0/8, 0)
	near(t, "the expert's discrimination", task.Stages[1].Value("discrimination"), 1.0/6, 1e-12)
	byGroup := (part(t, m.Metrics, "north", "area") + part(t, m.Metrics, "south", "area")) / 2
	near(t, "the groups' mean area", byGroup, float64(m.Value("area")), 1e-12)

	if none, all := task.Methods[1], task.Methods[2]; none.Value("coverage") != 1 || all.Value("coverage") != 0 ||
		part(t, none.Metrics, "", "expert_accuracy").Defined() || part(t, all.Metrics, "", "classifier_accuracy").Defined() {
		t.Errorf("deferring nothing gives %v, and everything %v", none.Metrics, all.Metrics)
	}
	if len(result.Notes) != 1 || !strings.Contains(result.Notes[0], "1 of 9") {
		t.Errorf("the notes are %q", result.Notes)
	}
}

func TestTuningIsPerTaskAndBlindToTheTestRows(t *testing.T) {
	for _, objective := range []evaluate.Objective{evaluate.SystemAccuracy, evaluate.AUROC} {
		w := evaluatetest.New(t, rng.New(2, "").Rand(), shape{Classes: 2, Tasks: []string{"a", "b"}, Holdout: 100, Test: 100})
		model := w.AddExpert("model", func(c cell) int32 { return w.Answer(c, c.Row >= 30) })
		expert := w.AddExpert("expert", func(c cell) int32 { return w.Answer(c, c.Row < 30) })
		// Candidate i is perfect on the held-out rows of task i, and the last on all test rows.
		var candidates []string
		for i, name := range []string{"first", "second", "third"} {
			candidates = append(candidates, w.AddScores(name, func(c cell) float64 {
				if (c.Split == stage.Holdout && c.Task == i) || (c.Split == stage.Test && i == 2) {
					return 29.5 - float64(c.Row)
				}
				return -1
			}))
		}
		byAlpha := scored(model, candidates...)
		byThreshold := scored(model, w.AddScores("shifted", func(c cell) float64 {
			if c.Split == stage.Test {
				return 510 - float64(c.Row)
			}
			return 500 - float64(c.Row)
		}))
		byAlpha.Objective, byThreshold.Objective, byThreshold.TuneThreshold = objective, objective, true
		for i, task := range w.Evaluate(deferTo(model, expert, byAlpha, byThreshold)).Tasks {
			near(t, "the chosen alpha", task.Methods[0].Value("alpha"), float64(i)/2, 0)
			near(t, "the tuned threshold", task.Methods[1].Threshold, 470, 0)
			near(t, "its coverage", task.Methods[1].Value("coverage"), 0.6, 1e-12)
		}
	}
}

func TestScoresOfTheBaselines(t *testing.T) {
	w := evaluatetest.New(t, rng.New(3, "").Rand(), shape{Classes: 2, Test: 4})
	binary := func(p ...float64) func(cell) []float64 {
		return func(c cell) []float64 { return []float64{1 - p[c.Row], p[c.Row]} }
	}
	model := w.AddStage("model", 0, binary(0.5, 0.75, 0.125, 1))
	w.AddStage("rejector", 0, binary(0.25, 0.75, 0.625, 0.875))
	method := func(threshold deferral.Threshold, c evaluate.Candidate) evaluate.Method {
		c.Classifier = model.Input
		return evaluate.Method{Candidates: []evaluate.Candidate{c}, Threshold: &threshold}
	}
	task := w.Evaluate(deferTo(model, w.AddExpert("expert", func(c cell) int32 { return c.Label }),
		method(deferral.Threshold{Value: 0.125}, evaluate.Candidate{MinusConfidence: true}),
		method(deferral.Threshold{Inclusive: true}, evaluate.Candidate{Rejector: "rejector", MinusConfidence: true}),
		method(deferral.Threshold{Value: 0.5}, evaluate.Candidate{Rejector: "rejector"}),
	)).Tasks[0]
	for i, want := range []float64{0.5, 0.75, 0.25} {
		near(t, "coverage", task.Methods[i].Value("coverage"), want, 0)
	}
}

func TestRankingMatchesCountingPairs(t *testing.T) {
	const rows = 100
	r := rng.New(4, "ranking").Rand()
	w := evaluatetest.New(t, r, shape{Classes: 2, Test: rows})
	votes, answers := make([]float64, rows), make([]float64, rows)
	model := w.AddStage("model", 0, func(c cell) []float64 {
		votes[c.Row] = float64(r.IntN(7)+2*int(c.Label)) / 8
		return []float64{1 - votes[c.Row], votes[c.Row]}
	})
	expert := w.AddExpert("expert", func(c cell) int32 {
		answers[c.Row] = float64(w.Answer(c, r.Float64() < 0.8))
		return int32(answers[c.Row])
	})
	inOrder := w.AddScores("scores", func(c cell) float64 { return -float64(c.Row) })
	m := w.Evaluate(deferTo(model, expert, scored(model, inOrder))).Tasks[0].Methods[0]

	labels := w.Data.Test.Labels
	var aurocs []float64
	for deferred := range rows + 1 {
		score := slices.Concat(answers[:deferred], votes[deferred:])
		var ordered, pairs, precision, positives float64
		for i := range rows {
			if labels[i] == 0 {
				continue
			}
			var above, positivesAbove float64
			for j := range rows {
				if score[j] >= score[i] {
					above, positivesAbove = above+1, positivesAbove+float64(labels[j])
				}
				switch {
				case labels[j] == 1:
					continue
				case score[i] > score[j]:
					ordered++
				case score[i] == score[j]:
					ordered += 0.5
				}
				pairs++
			}
			precision, positives = precision+positivesAbove/above, positives+1
		}
		near(t, "AU-ROC", m.ByRate[deferred].AUROC, ordered/pairs, 1e-12)
		near(t, "AU-PR", m.ByRate[deferred].AUPR, precision/positives, 1e-12)
		aurocs = append(aurocs, ordered/pairs)
	}
	var mean float64
	for i := range rows {
		mean += (aurocs[i] + aurocs[i+1]) / 2 / rows
	}
	near(t, "the mean AU-ROC", m.Value("auroc_mean"), mean, 1e-12)
	near(t, "the highest AU-ROC", m.Value("auroc_max"), slices.Max(aurocs), 1e-12)
	near(t, "the AU-ROC at the own threshold", m.Value("auroc"), aurocs[1], 1e-12)
}
