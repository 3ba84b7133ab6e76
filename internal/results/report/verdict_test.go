package report

import (
	"cmp"
	"fmt"
	"math"
	"math/rand/v2"
	"os"
	"strconv"
	"strings"
	"testing"

	"handoff/internal/deferral"
	"handoff/internal/deferral/evaluate"
	"handoff/internal/deferral/evaluate/evaluatetest"
	"handoff/internal/pipeline/layout"
	"handoff/internal/rng"
)

// contest is some methods on test rows that all seeds share. Each sees the later stages' gain through
// noise, so in any metric they are equal in expectation, unless the second has an edge.
type contest struct {
	// cascade makes it three rules on three stages, in the place of four methods with an expert.
	cascade bool
	seeds   int
	rows    int // 300 if not given
	// shared is the part of a method's noise that depends on the row alone, and that more seeds
	// therefore cannot average away.
	shared float64
	spread float64 // how much the strength of a trained method varies with the seed
	edge   float64
}

func (c contest) metrics() []string {
	if c.cascade {
		return []string{"area", "area@0.3", "accuracy@0.2", "area@last", "cost_area"}
	}
	return []string{"area", "area@0.3", "accuracy@0.2", "system_accuracy"}
}

func (c contest) methods() []string {
	if c.cascade {
		return []string{"diff-01", "diff-prob", "max-prob"}
	}
	return []string{"method-0", "method-1", "method-2", "method-3"}
}

// verdicts draws the contest once, and judges it in each of some metrics.
func (c contest) verdicts(t *testing.T, r *rand.Rand, metrics ...string) []Verdict {
	shape := evaluatetest.Shape{Classes: 3, Test: cmp.Or(c.rows, 300)}
	if c.cascade {
		shape.Holdout = 40
	}
	w, rows := evaluatetest.New(t, r, shape), shape.Holdout+shape.Test
	gain := make([]float64, rows)
	stage := func(name string, cost, accuracy, sign float64) evaluate.Stage {
		w.AddExpert(name, func(at cell) int32 {
			right := r.Float64() < accuracy
			if right {
				gain[at.ID] += sign
			}
			return w.Answer(at, right)
		})
		return evaluate.Stage{Input: name, Cost: cost}
	}
	model, expert := stage("model", 1, 0.7, -1), stage("expert", 4, 0.8, 1)
	spec := evaluate.Spec{Defer: &evaluate.Defer{Model: model, Expert: expert}}
	names := layout.Evaluation{Stages: []string{"model", "expert"}, Methods: c.methods()}
	if c.cascade {
		spec = evaluate.Spec{Cascade: &evaluate.Cascade{
			Stages: []evaluate.Stage{model, expert, stage("panel", 10, 0.9, 0)}, Rules: []evaluate.Rule{{Name: deferral.BestSingle}},
		}}
		names = layout.Evaluation{Stages: []string{"model", "expert", "panel"}}
	}
	quirks := map[string][]float64{}
	for _, name := range c.methods() {
		if c.cascade {
			spec.Cascade.Rules = append(spec.Cascade.Rules, evaluate.Rule{Name: name, Scores: []string{name, name}})
		} else {
			spec.Defer.Methods = append(spec.Defer.Methods, evaluate.Method{Candidates: []evaluate.Candidate{{Classifier: "model", Scores: name}}})
		}
		for range rows {
			quirks[name] = append(quirks[name], r.NormFloat64())
		}
	}
	points := make([]point, len(metrics))
	for seed := range c.seeds {
		for m, name := range c.methods() {
			strength := 0.5 + c.spread*r.NormFloat64()
			if m == 1 {
				strength += c.edge
			}
			w.AddScores(name, func(at cell) float64 {
				return strength*gain[at.ID] + math.Sqrt(c.shared)*quirks[name][at.ID] + math.Sqrt(1-c.shared)*r.NormFloat64()
			})
		}
		stored := w.Evaluate(spec)
		for i, metric := range metrics {
			points[i].look = &look{ReportSettings: layout.ReportSettings{Metric: metric, Baseline: c.methods()[0], Methods: c.methods()}}
			result := &evaluate.Result{Tasks: []evaluate.Task{stored.Tasks[0]}}
			result.Tasks[0].Methods = append([]evaluate.Outcome(nil), stored.Tasks[0].Methods...)
			for k, m := range result.Tasks[0].Methods {
				result.Tasks[0].Methods[k].Metrics = append([]evaluate.Metric(nil), m.Metrics...)
			}
			if criterion := points[i].look.Criterion(); !criterion.Stored() {
				check(t, result.Remeasure(t.Context(), criterion, spec, w.Data, w.Env))
			}
			check(t, points[i].add(result, int64(seed), 0, names))
		}
	}
	verdicts := make([]Verdict, len(metrics))
	for i, p := range points {
		if verdicts[i] = p.judge(p.look.ReportSettings)[0]; verdicts[i].Metric != metrics[i] {
			t.Fatalf("the verdict is in %s, want %s", verdicts[i].Metric, metrics[i])
		}
	}
	return verdicts
}

