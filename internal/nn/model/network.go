package model

import (
	"fmt"

	"handoff/internal/dataset"
	"handoff/internal/fault"
	"handoff/internal/nn/graph"
	"handoff/internal/nn/lowered"
)

// The names of a network's inputs and output. Images come by graph.FeedImages, graph.FeedRows and
// graph.FeedAffine.
const (
	FeedFeatures = "features" // floats, [rows, Input.Features]
	FeedTokens   = "tokens"   // ints, [rows, Input.Length]
	OutputLogits = "logits"   // [rows, Tasks, Outputs()]
)

// rejectorPrefix starts the names of a separate rejector's parameters.
const rejectorPrefix = "rejector."

// Config fits an architecture to a problem.
type Config struct {
	Spec    Spec
	Input   dataset.Input // with Streamed, images are fed with each batch instead of bound once
	Tasks   int           // 0 means 1
	Classes int           // outputs for each task; 1 for a regression
	// Defers adds a last output to each task, for deferring.
	Defers bool
	// Experts, if it is not 0, is the number of such outputs.
	Experts int
	// Rejector, if set with Defers, is a second network that gives the deferring outputs, so that
	// they share no parameter with the classifier.
	Rejector *Spec
}

// Outputs returns the number of logits for each task.
func (c Config) Outputs() int {
	if c.Defers {
		return c.Classes + max(c.Experts, 1)
	}
	return c.Classes
}

// Network is a model without its weights, which live in a backend's session.
type Network struct {
	Config
	// Params lists the state that makes up the weights: parameters and running statistics.
	Params []Param
	// MultiplyAdds is the cost of one example's forward pass through convolutions and dense layers.
	MultiplyAdds int64
}

// New checks a configuration and lists its parameters. Its errors blame settings.
func New(config Config) (*Network, error) {
	config.Tasks = max(config.Tasks, 1)
	if config.Classes < 1 {
		return nil, fmt.Errorf("a network cannot have %d classes", config.Classes)
	}
	n := &Network{Config: config}
	b := graph.NewInference()
	_, l := n.build(b, 1, Training{})
	if err := b.Err(); err != nil {
		if !fault.IsInput(err) {
			err = fault.Setting("arch", "%s does not fit the data: %v", config.Spec.Arch, err)
		}
		return nil, err
	}
	n.Params, n.MultiplyAdds = l.params, l.multiplyAdds
	if count := n.ParameterCount(); count > maxParameters {
		return nil, fault.Setting("arch", "%s would have %d parameters; the limit is %d", config.Spec.Arch, count, maxParameters)
	}
	return n, nil
}

// ParameterCount returns the number of trained numbers, which leaves out running statistics.
func (n *Network) ParameterCount() int {
	count := 0
	for _, v := range n.trained(nil) {
		count += v.Len()
	}
	return count
}

func (n *Network) trained(frozen map[string]bool) []lowered.Value {
	var values []lowered.Value
	for _, p := range n.Params {
		if !p.Statistics && !frozen[p.Name] {
			values = append(values, lowered.Value{Name: p.Name, Shape: p.Shape, Storage: lowered.State})
		}
	}
	return values
}

// Logits adds the network to a graph, and returns its logits, [rows, Tasks, Outputs()].
func (n *Network) Logits(b *graph.Builder, rows int) graph.Tensor {
	logits, _ := n.build(b, rows, Training{})
	return logits
}

func (n *Network) build(b *graph.Builder, rows int, t Training) (graph.Tensor, *layers) {
	l := &layers{b: b, input: n.Input, frozen: t.Frozen}
	if err := n.Spec.Accepts(n.Input.Kind); err != nil {
		return b.Fail(err), l
	}
	x := n.examples(b, rows)
	if t.Examples != nil {
		x = t.Examples(x)
	}
	part := func(spec Spec, prefix string, outputs int) graph.Tensor {
		if err := spec.Accepts(n.Input.Kind); err != nil {
			return b.Fail(err)
		}
		a, _ := lookup(spec.Arch) // Accepts has found it
		l.prefix, l.outputs, l.convInit = prefix, n.Tasks*outputs, torchDefault
		return a.build(l, spec, x).Reshape(rows, n.Tasks, outputs)
	}
	if !n.Defers || n.Rejector == nil {
		return part(n.Spec, "", n.Outputs()), l
	}
	return part(n.Spec, "", n.Classes).Concat(part(*n.Rejector, rejectorPrefix, n.Outputs()-n.Classes)), l
}

func (n *Network) examples(b *graph.Builder, rows int) graph.Tensor {
	switch in := n.Input; in.Kind {
	case dataset.Image:
		return b.Images(lowered.Images{
			N: rows, H: in.Height, W: in.Width, C: in.Channels,
			SrcH: in.StoredHeight, SrcW: in.StoredWidth, Mean: in.Mean, Std: in.Std,
		}, in.Streamed)
	case dataset.Tokens:
		return b.Ints(FeedTokens, rows, in.Length)
	default:
		return b.Floats(FeedFeatures, rows, in.Features)
	}
}

// InferencePlan returns a plan that gives OutputLogits for a batch.
func (n *Network) InferencePlan(rows int) (*lowered.Plan, error) {
	b := graph.NewInference()
	return b.Lower(fmt.Sprintf("infer %d", rows), map[string]graph.Tensor{OutputLogits: n.Logits(b, rows)})
}

// Training says how a network learns.
type Training struct {
	// Loss turns logits into one number, declaring the feeds that it needs.
	Loss      func(logits graph.Tensor) graph.Tensor
	Optimizer graph.Optimizer
	Seed      int64 // of dropout
	// Examples, if set, changes a batch of images or features before the network sees it.
	Examples func(x graph.Tensor) graph.Tensor
	// Frozen is what Network.Frozen gives, or nil. Those parameters and running statistics never change.
	Frozen map[string]bool
}

func (n *Network) loss(b *graph.Builder, t Training, rows int) graph.Tensor {
	logits, _ := n.build(b, rows, t)
	return t.Loss(logits)
}

// StepPlan returns a plan for a whole training step on a batch. Besides the examples and the
// loss's feeds, it needs those of Optimizer.Feed.
func (n *Network) StepPlan(t Training, rows int) (*lowered.Plan, error) {
	b := graph.NewTraining(t.Seed)
	return b.LowerStep(fmt.Sprintf("train %d", rows), n.loss(b, t, rows), rows, t.Optimizer)
}

// MicroBatchPlan returns a plan that adds a batch's gradients to their sums. It takes the same
// feeds as StepPlan.
func (n *Network) MicroBatchPlan(t Training, rows int) (*lowered.Plan, error) {
	b := graph.NewTraining(t.Seed)
	return b.LowerMicroBatch(fmt.Sprintf("accumulate %d", rows), n.loss(b, t, rows), rows)
}

// UpdatePlan returns the plan that ends a step of micro-batches. It needs Optimizer.Feed's feeds.
func (n *Network) UpdatePlan(t Training) (*lowered.Plan, error) {
	return graph.UpdatePlan(n.trained(t.Frozen), t.Optimizer)
}
