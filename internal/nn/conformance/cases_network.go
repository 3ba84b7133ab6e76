package conformance

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	"handoff/internal/dataset"
	"handoff/internal/nn/graph"
	"handoff/internal/nn/lowered"
	"handoff/internal/nn/model"
	"handoff/internal/nn/reference"
	"handoff/internal/rng"
)

// network is a small model that is trained for a full batch and a partial one, and then applied.
// Together these networks hold every pattern of instructions that a backend might fuse.
type network struct {
	input  dataset.Input
	logits func(b *graph.Builder, rows int) graph.Tensor
}

func networkCases() []Case {
	resident := imageInput(9, 7, 3)
	resident.Streamed = false
	networks := map[string]network{
		"mlp":             fromSpec(model.Spec{Arch: "mlp", Hidden: []int{24, 9}, Dropout: 0.25}, dataset.Input{Kind: dataset.Features, Features: 21}),
		"resnet":          fromSpec(model.Spec{Arch: "resnet8", Width: 8}, resident),
		"resnet-odd":      fromSpec(model.Spec{Arch: "resnet8", Width: 7}, imageInput(8, 11, 1)),
		"wide-resnet":     fromSpec(model.Spec{Arch: "wrn10-1", Dropout: 0.25}, imageInput(6, 8, 3)),
		"text":            fromSpec(model.Spec{Arch: "textcnn", Embedding: 12, Filters: 10, Dropout: 0.5}, dataset.Input{Kind: dataset.Tokens, Length: 11, Vocabulary: 30}),
		"dense-blocks":    fromBlocks(imageInput(19, 17, 3), denseBlocks),
		"inverted-blocks": fromBlocks(imageInput(11, 12, 3), invertedBlocks),
	}
	var cases []Case
	for _, name := range slices.Sorted(maps.Keys(networks)) {
		cases = append(cases, Case{Name: "network/" + name, run: networks[name].run})
	}
	return append(cases, Case{Name: "network/repeats-exactly", run: networks["inverted-blocks"].repeats})
}

func fromSpec(spec model.Spec, input dataset.Input) network {
	return network{input, func(b *graph.Builder, rows int) graph.Tensor {
		n, err := model.New(model.Config{Spec: spec, Input: input, Classes: classes})
		if err != nil {
			return b.Fail(err)
		}
		return n.Logits(b, rows)
	}}
}

// blocks adds layers with numbered names.
type blocks struct {
	b     *graph.Builder
	count int
}

func (l *blocks) name(suffix string) string {
	l.count++
	return strconv.Itoa(l.count) + suffix
}

func (l *blocks) conv(x graph.Tensor, filters, size, stride, groups int) graph.Tensor {
	return x.Conv(l.b.Param(l.name(".weight"), filters, size, size, x.Dim(-1)/groups), stride, size/2)
}

func (l *blocks) norm(x graph.Tensor, act lowered.Func) graph.Tensor {
	c := x.Dim(-1)
	return x.BatchNorm(l.b.Param(l.name(".weight"), c), l.b.Param(l.name(".bias"), c), l.b.Buffer(l.name(".running_stats"), 2, c)).Apply(act)
}

func (l *blocks) dense(x graph.Tensor, out int) graph.Tensor {
	return x.Dense(l.b.Param(l.name(".weight"), out, x.Dim(-1))).Add(l.b.Param(l.name(".bias"), out))
}

func fromBlocks(in dataset.Input, body func(*blocks, graph.Tensor) graph.Tensor) network {
	return network{in, func(b *graph.Builder, rows int) graph.Tensor {
		l := &blocks{b: b}
		x := b.Images(lowered.Images{N: rows, H: in.Height, W: in.Width, C: in.Channels, SrcH: in.Height, SrcW: in.Width, Mean: in.Mean, Std: in.Std}, true)
		return l.dense(body(l, x).GlobalAvgPool(), classes).Reshape(rows, 1, classes)
	}}
}

// denseBlocks is DenseNet in miniature.
func denseBlocks(l *blocks, x graph.Tensor) graph.Tensor {
	x = l.norm(l.conv(x, 16, 7, 2, 1), lowered.ReLU).MaxPool(3, 2, 1)
	for block, depth := range []int{3, 1} {
		if block > 0 {
			x = l.conv(l.norm(x, lowered.ReLU), x.Dim(-1)/2, 1, 1, 1).AvgPool(2, 2)
		}
		for range depth {
			y := l.conv(l.norm(x, lowered.ReLU), 32, 1, 1, 1)
			x = x.Concat(l.conv(l.norm(y, lowered.ReLU), 16, 3, 1, 1))
		}
	}
	return l.norm(x, lowered.ReLU)
}

// invertedBlocks is a block of MobileNetV2 and two of EfficientNet.
func invertedBlocks(l *blocks, x graph.Tensor) graph.Tensor {
	x = l.norm(l.conv(x, 16, 3, 2, 1), lowered.ReLU6)
	expand := func(x graph.Tensor, size, stride int, act lowered.Func) graph.Tensor {
		y := l.norm(l.conv(x, 48, 1, 1, 1), act)
		return l.norm(l.conv(y, 48, size, stride, 48), act)
	}
	excite := func(y graph.Tensor) graph.Tensor {
		gate := l.dense(l.dense(y.GlobalAvgPool(), 6).Apply(lowered.SiLU), y.Dim(-1)).Sigmoid()
		return y.Mul(gate.Reshape(y.Dim(0), 1, 1, -1))
	}
	project := func(y graph.Tensor, width int) graph.Tensor {
		return l.norm(l.conv(y, width, 1, 1, 1), lowered.Identity)
	}
	x = project(expand(x, 3, 1, lowered.ReLU6), 16).Add(x)
	x = project(excite(expand(x, 5, 2, lowered.SiLU)), 24)
	x = project(excite(expand(x, 3, 1, lowered.SiLU)), 24).StochasticDepth("depth", 0.3).Add(x)
	return l.norm(l.conv(x, 32, 1, 1, 1), lowered.SiLU)
}

