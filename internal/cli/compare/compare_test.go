package compare

import (
	"slices"
	"strings"
	"testing"

	"handoff/internal/pipeline/config"
)

func TestModelsAreNamedAfterTheirFiles(t *testing.T) {
	for files, want := range map[string]string{
		"out/small.npy large.v2.csv":  "small large.v2",
		"all.npz:small all.npz:large": "small large",
		"a/probs.npy b/probs.npy":     "a b",
		"model.npy expert.csv":        "model.npy expert.csv",
		"same.npy same.npy":           "same-1 same-2",
	} {
		if got := modelNames(strings.Fields(files)); !slices.Equal(got, strings.Fields(want)) {
			t.Errorf("%s are named %q, want %s", files, got, want)
		}
	}
}

func TestNoFileNameIsTakenForYAML(t *testing.T) {
	names := []string{"null", "1e3", "a: b #c", `"q" 'r' \n`, "*x &y [z]", "é😀\t.v1", "<<", "- a", "line\nbreak"}
	r := Request{Labels: "labels.npy", Holdout: new(1e-7)}
	for _, name := range names {
		r.Files = append(r.Files, "/data/"+name+".npy")
	}
	text, err := r.Config()
	if err != nil {
		t.Fatal(err)
	}
	sweep, err := config.Load(config.Source{Name: Name, Text: text}, nil)
	if err != nil {
		t.Fatalf("%v in %s", err, text)
	}
	point := sweep.Points[0]
	if !slices.Equal(point.Cascade.Models, names) || point.Data.Holdout.Fraction != *r.Holdout {
		t.Fatalf("the models are %q, and the held-out share %v", point.Cascade.Models, point.Data.Holdout)
	}
	for i, name := range names {
		if got := point.Models[name].Predictions.Test; got != r.Files[i] {
			t.Errorf("%q became %q", r.Files[i], got)
		}
	}
}
