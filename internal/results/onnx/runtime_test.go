//go:build integration

package onnx

import (
	"math"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"handoff/internal/cluster/testserver"
	"handoff/internal/dataset"
	"handoff/internal/dataset/augment"
	"handoff/internal/dataset/datatest"
	"handoff/internal/format/npy"
	"handoff/internal/nn/cpu"
	"handoff/internal/nn/graph"
	"handoff/internal/nn/loss"
	"handoff/internal/nn/lowered"
	"handoff/internal/nn/model"
	"handoff/internal/nn/train"
	"handoff/internal/rng"
)

const rows = 6

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

// examplesOf returns examples that differ in more than their noise, as a table and as a .npy file.
func examplesOf(in dataset.Input) (*dataset.Table, []byte) {
	t, r, n := dataset.NewTable(in, rows), rng.New(0, "examples").Rand(), in.RowLen()
	for i := range rows * n {
		switch in.Kind {
		case dataset.Image:
			t.Pixels[i] = uint8(100 + 90*math.Sin(float64(i/in.Channels*(1+i/n)+i%in.Channels*i/n)/9) + 60*r.Float64())
		case dataset.Tokens:
			t.Tokens[i] = r.Int32N(int32(in.Vocabulary))
		default:
			t.Features[i] = float32(r.NormFloat64())
		}
	}
	switch in.Kind {
	case dataset.Image:
		return t, npy.Encode([]int{rows, in.StoredHeight, in.StoredWidth, in.Channels}, t.Pixels)
	case dataset.Tokens:
		return t, npy.Encode([]int{rows, n}, t.Tokens)
	}
	return t, npy.Encode([]int{rows, n}, t.Features)
}

// livelyWeights returns weights with which the input reaches the output. At their initial values, batch
// norms do nothing, and the signal dies out in a deep network.
func livelyWeights(n *model.Network, examples *dataset.Table) model.Weights {
	weights, r := n.Init(0), rng.New(0, "weights").Rand()
	for _, p := range n.Params {
		if p.Statistics {
			clear(weights[p.Name])
		}
		for i := 0; len(p.Shape) == 1 && i < p.Shape[0]; i++ {
			weights[p.Name][i] += 0.2 * float32(r.NormFloat64())
		}
	}
	if !slices.ContainsFunc(n.Params, func(p model.Param) bool { return p.Statistics }) {
		return weights
	}
	// One pass of training moves the running statistics from 0 a tenth of the way to those of the examples.
	b := graph.NewTraining(0)
	plan := must(b.Lower("statistics", map[string]graph.Tensor{model.OutputLogits: n.Logits(b, rows)}))
	session := must(cpu.Backend{}.Open([]*lowered.Plan{plan}, nil))
	defer session.Close()
	centre := augment.Center(n.Input)
	feeds := lowered.Feeds{
		graph.FeedImages: {Bytes: examples.Pixels}, graph.FeedRows: {Ints: []int32{0, 1, 2, 3, 4, 5}},
		graph.FeedAffine: {Floats: slices.Repeat(centre[:], rows)},
	}
	must(0, n.Write(session, weights))
	must(0, session.Run(plan, feeds))
	weights = must(n.Read(session))
	for _, p := range n.Params {
		for i := 0; p.Statistics && i < len(weights[p.Name]); i++ {
			weights[p.Name][i] *= 10
		}
	}
	return weights
}

func TestONNXRuntimeGivesOurProbabilities(t *testing.T) {
	python, dir := testserver.Python(t), t.TempDir()
	images := dataset.Input{
		Kind: dataset.Image, Height: 40, Width: 35, Channels: 3, StoredHeight: 45, StoredWidth: 38,
		Mean: []float32{0.4, 0.5, 0.6}, Std: []float32{0.2, 0.25, 0.3}, Streamed: true,
	}
	spec := func(arch string) model.Spec {
		s := must(model.Settings{Arch: arch}.Resolve())
		s.Dropout, s.StochasticDepth = 0, 0
		return s
	}
	text := dataset.Input{Kind: dataset.Tokens, Length: 9, Vocabulary: 30}
	configs := map[string]model.Config{
		"rejector":   {Spec: spec("resnet8"), Input: images, Tasks: 2, Defers: true, Rejector: new(spec("mlp"))},
		"short-text": {Spec: spec("textcnn"), Input: dataset.Input{Kind: dataset.Tokens, Length: 2, Vocabulary: 30}},
		"features":   {Spec: spec("mlp"), Input: dataset.Input{Kind: dataset.Features, Features: 7}},
	}
	for _, arch := range model.Architectures() {
		configs[arch] = model.Config{Spec: spec(arch), Input: images}
		if spec(arch).Accepts(dataset.Image) != nil {
			configs[arch] = model.Config{Spec: spec(arch), Input: text}
		}
	}
	ours := map[string][]float32{}
	for name, config := range configs {
		config.Classes = 5
		n := must(model.New(config))
		examples, file := examplesOf(n.Input)
		p := train.Predictor{Backend: cpu.Backend{}, Net: n, Weights: livelyWeights(n, examples)}
		plain := must(loss.New(loss.Spec{Name: loss.CrossEntropy}, n.Outputs(), n.Tasks))
		ours[name], _, _ = train.Decide(plain, must(p.Logits(t.Context(), examples)), nil)
		must(0, p.Close())

		g := &builder{}
		var input value
		switch in := n.Input; in.Kind {
		case dataset.Image:
			input = g.input(uint8Type, in.StoredHeight, in.StoredWidth, in.Channels)
		case dataset.Tokens:
			input = g.input(int64Type, in.Length)
		default:
			input = g.input(float32Type, in.Features)
		}
		g.output("probabilities", g.op("Softmax", g.network(n, p.Weights, input)), float32Type, n.Tasks, n.Outputs())
		if g.err != nil {
			t.Fatal(g.err)
		}
		datatest.Write(t, filepath.Join(dir, name+".onnx"), g.encode(name, nil))
		datatest.Write(t, filepath.Join(dir, name+".input.npy"), file)
	}
	if out, err := exec.CommandContext(t.Context(), python, "testdata/run_networks.py", dir).CombinedOutput(); err != nil {
		t.Fatalf("%v:\n%s", err, strings.TrimSpace(string(out)))
	}
	for name, want := range ours {
		got := must(npy.ReadNamed(filepath.Join(dir, name+".output.npy"))).Float32s()
		if len(got) != len(want) {
			t.Fatalf("%s gave %d probabilities, want %d", name, len(got), len(want))
		}
		var worst, spread float64
		for i, v := range want {
			worst, spread = max(worst, math.Abs(float64(got[i]-v))), max(spread, math.Abs(float64(v-want[i%(len(want)/rows)])))
		}
		t.Logf("%-16s differs by %.1e, and its rows from one another by %.1e", name, worst, spread)
		if !(worst < 1e-4 && spread > 1e-2) {
			t.Fail()
		}
	}
}
