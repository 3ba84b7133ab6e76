package graph

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"

	"gorgonia.org/gorgonia"
	"gorgonia.org/tensor"

	"handoff/internal/format/safetensors"
	"handoff/internal/format/safetensors/tensortest"
	"handoff/internal/nn/lowered"
	"handoff/internal/nn/reference"
)

func normalize(x []Tensor) Tensor {
	return x[0].BatchNorm(x[1], x[2], x[0].b.Buffer("running of "+x[0].value().Name, 2, x[0].Dim(-1)))
}

// formulas returns the cases of tools/pytorch/record_ops.py.
func formulas() map[string]func(x []Tensor) Tensor {
	return map[string]func(x []Tensor) Tensor{
		"conv":            func(x []Tensor) Tensor { return x[0].Conv(x[1], 1, 1) },
		"conv-stride":     func(x []Tensor) Tensor { return x[0].Conv(x[1], 2, 1) },
		"conv-pointwise":  func(x []Tensor) Tensor { return x[0].Conv(x[1], 2, 0) },
		"conv-grouped":    func(x []Tensor) Tensor { return x[0].Conv(x[1], 1, 1) },
		"conv-depthwise":  func(x []Tensor) Tensor { return x[0].Conv(x[1], 2, 2) },
		"conv-text":       func(x []Tensor) Tensor { return x[0].Conv(x[1], 1, 0) },
		"dense":           func(x []Tensor) Tensor { return x[0].Dense(x[1]) },
		"dense-one-row":   func(x []Tensor) Tensor { return x[0].Dense(x[1]) },
		"max-pool":        func(x []Tensor) Tensor { return x[0].MaxPool(3, 2, 1) },
		"avg-pool":        func(x []Tensor) Tensor { return x[0].AvgPool(2, 2) },
		"global-pool":     func(x []Tensor) Tensor { return x[0].GlobalAvgPool() },
		"norm":            normalize,
		"norm-relu":       func(x []Tensor) Tensor { return normalize(x).ReLU() },
		"norm-relu6":      func(x []Tensor) Tensor { return normalize(x).Apply(lowered.ReLU6) },
		"norm-silu":       func(x []Tensor) Tensor { return normalize(x).Apply(lowered.SiLU) },
		"norm-add":        func(x []Tensor) Tensor { return normalize(x).Add(x[3].cast(lowered.Activation)) },
		"norm-add-relu":   func(x []Tensor) Tensor { return normalize(x).Add(x[3].cast(lowered.Activation)).ReLU() },
		"norm-add-silu":   func(x []Tensor) Tensor { return normalize(x).Add(x[3].cast(lowered.Activation)).Apply(lowered.SiLU) },
		"norm-used-twice": func(x []Tensor) Tensor { z := normalize(x); return z.ReLU().Mul(z) },
		"norm-plus-norm":  func(x []Tensor) Tensor { return normalize(x).Add(normalize(x[3:])).ReLU() },
		"embedding":       func(x []Tensor) Tensor { return x[0].Embedding(x[1], -1) },
		"relu":            func(x []Tensor) Tensor { return x[0].ReLU() },
		"relu6":           func(x []Tensor) Tensor { return x[0].Apply(lowered.ReLU6) },
		"silu":            func(x []Tensor) Tensor { return x[0].Apply(lowered.SiLU) },
		"sigmoid":         func(x []Tensor) Tensor { return x[0].Sigmoid() },
		"softplus":        func(x []Tensor) Tensor { return x[0].Softplus() },
		"exp":             func(x []Tensor) Tensor { return x[0].Exp() },
		"log":             func(x []Tensor) Tensor { return x[0].Log() },
		"abs":             func(x []Tensor) Tensor { return x[0].Abs() },
		"affine":          func(x []Tensor) Tensor { return x[0].Affine(2.5, -1) },
		"clamp":           func(x []Tensor) Tensor { return x[0].Clamp(-0.5, 1) },
		"add":             func(x []Tensor) Tensor { return x[0].Add(x[1]) },
		"add-bias":        func(x []Tensor) Tensor { return x[0].Add(x[1]) },
		"sub":             func(x []Tensor) Tensor { return x[0].Sub(x[1]) },
		"sub-rows":        func(x []Tensor) Tensor { return x[0].Sub(x[1]) },
		"mul":             func(x []Tensor) Tensor { return x[0].Mul(x[1]) },
		"mul-channels":    func(x []Tensor) Tensor { return x[0].Mul(x[1]) },
		"mul-self":        func(x []Tensor) Tensor { return x[0].Mul(x[0]).Add(x[0]) },
		"div":             func(x []Tensor) Tensor { return x[0].Div(x[1]) },
		"div-scalar":      func(x []Tensor) Tensor { return x[0].Div(x[1]) },
		"select":          func(x []Tensor) Tensor { return x[0].Greater(x[1]).Select(x[0].Mul(x[0]), x[1]) },
		"sum":             func(x []Tensor) Tensor { return x[0].Sum(1) },
		"mean":            func(x []Tensor) Tensor { return x[0].Mean(-1) },
		"max":             func(x []Tensor) Tensor { return x[0].Max(1) },
		"rank":            func(x []Tensor) Tensor { return x[0].Rank(1).Mul(x[0]) },
		"detach":          func(x []Tensor) Tensor { return x[0].Mul(x[0].Detach()) },
		"log-softmax":     func(x []Tensor) Tensor { return x[0].LogSoftmax() },
		"log-sum-exp":     func(x []Tensor) Tensor { return x[0].LogSumExp() },
		"gather":          func(x []Tensor) Tensor { return x[0].Gather(x[1]) },
		"one-hot":         func(x []Tensor) Tensor { return x[0].Mul(x[1].OneHot(3)) },
		"concat":          func(x []Tensor) Tensor { return x[0].Concat(x[1]) },
		"slice":           func(x []Tensor) Tensor { return x[0].Slice(2, 5) },
	}
}

