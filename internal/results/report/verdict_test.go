package report

import (
	"cmp"
	"fmt"
	"math"
	"math/rand/v2"
	"os"
	"strconv"
	"testing"

	"handoff/internal/deferral/evaluate"
	"handoff/internal/deferral/evaluate/evaluatetest"
	"handoff/internal/pipeline/layout"
	"handoff/internal/rng"
)

// contest is four methods on test rows that all seeds share. Each sees the expert's gain through
// noise, so their expected areas are equal unless the second has an edge.
type contest struct {
	seeds int
	// shared is the part of a method's noise that depends on the row alone, and that more seeds
	// therefore cannot average away.
	shared float64
	spread float64 // how much the strength of a trained method varies with the seed
	edge   float64
}

func (c contest) verdict(t *testing.T, r *rand.Rand) Verdict {
	const rows, methods = 300, 4
	w := evaluatetest.New(t, r, evaluatetest.Shape{Classes: 3, Test: rows})
	var gain [rows]float64
	chance := func(p, sign float64) func(cell) int32 {
		return func(at cell) int32 {
			right := r.Float64() < p
			if right {
				gain[at.Row] += sign
			}
			return w.Answer(at, right)
		}
	}
	spec := evaluate.Spec{Defer: &evaluate.Defer{Model: w.AddExpert("model", chance(0.7, -1)), Expert: w.AddExpert("expert", chance(0.8, 1))}}
	names := layout.Evaluation{Stages: []string{"model", "expert"}}
	var quirks [methods][rows]float64
	for m := range methods {
		names.Methods = append(names.Methods, fmt.Sprint("method-", m))
		spec.Defer.Methods = append(spec.Defer.Methods, evaluate.Method{Candidates: []evaluate.Candidate{{Classifier: "model", Scores: names.Methods[m]}}})
		for row := range rows {
			quirks[m][row] = r.NormFloat64()
		}
	}
	var p point
	for seed := range c.seeds {
		for m, name := range names.Methods {
			strength := 0.5 + c.spread*r.NormFloat64()
			if m == 1 {
				strength += c.edge
			}
			w.AddScores(name, func(at cell) float64 {
				return strength*gain[at.Row] + math.Sqrt(c.shared)*quirks[m][at.Row] + math.Sqrt(1-c.shared)*r.NormFloat64()
			})
		}
		if err := p.add(w.Evaluate(spec), int64(seed), 0, names); err != nil {
			t.Fatal(err)
		}
	}
	return p.judge()[0]
}

func TestVerdictRarelyClaimsAFalseWinAndFindsATrueOne(t *testing.T) {
	trials, err := strconv.Atoi(cmp.Or(os.Getenv("HANDOFF_TRIALS"), "200"))
	if err != nil {
		t.Fatal(err)
	}
	for name, c := range map[string]contest{
		"one seed":                {seeds: 1},
		"two seeds that differ":   {seeds: 2, shared: 0.5, spread: 0.6},
		"three seeds":             {seeds: 3, shared: 0.5, spread: 0.1},
		"three seeds that agree":  {seeds: 3, shared: 0.999},
		"a true win, one seed":    {seeds: 1, edge: 1.5},
		"a true win, three seeds": {seeds: 3, shared: 0.5, spread: 0.1, edge: 1.5},
	} {
		r := rng.New(0, name).Rand()
		wins := map[string]int{}
		for range trials {
			wins[c.verdict(t, r).Winner]++
		}
		claimed, found := float64(trials-wins[""])/float64(trials), float64(wins["method-1"])/float64(trials)
		t.Logf("%s: a win is claimed in %.3f of %d trials", name, claimed, trials)
		if c.edge == 0 && !(claimed <= 0.05) {
			t.Errorf("%s: a false win is claimed in %.3f of the trials", name, claimed)
		}
		if c.edge > 0 && !(found >= 0.8) {
			t.Errorf("%s: the win is found in only %.3f of the trials", name, found)
		}
	}
}
