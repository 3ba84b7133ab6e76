package evaluate_test

import (
	"math"
	"math/rand/v2"
	"testing"

	"handoff/internal/deferral/evaluate"
	"handoff/internal/deferral/evaluate/evaluatetest"
	"handoff/internal/rng"
)

// population is a distribution whose every operating point is known. A row has a uniform
// difficulty x, which is its score. The model is right with probability 1 - x/2 and the expert with
// 0.9, so accuracy rises from 0.75 to 0.91 at threshold 0.2, and then falls.
type population struct {
	units, rowsPerUnit int  // the rows of a unit are copies
	declared           bool // the data says which rows belong together
	rivals             int  // methods whose scores are independent of x and of each other
}

func trueRate(threshold evaluate.Number) float64 { return 1 - min(max(float64(threshold), 0), 1) }

func trueAccuracy(threshold evaluate.Number) float64 {
	kept := 1 - trueRate(threshold)
	return kept - kept*kept/4 + 0.9*(1-kept)
}

// draw evaluates one sample. Its first method scores by x.
func (p population) draw(t *testing.T, r *rand.Rand, targets ...evaluate.Target) []evaluate.Outcome {
	rows := p.units * p.rowsPerUnit
	w := evaluatetest.New(t, r, shape{Classes: 3, Holdout: rows, Calibration: rows, Test: 2})
	if p.declared {
		for _, split := range w.Data.Splits() {
			for _, id := range split.Rows {
				split.Units = append(split.Units, id/int32(p.rowsPerUnit))
			}
		}
	}
	uniform := func() func(cell) float64 {
		stream := rng.Stream(r.Uint64())
		return func(c cell) float64 { return stream.Float(uint64(c.ID / p.rowsPerUnit)) }
	}
	x, modelLuck, expertLuck := uniform(), uniform(), uniform()
	model := w.AddExpert("model", func(c cell) int32 { return w.Answer(c, modelLuck(c) < 1-x(c)/2) })
	expert := w.AddExpert("expert", func(c cell) int32 { return w.Answer(c, expertLuck(c) < 0.9) })
	spec := deferTo(model, expert, scored(model, w.AddScores("x", x)))
	for i := range p.rivals {
		spec.Defer.Methods = append(spec.Defer.Methods, scored(model, w.AddScores(string(rune('a'+i)), uniform())))
	}
	spec.Targets = targets
	return w.Evaluate(spec).Tasks[0].Methods
}

// simulate returns the mean of each value that one trial gives.
func simulate(t *testing.T, trials int, trial func(t *testing.T, r *rand.Rand) map[string]float64) map[string]float64 {
	r := rng.New(0, t.Name()).Rand()
	means := map[string]float64{}
	for range trials {
		for name, value := range trial(t, r) {
			means[name] += value / float64(trials)
		}
	}
	t.Logf("means of %d trials: %v", trials, means)
	return means
}

func count(happened bool) float64 {
	if happened {
		return 1
	}
	return 0
}

func within(t *testing.T, means map[string]float64, name string, low, high float64) {
	t.Helper()
	if got, ok := means[name]; !ok || !(got >= low && got <= high) {
		t.Errorf("%s is %.4f, want %.4f to %.4f", name, got, low, high)
	}
}

// allowed is the most failures that so many trials of a 95% guarantee show, short of a 3-sigma event.
func allowed(trials int) float64 { return 0.05 + 3*math.Sqrt(0.05*0.95/float64(trials)) }

func TestGuaranteesHoldAndAreNotVacuous(t *testing.T) {
	const trials = 600
	means := simulate(t, trials, func(t *testing.T, r *rand.Rand) map[string]float64 {
		points := population{units: 1000, rowsPerUnit: 1}.draw(t, r,
			evaluate.Target{MaxDeferral: new(0.2)}, evaluate.Target{MinAccuracy: new(0.85)},
			evaluate.Target{MinAccuracy: new(0.911)}, evaluate.Target{Cost: new(0.2)})[0].Points
		risk := func(threshold evaluate.Number) float64 { return 1 - trueAccuracy(threshold) + 0.2*trueRate(threshold) }
		return map[string]float64{
			"too many deferred":        count(trueRate(points[0].Threshold) > 0.2),
			"deferral rate":            trueRate(points[0].Threshold),
			"too inaccurate":           count(points[1].Certified && trueAccuracy(points[1].Threshold) < 0.85),
			"certified":                count(points[1].Certified),
			"rate for the accuracy":    trueRate(points[1].Threshold),
			"certified the unmeetable": count(points[2].Certified),
			"excess risk":              risk(points[3].Threshold) - risk(0.6),
		}
	})
	within(t, means, "too many deferred", 0.01, allowed(trials))
	within(t, means, "deferral rate", 0.17, 0.2)
	within(t, means, "too inaccurate", 0.01, allowed(trials))
	within(t, means, "certified", 0.98, 1.001)
	within(t, means, "rate for the accuracy", 0.31, 0.45) // 0.31 is the least that reaches 0.85
	within(t, means, "certified the unmeetable", 0, allowed(trials))
	within(t, means, "excess risk", 0, 0.005)
}

