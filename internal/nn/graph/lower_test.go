package graph

import (
	"fmt"
	"math"
	"slices"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"handoff/internal/format/safetensors/tensortest"
	"handoff/internal/nn/lowered"
	"handoff/internal/nn/reference"
	"handoff/internal/rng"
)

func opNames(p *lowered.Plan) []string {
	var names []string
	for _, instr := range p.Instrs {
		names = append(names, instr.Op.Name())
	}
	return names
}

func TestResidualBlockFusesInBothDirections(t *testing.T) {
	b := NewTraining(0)
	x := b.Floats("x", 2, 3, 3, 4).Conv(b.Param("stem", 4, 1, 1, 4), 1, 0)
	y := x.Conv(b.Param("w", 4, 3, 3, 4), 1, 1).BatchNorm(b.Param("gamma", 4), b.Param("beta", 4), b.Buffer("running", 2, 4))
	p, err := b.LowerStep("step", y.Add(x).ReLU().MeanAll(), 2, Optimizer{})
	if err != nil {
		t.Fatal(err)
	}
	want := strings.Fields(`unary conv conv batch_stats running_stats batch_norm sum
		broadcast batch_norm_grad_params batch_norm_grad_data conv_grad_data conv_grad_weights binary conv_grad_weights
		track optimize`)
	if got := opNames(p); !slices.Equal(got, want) {
		t.Errorf("the plan is\n%v, want\n%v", got, want)
	}
}

// Whatever shares the results of batch norms, additions and activations, fusing changes no value.
func TestFusionPreservesRandomGraphs(t *testing.T) {
	rapid.Check(t, func(r *rapid.T) {
		b := NewTraining(0)
		input := b.Floats("x", 6, 3)
		nodes, wrt := []Tensor{input.cast(lowered.Activation)}, []Tensor{input}
		recent := func() Tensor { return nodes[max(len(nodes)-1-rapid.IntRange(0, 3).Draw(r, "back"), 0)] }
		for i := range rapid.IntRange(2, 14).Draw(r, "length") {
			switch x := recent(); rapid.IntRange(0, 2).Draw(r, "op") {
			case 0:
				affine := b.Floats(fmt.Sprint("affine", i), 3)
				nodes = append(nodes, x.BatchNorm(affine, affine, b.Buffer(fmt.Sprint("running", i), 2, 3)))
			case 1:
				nodes = append(nodes, x.Add(recent()))
			default:
				nodes = append(nodes, x.Apply(rapid.SampledFrom([]lowered.Func{lowered.ReLU, lowered.ReLU6, lowered.SiLU, lowered.Sigmoid}).Draw(r, "func")))
			}
		}
		total := nodes[len(nodes)-1].Mul(b.Floats("dy", 6, 3)).MeanAll()
		outputs := map[string]Tensor{"total": total, "middle": recent(), "dx": b.Gradients(total, wrt...)[0]}
		unfused, err := b.lower("unfused", outputs, nil)
		if err != nil {
			r.Fatal(err)
		}
		feeds := lowered.Feeds{}
		for name, leaf := range b.named {
			random, data := rng.New(0, name).Rand(), make([]float32, leaf.Len())
			for i := range data {
				data[i] = float32(random.NormFloat64())
			}
			feeds[name] = lowered.Data{Floats: data}
		}
		want := tensortest.Outputs(t, reference.Backend{}, unfused.Plan, feeds)
		for name, got := range tensortest.Outputs(t, reference.Backend{}, mustLower(t, b, outputs), feeds) {
			tensortest.Near(t, name, got, want[name], 1e-4)
		}
	})
}

