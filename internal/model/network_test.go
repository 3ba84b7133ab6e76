package model

import (
	"slices"
	"testing"

	"handoff/internal/dataset"
	"handoff/internal/graph"
	"handoff/internal/loss"
	"handoff/internal/plan"
)

func images(side, channels int) dataset.Input {
	return dataset.Input{
		Kind: dataset.Image, Height: side, Width: side, Channels: channels, StoredHeight: side, StoredWidth: side,
		Mean: make([]float32, channels), Std: slices.Repeat([]float32{1}, channels),
	}
}

func resolve(t testing.TB, settings Settings) Spec {
	t.Helper()
	spec, err := settings.Resolve()
	if err != nil {
		t.Fatal(err)
	}
	return spec
}

func network(t testing.TB, config Config) *Network {
	t.Helper()
	n, err := New(config)
	if err != nil {
		t.Fatal(err)
	}
	return n
}

// standard returns an architecture at the size that it was designed for.
func standard(t testing.TB, arch string) *Network {
	t.Helper()
	spec := resolve(t, Settings{Arch: arch})
	if spec.ImageNet() {
		return network(t, Config{Spec: spec, Input: images(224, 3), Classes: 1000})
	}
	return network(t, Config{Spec: spec, Input: images(32, 3), Classes: 10})
}

func stepPlan(t testing.TB, n *Network, rows int) *plan.Plan {
	t.Helper()
	l, err := loss.New(loss.Spec{Name: loss.CrossEntropy}, n.Classes, n.Tasks)
	if err != nil {
		t.Fatal(err)
	}
	p, err := n.StepPlan(Training{Loss: l.Build, Optimizer: graph.Optimizer{Momentum: 0.9}}, rows)
	if err != nil {
		t.Fatal(err)
	}
	return p
}

func TestParameterCounts(t *testing.T) {
	for arch, want := range map[string]int{
		"resnet8": 78_042, "resnet14": 175_258, "resnet56": 855_770, "wrn28-4": 5_849_050,
		"resnet18": 11_689_512, "mobilenet_v2": 3_504_872, "efficientnet_b0": 5_288_548, "densenet121": 7_978_856,
	} {
		if got := standard(t, arch).ParameterCount(); got != want {
			t.Errorf("%s has %d parameters, want %d", arch, got, want)
		}
	}
}