func TestVerdictRarelyClaimsAFalseWinAndFindsATrueOne(t *testing.T) {
	many, err := strconv.Atoi(cmp.Or(os.Getenv("HANDOFF_TRIALS"), "120"))
	check(t, err)
	for name, c := range map[string]contest{
		"one seed":                 {seeds: 1},
		"two seeds that differ":    {seeds: 2, shared: 0.5, spread: 0.6},
		"three seeds":              {seeds: 3, shared: 0.5, spread: 0.1},
		"three seeds that agree":   {seeds: 3, shared: 0.999},
		"three stages":             {cascade: true, seeds: 1},
		"a true win, one seed":     {seeds: 1, edge: 2.5},
		"a true win, three seeds":  {seeds: 3, shared: 0.9, spread: 0.02, edge: 2.5},
		"a true win, three stages": {cascade: true, seeds: 1, rows: 1000, edge: 2.5},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			r, trials := rng.New(0, name).Rand(), many
			if c.edge > 0 {
				trials /= 6
			}
			claimed, found := map[string]float64{}, map[string]float64{}
			for range trials {
				for _, v := range c.verdicts(t, r, c.metrics()...) {
					if v.Winner != "" || v.BaselineWins {
						claimed[v.Metric] += 1 / float64(trials)
					}
					if v.Winner == c.methods()[1] {
						found[v.Metric] += 1 / float64(trials)
					}
				}
			}
			for _, metric := range c.metrics() {
				t.Logf("%s: a win is claimed in %.3f of %d trials", metric, claimed[metric], trials)
				if c.edge == 0 && !(claimed[metric] <= 0.05) {
					t.Errorf("%s: a false win is claimed in %.3f of the trials", metric, claimed[metric])
				}
				if c.edge > 0 && !(found[metric] >= 0.8) {
					t.Errorf("%s: the win is found in only %.3f of the trials", metric, found[metric])
				}
			}
		})
	}
}

// A pilot that is too small names a number of rows. With that many, a difference of the size that it saw
// must usually show.
func TestTheRowsThatWouldSettleItDo(t *testing.T) {
	r, c := rng.New(0, "settle").Rand(), contest{seeds: 1, edge: 0.3, rows: 100_000}
	truth := c.verdicts(t, r, "area")[0].Comparisons[0].Difference
	c.rows = 200
	var pilot Comparison
	var v Verdict
	for pilot.Low > 0 || math.Abs(float64(pilot.Difference/truth)-1) > 0.1 {
		v = c.verdicts(t, r, "area")[0]
		pilot = v.Comparisons[0]
	}
	text := v.match.toSettle(pilot)
	if _, err := fmt.Sscanf(strings.ReplaceAll(text, ",", ""), "If that difference is real about %d test rows", &c.rows); err != nil {
		t.Fatalf("%v in %q", err, text)
	}
	const trials = 60
	shown := 0
	for range trials {
		if c.verdicts(t, r, "area")[0].Comparisons[0].wins() {
			shown++
		}
	}
	if shown < trials*6/10 || shown == trials {
		t.Errorf("with %d rows the difference shows in %d of %d trials, want about 80%%", c.rows, shown, trials)
	}
}

func TestABaselineThatIsClearlyBetterWins(t *testing.T) {
	made := makeUp(t, "k", []float64{10}, 1, specialist(2, "confidence", "random"))
	p := made.load(t).summary().Points[0]
	if v := p.Verdicts[0]; !v.BaselineWins || v.Winner != "" || !strings.HasPrefix(v.Text, "confidence wins: it beats every other") {
		t.Errorf("the verdict is %+v", v)
	}
}

func TestSeedsThatShareAModelAreNoEvidenceOnTraining(t *testing.T) {
	made := makeUp(t, "k", []float64{5}, 3, specialist(2, "confidence", "entropy"))
	const caveat = "All seeds use the same large, so this holds for these particular models only."
	if text := made.load(t).points[0].compared[0].Text; !strings.HasSuffix(text, caveat) {
		t.Errorf("with an imported stage the verdict is: %s", text)
	}
	for i := range made.spec.Points[0].Runs {
		run := &made.spec.Points[0].Runs[i]
		run.Models = append(run.Models, layout.Model{Name: "large", PerSeed: true})
	}
	if text := made.load(t).points[0].compared[0].Text; strings.Contains(text, "particular models only") {
		t.Errorf("with a model for each seed the verdict is: %s", text)
	}
}
