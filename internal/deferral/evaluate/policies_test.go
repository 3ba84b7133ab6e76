package evaluate_test

import (
	"math"
	"math/rand/v2"
	"testing"

	"handoff/internal/deferral"
	"handoff/internal/deferral/evaluate"
	"handoff/internal/deferral/evaluate/evaluatetest"
	"handoff/internal/rng"
)

// gradedPopulation is all the rows that there are, so a policy's figures on it are its true ones. Its
// three stages have grades, and costs that differ from row to row.
func gradedPopulation() (s deferral.System, scores [][]float64) {
	r := rng.New(0, "graded population").Rand()
	s.Stages, scores = make([]deferral.Outcome, 3), make([][]float64, 3)
	for range 2000 {
		difficulty, length := r.NormFloat64(), 0.5+float64(r.IntN(3))/2
		for stage := range s.Stages {
			o, ease := &s.Stages[stage], 1.2*float64(stage)-1.5*difficulty+r.NormFloat64()
			o.Columns = deferral.HasSignals | deferral.HasConfidence | deferral.HasGrades
			o.Quality, o.Cost = append(o.Quality, 1/(1+math.Exp(-2*ease))), append(o.Cost, length*math.Pow(3, float64(stage)))
			confidence := ease + r.NormFloat64()
			o.Confidence, scores[stage] = append(o.Confidence, confidence), append(scores[stage], -confidence)
		}
	}
	return s, scores
}

func TestGuaranteesHoldForFittedPoliciesAndGrades(t *testing.T) {
	const trials, accuracy, budget, rate = 150, 0.7, 5.0, 0.4
	all, scores := gradedPopulation()
	truth := func(p evaluate.OperatingPoint) (quality, cost, deferred float64) {
		policy, rows := p.Policy(3), float64(all.Len())
		for row := range all.Len() {
			stage, paid := policy.Run(&all, scores, row)
			quality, cost, deferred = quality+all.Stages[stage].Quality[row]/rows, cost+paid/rows, deferred+count(stage > 0)/rows
		}
		return quality, cost, deferred
	}
	means := simulate(t, trials, func(t *testing.T, r *rand.Rand) map[string]float64 {
		w, draws := evaluatetest.New(t, r, shape{Classes: 2, Holdout: 300, Calibration: 1500, Test: 2}), rng.Stream(r.Uint64())
		spec := cascade([]evaluate.Rule{{Name: "confidence"}, {Name: "chain"}, {Name: "chain-skip"}, {Name: "best-single"}})
		for i, o := range all.Stages {
			drawn := w.AddLogged(string(rune('a'+i)), o, func(c cell) int { return int(draws.Float(uint64(c.ID)) * float64(all.Len())) })
			spec.Cascade.Stages = append(spec.Cascade.Stages, drawn)
		}
		spec.Targets = []evaluate.Target{{MinAccuracy: new(accuracy)}, {MaxCost: new(budget)}, {MaxDeferral: new(rate)}}
		got := map[string]float64{"any is too inaccurate": 0, "any is too dear": 0, "any defers too many": 0}
		for _, m := range w.Evaluate(spec).Tasks[0].Methods {
			quality, _, _ := truth(m.Points[0])
			_, cost, _ := truth(m.Points[1])
			_, _, deferred := truth(m.Points[2])
			for name, fails := range map[string]bool{
				"any is too inaccurate": m.Points[0].Certified && !(quality >= accuracy),
				"any is too dear":       m.Points[1].Certified && !(cost <= budget),
				"any defers too many":   !(deferred <= rate),
			} {
				got[name] = max(got[name], count(fails))
			}
			if m.Rule == "chain" {
				got["certified"], got["quality"] = count(m.Points[0].Certified && m.Points[1].Certified), quality
				got["cost"], got["rate"] = cost, deferred
			}
		}
		return got
	})
	for _, name := range []string{"any is too inaccurate", "any is too dear", "any defers too many"} {
		within(t, means, name, 0, allowed(trials))
	}
	within(t, means, "certified", 0.98, 1.001)
	within(t, means, "quality", accuracy, accuracy+0.06)
	within(t, means, "cost", 0.75*budget, budget)
	within(t, means, "rate", 0.75*rate, rate)
}