func TestDropoutDraws(t *testing.T) {
	const n, rate = 20_000, 0.3
	masks := func(seed int64, step Step) map[string][]float32 {
		b := NewTraining(seed)
		ones := b.Full(1, n/4, 4)
		feeds := lowered.Feeds{}
		Optimizer{}.Feed(feeds, step)
		return tensortest.Outputs(t, reference.Backend{}, mustLower(t, b, map[string]Tensor{
			"a": ones.Dropout("a", rate), "b": ones.Dropout("b", rate), "depth": ones.StochasticDepth("depth", rate),
		}), feeds)
	}
	base := masks(0, Step{Number: 1})
	if !slices.Equal(base["a"], masks(0, Step{Number: 1})["a"]) {
		t.Error("one seed and step gave two masks")
	}
	for what, other := range map[string][]float32{
		"layer": base["b"], "seed": masks(1, Step{Number: 1})["a"], "step": masks(0, Step{Number: 2})["a"],
		"micro-batch": masks(0, Step{Number: 1, Micro: 1})["a"],
	} {
		// Independent masks, each with a mean of 1, have a product with a mean of 1.
		product := 0.0
		for i, v := range other {
			product += float64(v*base["a"][i]) / n
		}
		if math.Abs(product-1) > 0.03 {
			t.Errorf("the mask for another %s has a mean product of %g with the first", what, product)
		}
	}
	for example := range slices.Chunk(base["depth"], 4) {
		if slices.Min(example) != slices.Max(example) {
			t.Fatalf("stochastic depth split an example: %v", example)
		}
	}
	b := NewInference()
	if p := mustLower(t, b, map[string]Tensor{"y": b.Floats("x", 4).Dropout("a", rate)}); slices.Contains(opNames(p), "dropout") {
		t.Error("inference drops units")
	}
}

func TestDecayCanSpareVectors(t *testing.T) {
	params := []lowered.Value{{Name: "w", Shape: []int{2, 3}, Storage: lowered.State}, {Name: "b", Shape: []int{2}, Storage: lowered.State}}
	for spare, want := range map[bool][]float32{false: {0.5, 0.5}, true: {0.5, 0}} {
		p, err := UpdatePlan(params, Optimizer{WeightDecay: 0.5, SpareVectors: spare})
		if err != nil {
			t.Fatal(err)
		}
		if got := p.Instrs[0].Op.(lowered.Optimize).Decay; !slices.Equal(got, want) {
			t.Errorf("with SpareVectors %t the decays are %v, want %v", spare, got, want)
		}
	}
}

func TestTheFirstErrorIsReported(t *testing.T) {
	for want, build := range map[string]func(b *Builder, x Tensor) Tensor{
		"cannot reshape":        func(_ *Builder, x Tensor) Tensor { return x.Reshape(5, -1) },
		"cannot broadcast":      func(b *Builder, x Tensor) Tensor { return x.Add(b.Floats("y", 1, 4, 1, 3)) },
		"do not fit images":     func(b *Builder, x Tensor) Tensor { return x.Conv(b.Param("w", 4, 3, 3, 2), 1, 1) },
		"does not fit an input": func(b *Builder, x Tensor) Tensor { return x.Conv(b.Param("w", 4, 7, 7, 3), 1, 0) },
		"do not fit inputs":     func(b *Builder, x Tensor) Tensor { return x.Dense(b.Param("w", 4, 5)) },
		"declared twice":        func(b *Builder, _ Tensor) Tensor { return b.Ints("x", 2, 4, 4, 3) },
		"has the shape [0]":     func(b *Builder, _ Tensor) Tensor { return b.Floats("y", 0) },
		"has no axis":           func(_ *Builder, x Tensor) Tensor { return x.Sum(4) },
		"cannot take":           func(_ *Builder, x Tensor) Tensor { return x.Slice(2, 4) },
		"needs 32 integers":     func(_ *Builder, x Tensor) Tensor { return x.Gather(x) },
		"dropout rate":          func(_ *Builder, x Tensor) Tensor { return x.Dropout("d", 1) },
		"needs floats":          func(b *Builder, _ Tensor) Tensor { return b.Ints("i", 3).Exp() },
		"differentiating":       func(b *Builder, x Tensor) Tensor { return x.Mul(b.Param("w", 3).Detach()) },
	} {
		b := NewTraining(0)
		y := build(b, b.Floats("x", 2, 4, 4, 3))
		y = y.ReLU().Dense(b.Param("later", 2, y.Dim(-1))).LogSoftmax().MeanAll()
		if _, err := b.LowerStep("step", y, 2, Optimizer{}); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got the error %v, want %q", err, want)
		}
	}
}
