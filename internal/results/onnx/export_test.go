package onnx

import (
	"bytes"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"handoff/internal/dataset"
	"handoff/internal/deferral"
	"handoff/internal/fault"
	"handoff/internal/nn/lowered"
	"handoff/internal/nn/model"
	"handoff/internal/results/bundle"
)

func open(t *testing.T, name string) *bundle.Bundle {
	t.Helper()
	b, err := bundle.Open(filepath.Join("..", "bundle", "testdata", "version-1", name))
	if err != nil {
		t.Fatal(err)
	}
	return b
}

// The integration tests hold the translations to ONNX Runtime. This one needs no Python to notice a new
// architecture that has none.
func TestEveryArchitectureHasATranslation(t *testing.T) {
	for _, arch := range model.Architectures() {
		spec, _ := model.Settings{Arch: arch}.Resolve()
		in := dataset.Input{Kind: dataset.Image, Height: 32, Width: 32, Channels: 1, StoredHeight: 32, StoredWidth: 32, Mean: []float32{0}, Std: []float32{1}}
		if spec.Accepts(in.Kind) != nil {
			in = dataset.Input{Kind: dataset.Tokens, Length: 8, Vocabulary: 4}
		}
		n, err := model.New(model.Config{Spec: spec, Input: in, Classes: 2})
		if err != nil {
			t.Fatal(err)
		}
		if n.ParameterCount() > 12e6 { // its family has a smaller member
			continue
		}
		weights, g := model.Weights{}, &builder{}
		for _, p := range n.Params {
			weights[p.Name] = make([]float32, lowered.Len(p.Shape))
		}
		if g.network(n, weights, "input"); g.err != nil {
			t.Error(g.err)
		}
	}
}

func TestSavingReplacesOnlyAnEarlierExport(t *testing.T) {
	dir := t.TempDir()
	first, err := Export(open(t, "cascade.zip"))
	if err != nil || len(first) != 2 {
		t.Fatalf("got %d files and %v", len(first), err)
	}
	if again, _ := Export(open(t, "cascade.zip")); !bytes.Equal(first[0].Data, again[0].Data) {
		t.Error("exporting twice gave other bytes")
	}
	for _, files := range [][]File{first, first[:1]} {
		if err := Save(t.Context(), dir, files); err != nil {
			t.Fatal(err)
		}
	}
	own := filepath.Join(dir, first[1].Name)
	if left, _ := filepath.Glob(filepath.Join(dir, "*.onnx")); slices.Contains(left, own) || len(left) != 1 {
		t.Errorf("the folder holds %v", left)
	}
	if err := os.WriteFile(own, []byte("mine"), 0o600); err != nil {
		t.Fatal(err)
	}
	err = Save(t.Context(), dir, first)
	if kept, _ := os.ReadFile(own); !fault.IsInput(err) || string(kept) != "mine" {
		t.Errorf("saving over the user's file gave %v", err)
	}
}

func TestWhatCannotBeExportedIsRefusedByName(t *testing.T) {
	for says, change := range map[string]func(b *bundle.Bundle){
		"the policy is to ask large alone": func(b *bundle.Bundle) { b.Policies[0].Policy = deferral.Policy{First: 1} },
		"the score of novel cannot":        func(b *bundle.Bundle) { b.Origin.Method, b.Policies[0].Scorers[0].Rule = "novel", "novel" },
	} {
		b := open(t, "imported.zip")
		change(b)
		if _, err := Export(b); !fault.IsInput(err) || !strings.Contains(err.Error(), says) {
			t.Errorf("got %v, want %q", err, says)
		}
	}
}