// outcome is what a network computed: its outputs, and the change in each piece of state.
type outcome struct {
	losses, logits []float32
	changes        map[string][]float32
	pinned         []byte
}

func (n network) train(backend lowered.Backend, seed int64, nudge float32, pinned []byte) (outcome, error) {
	batches := []int{5, 3}
	optimizer := graph.Optimizer{Momentum: 0.9, Nesterov: true, WeightDecay: 0.01}
	var p planner
	for _, rows := range batches {
		b := graph.NewTraining(seed)
		p.add(b.LowerStep(fmt.Sprint("train ", rows), crossEntropy(n.logits(b, rows)), rows, optimizer))
	}
	b := graph.NewInference()
	infer := p.add(b.Lower("infer", map[string]graph.Tensor{model.OutputLogits: n.logits(b, batches[0])}))
	if p.err != nil {
		return outcome{}, p.err
	}
	weights, err := lowered.States(infer)
	if err != nil {
		return outcome{}, err
	}
	o := outcome{changes: map[string][]float32{}}
	err = drive(backend, p.plans, pinned, func(d *driver) {
		feed := func(step, rows int) lowered.Feeds {
			feeds := drawBatch(100*seed+int64(step), rows, n.input)
			optimizer.Feed(feeds, graph.Step{Number: step, LR: 0.01})
			if n.input.Kind == dataset.Image && !n.input.Streamed {
				d.bind(graph.FeedImages, feeds[graph.FeedImages].Bytes)
			}
			return feeds
		}
		for _, v := range weights {
			d.write(v.Name, initialState(seed, nudge, v))
		}
		// Inference comes first as well, so that anything it derives from the weights goes stale.
		d.run(infer, feed(1, batches[0]))
		for i, rows := range batches {
			d.run(p.plans[i], feed(i+1, rows))
			o.losses = append(o.losses, d.output(graph.OutputLoss, 1)...)
		}
		o.losses = append(o.losses, d.read(graph.StateMeter, lowered.MeterLen)[lowered.MeterSum]/float32(batches[0]+batches[1]))
		d.run(infer, feed(3, batches[0]))
		o.logits = d.output(model.OutputLogits, batches[0]*classes)
		for _, v := range weights {
			o.changes[v.Name] = difference(d.read(v.Name, v.Len()), initialState(seed, nudge, v))
		}
		o.pinned = d.session.Pinned()
	})
	return o, err
}

func initialState(seed int64, nudge float32, v lowered.Value) []float32 {
	data := drawWeights(seed, v.Name, v.Shape)
	if strings.HasSuffix(v.Name, ".running_stats") {
		copy(data[len(data)/2:], drawWeights(seed, "variance.weight", v.Shape[1:]))
	}
	signs := rng.New(seed, "nudge/"+v.Name)
	for i := range data {
		data[i] *= 1 + nudge*(2*float32(signs.At(uint64(i))%2)-1)
	}
	return data
}

// nudge is the relative change in the weights that stands for a backend's rounding.
const nudge = 2e-6

// run checks the backend on one draw, which the reference alone chooses. Now and then an input of
// ReLU lies within rounding of 0, and the side that it falls on changes a gradient by far more than
// rounding does. Such a draw has no one right answer: the reference disagrees with itself on it when
// the weights are nudged.
func (n network) run(backend lowered.Backend, j *judge) error {
	const draws = 20
	for seed := range int64(draws) {
		want, err := n.train(reference.Backend{}, seed, 0, nil)
		if err != nil {
			return err
		}
		agrees := func(backend lowered.Backend, j *judge, nudge float32) error {
			got, err := n.train(backend, seed, nudge, nil)
			if err != nil {
				return err
			}
			return j.outcomes(got, want)
		}
		if agrees(reference.Backend{}, &judge{}, nudge) == nil && agrees(reference.Backend{}, &judge{}, -nudge) == nil {
			return agrees(backend, j, 0)
		}
	}
	return fmt.Errorf("none of %d draws is stable under rounding", draws)
}

func (j *judge) outcomes(got, want outcome) error {
	var changes []summary
	for _, name := range slices.Sorted(maps.Keys(want.changes)) {
		changes = append(changes, summary{"the change in " + name, norm(want.changes[name]), norm(difference(got.changes[name], want.changes[name]))})
	}
	return errors.Join(
		j.elements("loss", got.losses, want.losses, j.pick(summed, 0.02)),
		j.elements("logit", got.logits, want.logits, j.pick(transformed, 0.05)),
		j.arrays(changes, j.pick(2e-3, 0.4)))
}

// repeats checks that a second session, given the first one's choices, gives the same bits.
func (n network) repeats(backend lowered.Backend, j *judge) error {
	first, err := n.train(backend, 0, 0, nil)
	if err != nil {
		return err
	}
	second, err := n.train(backend, 0, 0, first.pinned)
	if err != nil {
		return err
	}
	for _, name := range slices.Sorted(maps.Keys(first.changes)) {
		if err := j.elements("the second run's change in "+name, second.changes[name], first.changes[name], exact); err != nil {
			return err
		}
	}
	return j.elements("the second run's logit", second.logits, first.logits, exact)
}
