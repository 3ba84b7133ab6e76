package deferral_test

import (
	"math"
	"slices"
	"testing"

	"handoff/internal/deferral"
)

func TestRulesFollowTheirFormulas(t *testing.T) {
	e := deferral.Example{
		First:  deferral.Summarize([]float64{0.5, 0.25, 0.25}, 1),
		Second: deferral.Summarize([]float64{0, 0.875, 0.125}, 1),
		F:      3,
	}
	scores := map[string]float64{
		"confidence": -0.5, "entropy": 1.5 * math.Ln2, "random": 0, "diff-01": 3, "diff-prob": 3,
		"max-prob": 2.5, "relative-confidence": 0.375, "oracle-prob": 0.625, "oracle-onehot": 1, "margin": -0.25,
	}
	targets := map[string]float64{"diff-01": 1, "diff-prob": 0.625, "max-prob": 0.875}
	for name, want := range scores {
		rule, _ := deferral.Lookup(name)
		near(t, name, rule.Score(e), want, 1e-15)
		target, trained := targets[name]
		if rule.Trained() != trained || (rule.Loss == deferral.Absolute) != (name == "diff-prob") {
			t.Errorf("%s: trained is %v with loss %q", name, rule.Trained(), rule.Loss)
		}
		if trained {
			near(t, name+"'s target", rule.Target(e), target, 0)
		}
		blind := e
		blind.Second, blind.First.Quality, blind.First.Truth = deferral.Output{}, 0, 0
		if peeks := rule.Score(blind) != rule.Score(e); peeks != rule.Diagnostic {
			t.Errorf("%s: diagnostic is %v, but looking ahead is %v", name, rule.Diagnostic, peeks)
		}
	}
}

func TestFeatures(t *testing.T) {
	got := slices.Repeat([]float32{9}, deferral.FeatureCount(3))
	deferral.Features(got, []float64{0.25, 0.5, 0.25}, -1)
	want := []float32{1.5 * math.Ln2, 0.5, 0.25, 0.25, 0, 0, 0, 0, 0, 0, 0, 0, 1, 0}
	if !slices.Equal(got, want) {
		t.Errorf("features are %v, want %v", got, want)
	}

	got = make([]float32, deferral.FeatureCount(12))
	deferral.Features(got, []float64{3, 9, 1, 12, 5, 7, 2, 11, 4, 10, 6, 8}, -1)
	if want := []float32{12, 11, 10, 9, 8, 7, 6, 5, 4, 3}; !slices.Equal(got[1:11], want) {
		t.Errorf("the ten largest are %v, want %v", got[1:11], want)
	}
}
