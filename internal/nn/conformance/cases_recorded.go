package conformance

import (
	_ "embed" // the recordings travel in the binary, for selftest
	"errors"
	"fmt"
	"hash/crc32"
	"maps"
	"math"
	"slices"
	"strings"

	"handoff/internal/dataset"
	"handoff/internal/format/safetensors"
	"handoff/internal/nn/graph"
	"handoff/internal/nn/lowered"
	"handoff/internal/nn/model"
	"handoff/internal/nn/reference"
	"handoff/internal/rng"
)

// recordings holds what PyTorch computed in float64. tools/pytorch/record.py writes it.
//
//go:embed recorded/networks.safetensors
var recordings string

// recording looks up one case's results.
type recording func(key string) []float32

func recordedCase(name, label string, large bool, run func(lowered.Backend, *judge, recording) error) Case {
	return Case{Name: "pytorch/" + label, Large: large, run: func(backend lowered.Backend, j *judge) error {
		file, err := safetensors.Decode([]byte(recordings))
		if err != nil {
			return err
		}
		if !slices.ContainsFunc(slices.Collect(maps.Keys(file.Tensors)), func(key string) bool { return strings.HasPrefix(key, name+"/") }) {
			return fmt.Errorf("%s has no recording: add it to tools/pytorch/record_networks.py, and run record.py", name)
		}
		return run(backend, j, func(key string) []float32 { return file.Tensors[name+"/"+key].Data })
	}}
}

func recordedCases() []Case {
	var cases []Case
	for _, a := range []architecture{
		{model.Spec{Arch: "linear"}, imageInput(5, 4, 3), 3, false},
		{model.Spec{Arch: "mlp", Hidden: []int{9, 5}}, imageInput(5, 4, 3), 3, false},
		{model.Spec{Arch: "textcnn", Embedding: 6, Filters: 5}, dataset.Input{Kind: dataset.Tokens, Length: 9, Vocabulary: 20}, 3, false},
		{model.Spec{Arch: "resnet14", Width: 16}, imageInput(13, 11, 1), 3, true},
		{model.Spec{Arch: "wrn10-2"}, imageInput(10, 9, 3), 3, true},
		{model.Spec{Arch: "resnet10", Width: 8}, imageInput(40, 35, 3), 4, true},
		{model.Spec{Arch: "resnet18", Width: 64}, imageInput(35, 33, 3), 2, true},
		{model.Spec{Arch: "resnet34", Width: 4}, imageInput(70, 65, 3), 4, true},
		{model.Spec{Arch: "resnet50_imagenet", Width: 4}, imageInput(70, 65, 3), 4, true},
		{model.Spec{Arch: "mobilenet_v2"}, imageInput(40, 35, 3), 4, true},
		{model.Spec{Arch: "efficientnet_b0"}, imageInput(40, 35, 3), 4, true},
		{model.Spec{Arch: "densenet121"}, imageInput(61, 33, 3), 3, true},
	} {
		cases = append(cases, recordedCase(a.spec.Arch, a.spec.Arch, a.large, a.run))
	}
	for _, t := range []tenSteps{
		{"sgd", graph.Optimizer{}, 0.02, 0},
		{"momentum", graph.Optimizer{Momentum: 0.9, WeightDecay: 0.05}, 0.01, 0},
		{"nesterov", graph.Optimizer{Momentum: 0.9, Nesterov: true, WeightDecay: 0.05}, 0.01, 0},
		{"adam", graph.Optimizer{Method: lowered.Adam, WeightDecay: 0.05}, 0.002, 0},
		{"adamw", graph.Optimizer{Method: lowered.AdamW, WeightDecay: 0.5}, 0.002, 0},
		{"micro-batches", graph.Optimizer{Momentum: 0.9, WeightDecay: 0.05}, 0.01, 3},
	} {
		cases = append(cases, recordedCase(t.name, "ten-steps-"+t.name, false, t.run))
	}
	return append(cases, recipeCases()...)
}

// drawnNetwork returns a network and weights that were drawn in PyTorch's layouts and imported,
// along with a checksum of the keys and shapes.
func drawnNetwork(spec model.Spec, input dataset.Input, seed int64) (*model.Network, model.Weights, float32, error) {
	n, err := model.New(model.Config{Spec: spec, Input: input, Classes: classes})
	if err != nil {
		return nil, nil, 0, err
	}
	blank := model.Weights{}
	for _, p := range n.Params {
		blank[p.Name] = make([]float32, lowered.Len(p.Shape))
	}
	file, err := n.Export(blank, 0)
	if err != nil {
		return nil, nil, 0, err
	}
	var layout []byte
	for _, key := range slices.Sorted(maps.Keys(file.Tensors)) {
		t := file.Tensors[key]
		copy(t.Data, drawWeights(seed, key, t.Shape))
		layout = fmt.Appendf(layout, "%s %v\n", key, t.Shape)
	}
	weights, _, err := n.Import(file, seed)
	return n, weights, float32(crc32.ChecksumIEEE(layout) % (1 << 24)), err
}

// summaries checks arrays against their recorded norms and products with random vectors. Those
// vectors have unit variance, so a product's error is a sample of the size of the array's error.
func (j *judge) summaries(n *model.Network, arrays model.Weights, want []float32, tolerance float64) error {
	file, err := n.Export(arrays, 0)
	if err != nil {
		return err
	}
	var all []summary
	for _, key := range slices.Sorted(maps.Keys(file.Tensors)) {
		if strings.HasSuffix(key, "num_batches_tracked") {
			continue
		}
		data, direction, product := file.Tensors[key].Data, rng.New(0, "projection/"+key), 0.0
		for i, v := range data {
			product += float64(v) * (2*direction.Float(uint64(i)) - 1) * math.Sqrt(3)
		}
		size, wantProduct := float64(want[2*len(all)]), float64(want[2*len(all)+1])
		all = append(all, summary{key, size, max(math.Abs(norm(data)-size), math.Abs(product-wantProduct))})
	}
	return j.arrays(all, tolerance)
}

