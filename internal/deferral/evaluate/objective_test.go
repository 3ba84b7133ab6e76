package evaluate_test

import (
	"testing"

	"handoff/internal/deferral/evaluate"
	"handoff/internal/deferral/evaluate/evaluatetest"
	"handoff/internal/rng"
)

// Only the first 30 of 100 rows should be deferred. One candidate defers 10 of them, and cannot tell the
// other rows apart. The other defers none, but has all rows in the right order.
func TestAlphaIsChosenForTheObjective(t *testing.T) {
	w := evaluatetest.New(t, rng.New(2, "").Rand(), shape{Classes: 2, Holdout: 100, Test: 100})
	model := w.AddExpert("model", func(c cell) int32 { return w.Answer(c, c.Row >= 30) })
	expert := w.AddExpert("expert", func(c cell) int32 { return w.Answer(c, c.Row < 30) })
	method := scored(model,
		w.AddScores("cut", func(c cell) float64 { return map[bool]float64{true: 1, false: -1}[c.Row < 10] }),
		w.AddScores("ranked", func(c cell) float64 { return -1 - float64(c.Row) }))
	for name, area := range map[string]float64{"accuracy": 0.57, "system_accuracy": 0.57, "area": 0.71, "area@0.3": 0.71, "accuracy@0.2": 0.71} {
		var err error
		if method.Objective, err = evaluate.ParseObjective(name); err != nil {
			t.Fatal(err)
		}
		near(t, "the area when tuned for "+name, w.Evaluate(deferTo(model, expert, method)).Tasks[0].Methods[0].Value("area"), area, 1e-12)
	}
	for _, name := range []string{"Area", "area@0", "area@last", "cost_area", "coverage"} {
		if _, err := evaluate.ParseObjective(name); err == nil {
			t.Errorf("%s is an objective", name)
		}
	}
}
