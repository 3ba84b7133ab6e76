package loss

import (
	"math"
	"slices"
	"testing"

	"gonum.org/v1/gonum/floats"
	"gonum.org/v1/gonum/stat"

	"handoff/internal/format/safetensors/tensortest"
	"handoff/internal/nn/graph"
	"handoff/internal/nn/lowered"
	"handoff/internal/nn/reference"
)

// cell is one value of x. The expert is right with a known chance, and otherwise picks any wrong
// class with equal chance.
type cell struct {
	labels []float64 // P(y | x)
	expert float64   // P(m = y | x)
}

func (c cell) answerChance(y, m int) float64 {
	if m == y {
		return c.expert
	}
	return (1 - c.expert) / float64(len(c.labels)-1)
}

func (c cell) bayesDefers() bool { return c.expert > slices.Max(c.labels) }

func threeClasses() []cell {
	return []cell{
		{[]float64{0.6, 0.3, 0.1}, 0.7}, {[]float64{0.6, 0.3, 0.1}, 0.5},
		{[]float64{0.05, 0.9, 0.05}, 0.95}, {[]float64{0.05, 0.9, 0.05}, 0.85},
		{[]float64{0.3, 0.3, 0.4}, 0.45}, {[]float64{0.3, 0.3, 0.4}, 0.1},
	}
}

// minimise gives each cell logits of its own, and trains them on the exact distribution: every
// triple of cell, label and answer is a row, weighted by its probability.
func minimise(t *testing.T, l *Loss, cells []cell) [][]float32 {
	t.Helper()
	const steps = 400
	feeds := lowered.Feeds{}
	add := func(name string, v float64) {
		feeds[name] = lowered.Data{Floats: append(feeds[name].Floats, float32(v)), Ints: append(feeds[name].Ints, int32(v))}
	}
	for x, c := range cells {
		for y, chance := range c.labels {
			for m := range c.labels {
				correct := 0.0
				if m == y {
					correct = 1
				}
				for name, v := range map[string]float64{
					"cell": float64(x), FeedLabel: float64(y), FeedAnswer: float64(m), FeedCorrect: correct,
					FeedExpertError: 1 - c.expert, FeedWeight: chance * c.answerChance(y, m),
				} {
					add(name, v)
				}
			}
		}
	}
	rows, optimizer := len(feeds["cell"].Ints), graph.Optimizer{Method: lowered.Adam}
	b := graph.NewTraining(0)
	logits := b.Param("logits", len(cells), l.Outputs()).Embedding(b.Ints("cell", rows, 1), -1)
	p, err := b.LowerStep("step", l.Build(logits), rows, optimizer)
	if err != nil {
		t.Fatal(err)
	}
	session, err := reference.Backend{}.Open([]*lowered.Plan{p}, nil)
	for step := 1; step <= steps && err == nil; step++ {
		optimizer.Feed(feeds, graph.Step{Number: step, LR: 0.1 * (1 - float64(step-1)/steps)})
		err = session.Run(p, feeds)
	}
	learnt := make([]float32, len(cells)*l.Outputs())
	if err == nil {
		err = session.Read("logits", learnt)
	}
	if err != nil {
		t.Fatal(err)
	}
	return slices.Collect(slices.Chunk(learnt, l.Outputs()))
}

func TestConsistentLossesRecoverTheBayesRule(t *testing.T) {
	for _, name := range []string{LCE, CostSensitive, OneVsAll, AsymmetricSoftmax} {
		l, cells := mustNew(t, Spec{Name: name}, 3, 1), threeClasses()
		for x, logits := range minimise(t, l, cells) {
			probabilities, score := decide(l, logits)
			tensortest.Near(t, name+"'s probability", probabilities, cells[x].labels, 0.005)
			if score > 0 != cells[x].bayesDefers() {
				t.Errorf("%s gives %v the score %g", name, cells[x], score)
			}
		}
	}
}

func TestLCEReachesItsKnownOptimum(t *testing.T) {
	cells := threeClasses()
	for x, logits := range minimise(t, mustNew(t, Spec{Name: LCE}, 3, 1), cells) {
		want := append(slices.Clone(cells[x].labels), cells[x].expert)
		floats.Scale(1/(1+cells[x].expert), want)
		s, _ := decide(mustNew(t, Spec{Name: CrossEntropy}, 4, 1), logits)
		tensortest.Near(t, "softmax", s, want, 0.002)
	}
}