// recordedGraph is a formula on recorded inputs, with the gradients of sum(value * dy).
type recordedGraph struct {
	b       *Builder
	feeds   lowered.Feeds
	outputs map[string]Tensor // "value", and "grad0" and so on
}

func buildRecorded(recorded map[string]safetensors.Tensor, name string, formula func([]Tensor) Tensor) recordedGraph {
	g := recordedGraph{b: NewTraining(0), feeds: lowered.Feeds{}, outputs: map[string]Tensor{}}
	var inputs, floats []Tensor
	for i := 0; ; i++ {
		key := fmt.Sprint("input", i)
		input, ok := recorded[name+"/"+key]
		if !ok {
			break
		}
		g.feeds[key] = tensortest.Feed(input)
		if input.Integer {
			inputs = append(inputs, g.b.Ints(key, input.Shape...))
		} else {
			inputs = append(inputs, g.b.Floats(key, input.Shape...))
			floats = append(floats, inputs[i])
		}
	}
	value := formula(inputs)
	g.feeds["dy"] = tensortest.Feed(recorded[name+"/dy"])
	total := value.Reshape(-1).Mul(g.b.Floats("dy", value.Len())).Sum(0)
	g.outputs["value"] = value
	for i, grad := range g.b.Gradients(total, floats...) {
		g.outputs[strings.Replace(floats[i].value().Name, "input", "grad", 1)] = grad
	}
	return g
}

func mustLower(t *testing.T, b *Builder, outputs map[string]Tensor) *lowered.Plan {
	t.Helper()
	p, err := b.Lower(t.Name(), outputs)
	if err != nil {
		t.Fatal(err)
	}
	return p
}

// onGorgonia runs the graph as it was built, on Gorgonia's own machine.
func (g recordedGraph) onGorgonia(t *testing.T) map[string][]float32 {
	t.Helper()
	for name, leaf := range g.b.named {
		var backing any = make([]float32, leaf.Len())
		switch v := leaf.value(); {
		case v.Storage == lowered.Const:
			backing = slices.Clone(v.Data)
		case v.Type == lowered.Int32:
			backing = g.feeds[name].Ints
		case v.Storage == lowered.Feed:
			backing = slices.Clone(g.feeds[name].Floats)
		}
		if err := gorgonia.Let(leaf.node, tensor.New(tensor.WithShape(leaf.Len()), tensor.WithBacking(backing))); err != nil {
			t.Fatal(err)
		}
	}
	values := map[string]*gorgonia.Value{}
	for name, output := range g.outputs {
		values[name] = new(gorgonia.Value)
		gorgonia.Read(output.node, values[name])
	}
	machine := gorgonia.NewTapeMachine(g.b.graph)
	defer machine.Close()
	if err := machine.RunAll(); err != nil {
		t.Fatal(err)
	}
	results := map[string][]float32{}
	for name, value := range values {
		results[name] = dataOf(*value).Floats
	}
	return results
}

