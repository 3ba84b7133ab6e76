package loss

import (
	"errors"
	"math"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"gonum.org/v1/gonum/floats"

	"handoff/internal/fault"
	"handoff/internal/format/safetensors"
	"handoff/internal/format/safetensors/tensortest"
	"handoff/internal/nn/graph"
	"handoff/internal/nn/lowered"
	"handoff/internal/nn/reference"
)

func mustNew(t *testing.T, spec Spec, classes, tasks int) *Loss {
	t.Helper()
	l, err := New(spec, classes, tasks)
	if err != nil {
		t.Fatal(err)
	}
	return l
}

// decide is Decide for one expert.
func decide(l *Loss, logits []float32) (probabilities []float64, score float64) {
	probabilities, scores := l.Decide(logits, nil)
	return probabilities, scores[0]
}

// recordedLoss returns a loss with the settings of tools/pytorch/record_losses.py.
func recordedLoss(t *testing.T, name string) *Loss {
	t.Helper()
	spec, classes := Spec{Name: name}, 3
	switch name {
	case Squared, Absolute:
		classes = 1
	case LCE, Realizable:
		spec.Alpha = []float64{0.25, 0.75}
	case CostSensitive:
		spec.Costs, spec.QueryCost = [][]float64{{0, 1, 4}, {2, 0, 0.5}, {1, 3, 0.25}}, 0.125
	case LSH:
		spec.QueryCost, classes = 0.125, 2
	case Triage:
		spec.Budget = new(0.25)
	}
	return mustNew(t, spec, classes, 2)
}

// recordedFeeds holds the logits and only the feeds that the loss says it reads.
func recordedFeeds(t *testing.T, recorded map[string]safetensors.Tensor, l *Loss, regime string) lowered.Feeds {
	t.Helper()
	feeds := lowered.Feeds{}
	for _, name := range append([]string{"logits"}, l.Feeds...) {
		tensor, ok := recorded[l.Spec.Name+"/"+regime+"/"+name]
		if !ok {
			t.Fatalf("%s has no recorded %s: add it to tools/pytorch/record_losses.py, and run record.py", l.Spec.Name, name)
		}
		tensor.Data = slices.Clone(tensor.Data)
		feeds[name] = tensortest.Feed(tensor)
	}
	return feeds
}

// evaluate returns the "value" of a loss on two tasks, and its "gradient".
func evaluate(t *testing.T, l *Loss, feeds lowered.Feeds) map[string][]float32 {
	t.Helper()
	b := graph.NewTraining(0)
	logits := b.Floats("logits", len(feeds[FeedWeight].Floats)/2, 2, l.Outputs())
	value := l.Build(logits)
	p, err := b.Lower("loss", map[string]graph.Tensor{"value": value, "gradient": b.Gradients(value, logits)[0]})
	if err != nil {
		t.Fatal(err)
	}
	return tensortest.Outputs(t, reference.Backend{}, p, feeds)
}

// The extreme regime has logits near ±80. Near fails on anything that is not finite.
func TestLossesMatchPyTorch(t *testing.T) {
	recorded := tensortest.Read(t, "testdata/losses.safetensors")
	for _, name := range Names() {
		for _, regime := range []string{"ordinary", "extreme"} {
			l := recordedLoss(t, name)
			for key, got := range evaluate(t, l, recordedFeeds(t, recorded, l, regime)) {
				key = name + "/" + regime + "/" + key
				tensortest.Near(t, key, got, recorded[key].Data, 2e-6)
			}
		}
	}
}

func TestMaskedRowsChangeNothing(t *testing.T) {
	recorded := tensortest.Read(t, "testdata/losses.safetensors")
	for _, name := range Names() {
		l := recordedLoss(t, name)
		feeds := recordedFeeds(t, recorded, l, "ordinary")
		feeds[FeedWeight].Floats[3] = 0
		want := evaluate(t, l, feeds)
		for _, feed := range []string{FeedLabel, FeedAnswer} {
			if data, ok := feeds[feed]; ok {
				data.Ints[3] = -1
			}
		}
		feeds["logits"].Floats[3*l.Outputs()] = -80
		for key, got := range evaluate(t, l, feeds) {
			tensortest.Near(t, name+" "+key, got, want[key], 0)
		}
	}
}

