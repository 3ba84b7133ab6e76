// Package gputest holds what the GPU's tests share.
package gputest

import (
	"os"
	"testing"

	"handoff/internal/dataset"
	"handoff/internal/nn/graph"
	"handoff/internal/nn/loss"
	"handoff/internal/nn/lowered"
	"handoff/internal/nn/model"
)

// Setting returns a variable that tools/test-gpu.sh sets. Without it the test is skipped, or in CI fails.
func Setting(t testing.TB, name string) string {
	t.Helper()
	value := os.Getenv(name)
	if value == "" && os.Getenv("HANDOFF_CI") == "1" {
		t.Fatalf("%s is not set", name)
	}
	if value == "" {
		t.Skipf("%s is not set: run tools/test-gpu.sh", name)
	}
	return value
}

// Must fails the test if there was an error.
func Must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// Training is a network and the plan of its step, with cross-entropy and SGD.
type Training struct {
	*model.Network
	Optimizer graph.Optimizer
	Step      *lowered.Plan
}

// Train plans the training of a network.
func Train(t testing.TB, config model.Config, rows int) Training {
	t.Helper()
	network, err := model.New(config)
	Must(t, err)
	objective, err := loss.New(loss.Spec{Name: loss.CrossEntropy}, config.Classes, 1)
	Must(t, err)
	optimizer := graph.Optimizer{Momentum: 0.9}
	step, err := network.StepPlan(model.Training{Loss: objective.Build, Optimizer: optimizer}, rows)
	Must(t, err)
	return Training{Network: network, Optimizer: optimizer, Step: step}
}

// Images describes square colour images.
func Images(side int) dataset.Input {
	return dataset.Input{
		Kind: dataset.Image, Height: side, Width: side, StoredHeight: side, StoredWidth: side, Channels: 3,
		Mean: []float32{0.5, 0.5, 0.5}, Std: []float32{0.3, 0.3, 0.3},
	}
}

// Standard plans the training of an architecture on the inputs that it was designed for.
func Standard(t testing.TB, arch string, rows int) Training {
	t.Helper()
	settings := model.Settings{Arch: arch}
	spec, err := settings.Resolve()
	Must(t, err)
	config := model.Config{Spec: spec, Input: Images(32), Classes: 10}
	switch {
	case arch == "textcnn":
		config.Input = dataset.Input{Kind: dataset.Tokens, Length: 40, Vocabulary: 25_000}
	case spec.ImageNet():
		config.Input, config.Classes = Images(224), 1000
	}
	return Train(t, config, rows)
}