func TestGuaranteesHoldForAllMethodsTogether(t *testing.T) {
	const trials = 300
	means := simulate(t, trials, func(t *testing.T, r *rand.Rand) map[string]float64 {
		var highest float64
		for _, m := range (population{units: 500, rowsPerUnit: 1, rivals: 5}).draw(t, r, evaluate.Target{MaxDeferral: new(0.2)}) {
			highest = max(highest, trueRate(m.Points[0].Threshold))
		}
		return map[string]float64{"any defers too many": count(highest > 0.2), "highest rate": highest}
	})
	within(t, means, "any defers too many", 0, allowed(trials))
	within(t, means, "highest rate", 0.15, 0.2)
}

func TestGuaranteesCountByUnit(t *testing.T) {
	const trials = 300
	means := simulate(t, trials, func(t *testing.T, r *rand.Rand) map[string]float64 {
		targets := []evaluate.Target{{MaxDeferral: new(0.2)}, {MinAccuracy: new(0.8)}}
		byUnit := population{units: 200, rowsPerUnit: 5, declared: true}.draw(t, r, targets...)[0].Points
		byRow := population{units: 200, rowsPerUnit: 5}.draw(t, r, targets[0])[0].Points
		return map[string]float64{
			"too many deferred":        count(trueRate(byUnit[0].Threshold) > 0.2),
			"deferral rate":            trueRate(byUnit[0].Threshold),
			"too inaccurate":           count(byUnit[1].Certified && trueAccuracy(byUnit[1].Threshold) < 0.8),
			"certified":                count(byUnit[1].Certified),
			"too many, counted by row": count(trueRate(byRow[0].Threshold) > 0.2),
		}
	})
	within(t, means, "too many deferred", 0, allowed(trials))
	within(t, means, "deferral rate", 0.12, 0.2)
	within(t, means, "too inaccurate", 0, allowed(trials))
	within(t, means, "certified", 0.9, 1.001)
	within(t, means, "too many, counted by row", allowed(trials), 1)
}

func TestTiesAtTheThresholdStay(t *testing.T) {
	w := evaluatetest.New(t, rng.New(1, "").Rand(), shape{Classes: 3, Calibration: 1000, Test: 1000})
	model := w.AddExpert("model", func(c cell) int32 { return w.Answer(c, false) })
	spec := deferTo(model, w.AddExpert("expert", func(c cell) int32 { return c.Label }),
		scored(model, w.AddScores("tied", func(c cell) float64 { return count(c.Row < 100) + count(c.Row < 600) })))
	spec.Targets = []evaluate.Target{{MaxDeferral: new(0.5)}}
	point := w.Evaluate(spec).Tasks[0].Methods[0].Points[0]
	near(t, "the threshold", point.Threshold, 1, 0)
	near(t, "the deferral rate", point.Test.Rate, 0.1, 0)
}

func TestTargetSettings(t *testing.T) {
	for _, bad := range []evaluate.Target{
		{MaxDeferral: new(0.1), Cost: new(0.1)},
		{MinAccuracy: new(95.0)},
		{Cost: new(math.NaN())},
		{Cost: new(0.1), Probability: new(0.9)},
		{MinAccuracy: new(0.9), Probability: new(1.0)},
	} {
		if bad.Validate() == nil {
			t.Errorf("%v is accepted", bad)
		}
	}
	for want, target := range map[string]evaluate.Target{
		"cost=2":                {Cost: new(2.0)},
		"min_accuracy=0.95":     {MinAccuracy: new(0.95)},
		"max_deferral=0.2@0.99": {MaxDeferral: new(0.2), Probability: new(0.99)},
	} {
		if got := target.Resolved(); got.Validate() != nil || got.String() != want {
			t.Errorf("%s is spelt %s, and gives %v", want, got, got.Validate())
		}
	}
}

func TestACostlyLastStageHidesNoCheapThreshold(t *testing.T) {
	w := evaluatetest.New(t, rng.New(2, "").Rand(), shape{Classes: 3, Holdout: 1000, Calibration: 1000, Test: 1000})
	answers := func(input string, right bool, cost float64) evaluate.Stage {
		w.AddExpert(input, func(c cell) int32 { return w.Answer(c, right) })
		return evaluate.Stage{Input: input, Cost: cost}
	}
	rule := evaluate.Rule{Name: "diff-01", Scores: []string{
		w.AddScores("ab", func(c cell) float64 { return float64(c.Row) }),
		w.AddScores("bc", func(cell) float64 { return -1 }),
	}}
	spec := cascade([]evaluate.Rule{rule}, answers("a", false, 1), answers("b", true, 1), answers("c", true, 1e6))
	spec.Targets = []evaluate.Target{{MinAccuracy: new(0.5)}}
	near(t, "the deferral rate", w.Evaluate(spec).Tasks[0].Methods[1].Points[0].Test.Rate, 0.54, 0.011)
}