// Triage is left out: it chooses rows by their expected loss.
func TestSoftCorrectnessAveragesBothOutcomes(t *testing.T) {
	recorded := tensortest.Read(t, "testdata/losses.safetensors")
	for _, name := range []string{LCE, LSH, MixtureOfExperts, OneVsAll, Realizable, AsymmetricSoftmax} {
		l := recordedLoss(t, name)
		feeds := recordedFeeds(t, recorded, l, "ordinary")
		value := func(a float32) float32 {
			feeds[FeedCorrect] = lowered.Data{Floats: slices.Repeat([]float32{a}, len(feeds[FeedWeight].Floats))}
			return evaluate(t, l, feeds)["value"][0]
		}
		tensortest.Near(t, name, []float32{value(0.3)}, []float32{0.3*value(1) + 0.7*value(0)}, 1e-6)
	}
}

func TestDecide(t *testing.T) {
	// The exponentials of the logits are 6, 3, 1 and, for deferring, 10.
	logits := []float32{float32(math.Log(6)), float32(math.Log(3)), 0, float32(math.Log(10))}
	for name, want := range map[string]float64{
		LCE: math.Log(10.0 / 6), CostSensitive: math.Log(10.0 / 6), OneVsAll: math.Log(10.0 / 6),
		MixtureOfExperts: 10.0/11 - 0.5, Triage: 10.0/11 - 0.5,
		Realizable: 0.5 - 0.3, AsymmetricSoftmax: 0.5/(1-0.3) - 0.6,
	} {
		l := mustNew(t, Spec{Name: name}, 3, 1)
		wantProbabilities := []float64{0.6, 0.3, 0.1}
		if name == OneVsAll {
			floats.ScaleTo(wantProbabilities, 1/(6.0/7+3.0/4+1.0/2), []float64{6.0 / 7, 3.0 / 4, 1.0 / 2})
		}
		probabilities, score := decide(l, logits)
		tensortest.Near(t, name, append(probabilities, score), append(wantProbabilities, want), 1e-6)

		probabilities, score = decide(l, []float32{-800, 800, -800, 800})
		if probabilities[1] != 1 || math.IsNaN(score) {
			t.Errorf("%s at logits of 800 gives %v and %g", name, probabilities, score)
		}
	}
	if _, score := decide(mustNew(t, Spec{Name: CrossEntropy}, 4, 1), logits); !math.IsInf(score, -1) {
		t.Errorf("a plain classifier has the score %g", score)
	}
}

func TestEqualLossesHaveEqualSpecs(t *testing.T) {
	for _, spelt := range []Spec{
		{Name: LCE, Alpha: []float64{1, 1}},
		{Name: CostSensitive, Costs: [][]float64{{0, 1}, {1, 0}}},
		{Name: Triage, Budget: new(defaultBudget)},
	} {
		if diff := cmp.Diff(mustNew(t, Spec{Name: spelt.Name}, 2, 2).Spec, mustNew(t, spelt, 2, 2).Spec); diff != "" {
			t.Errorf("spelling out a default changes the spec:\n%s", diff)
		}
	}
}

func TestBadSettingsAreBlamed(t *testing.T) {
	for _, c := range []struct {
		spec      Spec
		key, want string
	}{
		{Spec{Name: "lcee"}, "", `did you mean "lce"`},
		{Spec{Name: LSH}, "", "two classes, and the data has 3"},
		{Spec{Name: OneVsAll, Alpha: []float64{1}}, "alpha", "does not apply"},
		{Spec{Name: LCE, Alpha: []float64{1, 1, 1}}, "alpha", "3 values for 2 tasks"},
		{Spec{Name: LCE, Alpha: []float64{math.NaN()}}, "alpha", "between 0 and"},
		{Spec{Name: Realizable, Alpha: []float64{2}}, "alpha", "between 0 and 1"},
		{Spec{Name: CostSensitive, Costs: [][]float64{{0, 1}}}, "costs", "1 rows for 3 classes"},
		{Spec{Name: CostSensitive, Costs: [][]float64{{0, 1, 1}, {1, 0}, {1, 1, 0}}}, "costs", "row 2"},
		{Spec{Name: CostSensitive, QueryCost: -1}, "query_cost", "at least 0"},
		{Spec{Name: Triage, Budget: new(1.5)}, "budget", "between 0 and 1"},
	} {
		_, err := New(c.spec, 3, 2)
		blamed, ok := errors.AsType[*fault.SettingError](err)
		if !ok || blamed.Key != c.key || !strings.Contains(blamed.Problem, c.want) {
			t.Errorf("%+v gave %v, want %q at %q", c.spec, err, c.want, c.key)
		}
	}
}