// A smaller alpha spares the classifier the rows where the expert is right, so it defers more.
func TestAlphaScalesTheClassifiersShare(t *testing.T) {
	const alpha = 0.5
	l, cells := mustNew(t, Spec{Name: LCE, Alpha: []float64{alpha}}, 3, 1), threeClasses()
	for x, logits := range minimise(t, l, cells) {
		q := cells[x].expert
		_, score := decide(l, logits)
		tensortest.Near(t, "score", []float64{score}, []float64{math.Log(q / ((alpha*q + 1 - q) * slices.Max(cells[x].labels)))}, 0.01)
	}
}

func TestCostSensitiveMinimisesExpectedCost(t *testing.T) {
	spec := Spec{Name: CostSensitive, Costs: [][]float64{{0, 1, 1}, {5, 0, 1}, {1, 2, 0}}, QueryCost: 0.1}
	l, cells := mustNew(t, spec, 3, 1), threeClasses()
	chosen := map[int]bool{}
	for x, logits := range minimise(t, l, cells) {
		expected := []float64{0, 0, 0, spec.QueryCost}
		for y, chance := range cells[x].labels {
			for i, cost := range spec.Costs[y] {
				expected[i] += chance * cost
				expected[3] += chance * cells[x].answerChance(y, i) * cost
			}
		}
		best := slices.Index(logits, slices.Max(logits))
		if chosen[best] = true; best != floats.MinIdx(expected) {
			t.Errorf("%v has the expected costs %v, but the logits %v", cells[x], expected, logits)
		}
	}
	if len(chosen) < 3 {
		t.Errorf("only the choices %v were exercised", chosen)
	}
}

func TestLSHRecoversTheBayesRule(t *testing.T) {
	cells := []cell{
		{[]float64{0.7, 0.3}, 0.9}, {[]float64{0.7, 0.3}, 0.75}, {[]float64{0.7, 0.3}, 0.6},
		{[]float64{0.1, 0.9}, 0.95}, {[]float64{0.1, 0.9}, 0.85}, {[]float64{0.2, 0.8}, 1},
		{[]float64{0.45, 0.55}, 0.4}, {[]float64{0.45, 0.55}, 0}, // experts worse than a coin
	}
	for _, cost := range []float64{0, 0.1} {
		l := mustNew(t, Spec{Name: LSH, QueryCost: cost}, 2, 1)
		for x, logits := range minimise(t, l, cells) {
			probabilities, score := decide(l, logits)
			tensortest.Near(t, "probability", probabilities, cells[x].labels, 0.005)
			if want := cost+(1-cost)*(1-cells[x].expert) < slices.Min(cells[x].labels); score >= 0 != want {
				t.Errorf("at a cost of %g, %v has the score %g", cost, cells[x], score)
			}
		}
	}
}

// This loss is consistent only where some system makes no errors.
func TestRealizableFindsASystemWithoutErrors(t *testing.T) {
	cells := []cell{{[]float64{0.6, 0.3, 0.1}, 1}, {[]float64{0, 1, 0}, 0.9}, {[]float64{0, 0, 1}, 0.2}}
	l := mustNew(t, Spec{Name: Realizable}, 3, 1)
	for x, logits := range minimise(t, l, cells) {
		probabilities, score := decide(l, logits)
		if score > 0 != cells[x].bayesDefers() || score <= 0 && cells[x].labels[floats.MaxIdx(probabilities)] != 1 {
			t.Errorf("%v has the probabilities %v and the score %g", cells[x], probabilities, score)
		}
	}
}

// Its rejector weighs the classifier's entropy against the expert's loss, where the Bayes rule
// weighs error against error. So it defers to experts who are worse than the classifier.
func TestMixtureOfExpertsMissesTheBayesRule(t *testing.T) {
	l, cells := mustNew(t, Spec{Name: MixtureOfExperts}, 3, 1), threeClasses()
	var mistaken []int
	for x, logits := range minimise(t, l, cells) {
		probabilities, score := decide(l, logits)
		tensortest.Near(t, "probability", probabilities, cells[x].labels, 0.005)
		if score > 0 != (stat.Entropy(cells[x].labels) > (1-cells[x].expert)*math.Log(3)) {
			t.Errorf("%v has the score %g", cells[x], score)
		}
		if score > 0 != cells[x].bayesDefers() {
			mistaken = append(mistaken, x)
		}
	}
	if want := []int{1, 3, 5}; !slices.Equal(mistaken, want) {
		t.Errorf("it differs from the Bayes rule on the cells %v, want %v", mistaken, want)
	}
}