// architecture checks one training step of a model, and then its logits for other examples.
type architecture struct {
	spec  model.Spec
	input dataset.Input
	rows  int
	large bool
}

func (a architecture) run(backend lowered.Backend, j *judge, want recording) error {
	n, weights, layout, err := drawnNetwork(a.spec, a.input, 0)
	if err != nil {
		return err
	}
	if layout != want("layout")[0] {
		return errors.New("the keys or shapes of the weights are not PyTorch's")
	}
	var p planner
	training := model.Training{Loss: crossEntropy}
	step, infer := p.add(n.MicroBatchPlan(training, a.rows)), p.add(n.InferencePlan(a.rows))
	if p.err != nil {
		return p.err
	}
	var meanLoss, logits []float32
	results := model.Weights{}
	err = drive(backend, p.plans, nil, func(d *driver) {
		d.do(func() error { return n.Write(d.session, weights) })
		feeds := drawBatch(0, a.rows, a.input)
		training.Optimizer.Feed(feeds, graph.Step{Number: 1, Share: 1})
		d.run(step, feeds)
		meanLoss = d.output(graph.OutputLoss, 1)
		for _, param := range n.Params {
			if !param.Statistics {
				results[param.Name] = d.read(graph.GradientPrefix+param.Name, lowered.Len(param.Shape))
				continue
			}
			// The running statistics began at 0, so ten times them is the batch's. A variance from
			// so few examples can be near 0, hence the floor.
			results[param.Name] = d.read(param.Name, lowered.Len(param.Shape))
			for i, v := range results[param.Name] {
				weights[param.Name][i] = 10*v + 0.25*float32(i/param.Shape[1])
			}
			d.write(param.Name, weights[param.Name])
		}
		d.run(infer, drawBatch(1, a.rows, a.input))
		logits = d.output(model.OutputLogits, a.rows*classes)
	})
	if err != nil {
		return err
	}
	if err := errors.Join(
		j.elements("loss", meanLoss, want("loss"), j.pick(summed, 0.05)),
		j.elements("logit", logits, want("logits"), j.pick(transformed, a.roundedLogits())),
	); err != nil || j.precision == BF16 && a.large {
		// In bfloat16, rounding alone changes the gradients of a deep, untrained network by as much
		// as their size. The small networks of the "network" cases check them instead.
		return err
	}
	tolerance := j.pick(1e-3, 0.05)
	if _, plain := backend.(reference.Backend); a.large && !plain {
		// Among a million inputs of ReLU, some lie within float32's rounding of 0. Each one that
		// falls on the other side changes the gradients before it by up to a hundredth.
		tolerance = 0.05
	}
	return j.summaries(n, results, want("step"), tolerance)
}

// roundedLogits is the tolerance on logits in bfloat16. Rounding alone moves those of an untrained
// MobileNetV2 by 0.15.
func (a architecture) roundedLogits() float64 {
	if a.spec.ImageNet() {
		return 0.4
	}
	return 0.05
}

// tenSteps checks the training of a narrow resnet8, in which every fourth batch is a partial one.
type tenSteps struct {
	name      string
	optimizer graph.Optimizer
	lr        float64 // at the first step, after which it falls
	micro     int     // rows in a micro-batch, or 0
}

func (t tenSteps) run(backend lowered.Backend, j *judge, want recording) error {
	const steps, full, partial = 10, 5, 3
	input := imageInput(9, 7, 3)
	n, before, _, err := drawnNetwork(model.Spec{Arch: "resnet8", Width: 4}, input, int64(want("seed")[0]))
	if err != nil {
		return err
	}
	var p planner
	training := model.Training{Loss: crossEntropy, Optimizer: t.optimizer}
	byRows, size := map[int]*lowered.Plan{}, full
	var update *lowered.Plan
	if t.micro == 0 {
		byRows[full], byRows[partial] = p.add(n.StepPlan(training, full)), p.add(n.StepPlan(training, partial))
	} else {
		size, update = t.micro, p.add(n.UpdatePlan(training))
		byRows[size], byRows[full-size] = p.add(n.MicroBatchPlan(training, size)), p.add(n.MicroBatchPlan(training, full-size))
	}
	if p.err != nil {
		return p.err
	}
	var losses []float32
	changes := model.Weights{}
	err = drive(backend, p.plans, nil, func(d *driver) {
		d.do(func() error { return n.Write(d.session, before) })
		for step := 1; step <= steps; step++ {
			rows, lr := full, t.lr*(1-float64(step-1)/steps)
			if step%4 == 0 {
				rows = partial
			}
			var feeds lowered.Feeds
			for first := 0; first < rows; first += size {
				count := min(size, rows-first)
				feeds = drawBatch(int64(100*step+first), count, input)
				t.optimizer.Feed(feeds, graph.Step{Number: step, LR: lr, Micro: first / size, Share: float64(count) / float64(rows)})
				d.run(byRows[count], feeds)
				losses = append(losses, d.output(graph.OutputLoss, 1)...)
			}
			if update != nil {
				d.run(update, feeds)
			}
		}
		for name, initial := range before {
			changes[name] = difference(d.read(name, len(initial)), initial)
		}
	})
	if err != nil {
		return err
	}
	if err := j.elements("loss at step", losses, want("losses"), j.pick(summed, 0.02)); err != nil || j.precision == BF16 {
		return err
	}
	return j.summaries(n, changes, want("changes"), 1e-3)
}
