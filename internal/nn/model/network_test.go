package model

import (
	"errors"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"handoff/internal/dataset"
	"handoff/internal/fault"
	"handoff/internal/nn/graph"
	"handoff/internal/nn/loss"
	"handoff/internal/nn/lowered"
	"handoff/internal/nn/reference"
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

func stepPlan(t testing.TB, n *Network, rows int) *lowered.Plan {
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
		"resnet34": 21_797_672, "resnet50_imagenet": 25_557_032,
	} {
		if got := standard(t, arch).ParameterCount(); got != want {
			t.Errorf("%s has %d parameters, want %d", arch, got, want)
		}
	}
}

// The counts are half the FLOPs that torch.utils.flop_counter gives.
func TestMultiplyAdds(t *testing.T) {
	for arch, want := range map[string]int64{
		"resnet8": 12_501_632, "wrn28-4": 845_597_184, "resnet10": 889_229_312, "resnet18": 1_814_073_344,
		"mobilenet_v2": 300_774_272, "efficientnet_b0": 385_814_752, "densenet121": 2_834_161_664,
		"resnet34": 3_663_761_408, "resnet50_imagenet": 4_089_184_256,
	} {
		if got := standard(t, arch).MultiplyAdds; got != want {
			t.Errorf("%s has %d multiply-adds, want %d", arch, got, want)
		}
	}
}

func TestEveryArchitectureLowersAtAnySize(t *testing.T) {
	for _, arch := range Architectures() {
		spec := resolve(t, Settings{Arch: arch})
		inputs := []dataset.Input{images(1, 1), images(28, 4)}
		if spec.Accepts(dataset.Image) != nil {
			inputs = []dataset.Input{{Kind: dataset.Tokens, Length: 1, Vocabulary: 2}, {Kind: dataset.Tokens, Length: 9, Vocabulary: 5, VectorWidth: 7}}
		}
		for _, input := range inputs {
			n := network(t, Config{Spec: spec, Input: input, Classes: 3, Tasks: 2})
			states, err := lowered.States(stepPlan(t, n, 1))
			if err != nil {
				t.Fatal(err)
			}
			// Each parameter has a momentum, and there is one meter.
			if want := len(n.Params) + len(n.trained(nil)) + 1; len(states) != want {
				t.Errorf("%s has %d pieces of state, want %d", arch, len(states), want)
			}
		}
	}
}

func TestSeparateRejectorGivesEachTasksLastOutput(t *testing.T) {
	linear := resolve(t, Settings{Arch: "linear"})
	n := network(t, Config{Spec: linear, Input: dataset.Input{Kind: dataset.Features, Features: 1}, Tasks: 2, Classes: 2, Defers: true, Rejector: &linear})
	p, err := n.InferencePlan(1)
	if err != nil {
		t.Fatal(err)
	}
	session, err := reference.Backend{}.Open([]*lowered.Plan{p}, nil)
	if err != nil {
		t.Fatal(err)
	}
	weights := Weights{"fc.weight": {1, 2, 3, 4}, "fc.bias": {0, 0, 0, 0}, "rejector.fc.weight": {5, 6}, "rejector.fc.bias": {1, 1}}
	got := make([]float32, 6)
	if err := errors.Join(n.Write(session, weights), session.Run(p, lowered.Feeds{FeedFeatures: {Floats: []float32{10}}}), session.Output(OutputLogits, got)); err != nil {
		t.Fatal(err)
	}
	if want := []float32{10, 20, 51, 30, 40, 61}; !slices.Equal(got, want) {
		t.Errorf("the logits are %v, want %v", got, want)
	}
	if read, err := n.Read(session); err != nil || !cmp.Equal(read, weights) {
		t.Errorf("read back %v and %v", read, err)
	}
}

func TestSpeltOutDefaultsGiveTheSameSpec(t *testing.T) {
	for _, spelt := range []Settings{
		{Arch: "MLP", Hidden: []int{32}, Dropout: new(0.0)},
		{Arch: "resnet8", Width: 16},
		{Arch: "efficientnet_b0", Dropout: new(0.2), StochasticDepth: new(0.2)},
		{Arch: "textcnn", Embedding: 100, Filters: 300, Dropout: new(0.5)},
	} {
		if diff := cmp.Diff(resolve(t, Settings{Arch: strings.ToLower(spelt.Arch)}), resolve(t, spelt)); diff != "" {
			t.Errorf("%s:\n%s", spelt.Arch, diff)
		}
	}
}

func TestBadSettingsAreBlamed(t *testing.T) {
	for _, c := range []struct {
		settings  Settings
		key, want string
	}{
		{Settings{Arch: "mobilenetv2"}, "arch", `did you mean "mobilenet_v2"`},
		{Settings{Arch: "resnet9"}, "arch", "6n+2"},
		{Settings{Arch: "resnet08"}, "arch", "unknown architecture"},
		{Settings{Arch: "resnet6000002"}, "arch", "6n+2"},
		{Settings{Arch: "wrn26-4"}, "arch", "6n+4"},
		{Settings{Arch: "resnet8", Hidden: []int{4}}, "hidden", "does not apply to resnet8, which takes width"},
		{Settings{Arch: "mlp", Hidden: []int{}}, "hidden", "arch: linear"},
		{Settings{Arch: "mlp", Hidden: []int{4, 0}}, "hidden", "between 1 and"},
		{Settings{Arch: "mlp", Dropout: new(1.0)}, "dropout", "below 1"},
		{Settings{Arch: "mlp", Hidden: []int{65536, 65536}}, "arch", "the limit is"},
		{Settings{Arch: "textcnn"}, "arch", "takes text, but the data is images"},
	} {
		spec, err := c.settings.Resolve()
		if err == nil {
			_, err = New(Config{Spec: spec, Input: images(8, 3), Classes: 2})
		}
		blamed, ok := errors.AsType[*fault.SettingError](err)
		if !ok || blamed.Key != c.key || !strings.Contains(blamed.Problem, c.want) {
			t.Errorf("%+v gave %v, want %q at %q", c.settings, err, c.want, c.key)
		}
	}
}