func TestOpsMatchPyTorch(t *testing.T) {
	recorded := tensortest.Read(t, "testdata/ops.safetensors")
	for name, formula := range formulas() {
		t.Run(name, func(t *testing.T) {
			g := buildRecorded(recorded, name, formula)
			machine := g.onGorgonia(t)
			for key, got := range tensortest.Outputs(t, reference.Backend{}, mustLower(t, g.b, g.outputs), g.feeds) {
				tensortest.Near(t, "the plan's "+key, got, recorded[name+"/"+key].Data, 4e-6)
				tensortest.Near(t, "Gorgonia's "+key, machine[key], recorded[name+"/"+key].Data, 4e-6)
			}
		})
	}
}

func TestGradientsMatchFiniteDifferences(t *testing.T) {
	recorded := tensortest.Read(t, "testdata/ops.safetensors")
	cases := formulas()
	// Detaching makes a gradient differ from the slope on purpose, and PyTorch cannot share our draws.
	cases["detach"] = func(x []Tensor) Tensor { return x[0].Dropout("a", 0.3).StochasticDepth("b", 0.3) }
	for name, formula := range cases {
		t.Run(name, func(t *testing.T) {
			g := buildRecorded(recorded, name, formula)
			g.feeds[feedDraw] = lowered.Data{Ints: []int32{1}}
			forward := mustLower(t, g.b, map[string]Tensor{"value": g.outputs["value"]})
			for key, grad := range tensortest.Outputs(t, reference.Backend{}, mustLower(t, g.b, g.outputs), g.feeds) {
				if key != "value" {
					x := g.feeds[strings.Replace(key, "grad", "input", 1)].Floats
					tensortest.Near(t, key, grad, slopes(t, forward, g.feeds, x), 3e-3)
				}
			}
		})
	}
}

// slopes returns the central differences of sum(value * dy) along each element of the feed x.
func slopes(t *testing.T, p *lowered.Plan, feeds lowered.Feeds, x []float32) []float32 {
	const h = 1.0 / 1024
	result := make([]float32, len(x))
	for i, original := range x {
		x[i] = original + h
		above := tensortest.Outputs(t, reference.Backend{}, p, feeds)["value"]
		x[i] = original - h
		below := tensortest.Outputs(t, reference.Backend{}, p, feeds)["value"]
		x[i] = original
		for k, dy := range feeds["dy"].Floats {
			result[i] += dy * (above[k] - below[k]) / (2 * h)
		}
	}
	return result
}

func TestImagesMatchGridSample(t *testing.T) {
	recorded := tensortest.Read(t, "testdata/ops.safetensors")
	b := NewInference()
	images := b.Images(lowered.Images{N: 3, H: 5, W: 4, C: 2, SrcH: 6, SrcW: 7, Mean: []float32{0.5, 0.25}, Std: []float32{0.25, 2}}, false)
	p := mustLower(t, b, map[string]Tensor{"value": images})
	session, err := reference.Backend{}.Open([]*lowered.Plan{p}, nil)
	if err != nil {
		t.Fatal(err)
	}
	got := make([]float32, images.Len())
	if err := errors.Join(
		session.Bind(FeedImages, tensortest.Feed(recorded["images/input0"]).Bytes),
		session.Run(p, lowered.Feeds{FeedRows: tensortest.Feed(recorded["images/input1"]), FeedAffine: tensortest.Feed(recorded["images/input2"])}),
		session.Output("value", got),
	); err != nil {
		t.Fatal(err)
	}
	tensortest.Near(t, "pixel", got, recorded["images/value"].Data, 1e-6)
}
