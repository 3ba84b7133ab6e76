package bundle

import (
	"context"
	"errors"
	"fmt"
	"math"
	"reflect"
	"slices"

	"handoff/internal/dataset"
	"handoff/internal/dataset/loader"
	"handoff/internal/deferral"
	"handoff/internal/format/safetensors"
	"handoff/internal/jobs/job"
	"handoff/internal/nn/loss"
	"handoff/internal/nn/lowered"
	"handoff/internal/nn/model"
	"handoff/internal/nn/train"
)

// Limits, far above real use, on what a bundle may ask of memory.
const (
	maxInputValues = 1 << 26 // in one example
	maxLayerWidth  = 1 << 16
)

// network is a network that is ready to run.
type network struct {
	*model.Network
	weights model.Weights
	loss    *loss.Loss // nil for a rule's
}

// load checks the manifest, and builds every network that it names.
func (b *Bundle) load() error {
	if err := b.check(); err != nil {
		return err
	}
	if p := b.Preprocessing; p != nil {
		if _, err := p.Encoder(); err != nil {
			return err
		}
		if n := p.Input.RowLen(); n < 1 || n > maxInputValues || p.Input.VectorWidth < 0 || p.Input.VectorWidth > maxLayerWidth {
			return fmt.Errorf("an input has %d values or a word vector %d, which is out of range", n, p.Input.VectorWidth)
		}
	}
	b.networks, b.rules = make([]*network, len(b.Models)), map[string]*network{}
	for _, policy := range b.Policies {
		for _, s := range policy.Stages {
			if err := b.loadStage(s); err != nil {
				return fmt.Errorf("stage %q: %w", s.Name, err)
			}
		}
	}
	return nil
}

func (b *Bundle) loadStage(s Stage) error {
	if err := b.loadModel(s.Model, len(b.Classes)); err != nil || s.Score == nil {
		return err
	}
	if s.Score.Own && !b.networks[s.Model].Defers {
		return errors.New("its loss gives no score")
	}
	for _, helper := range s.Score.helpers() {
		if err := b.loadModel(helper, 2); err != nil {
			return err
		}
	}
	var err error
	if file := s.Score.RuleWeights; file != "" && b.rules[file] == nil {
		input := dataset.Input{Kind: dataset.Features, Features: deferral.FeatureCount(len(b.Classes))}
		b.rules[file], err = b.readNetwork(file, model.Config{Input: input, Tasks: 1, Classes: 1})
	}
	return err
}

func (b *Bundle) loadModel(index, classes int) error {
	m := b.Models[index]
	switch loaded := b.networks[index]; {
	case loaded != nil && loaded.Classes != classes:
		return fmt.Errorf("model %d is used with %d classes and with %d", index, loaded.Classes, classes)
	case loaded != nil, m.Kind != networkKind:
		return nil
	}
	l, err := loss.New(*m.Loss, classes, len(b.Tasks))
	if err != nil {
		return err
	}
	n, err := b.readNetwork(m.Weights, model.Config{Input: b.Preprocessing.Input, Tasks: len(b.Tasks), Classes: classes, Defers: l.Defers})
	if err != nil {
		return err
	}
	n.loss, b.networks[index] = l, n
	return nil
}

// readNetwork builds the network that a file describes, which must be as wanted but for its
// architecture.
func (b *Bundle) readNetwork(name string, want model.Config) (*network, error) {
	data, ok := b.files[name]
	if !ok {
		return nil, fmt.Errorf("the file %q is missing", name)
	}
	file, err := safetensors.Decode(data)
	if err != nil {
		return nil, err
	}
	description, err := model.Describe(file)
	if err != nil || description == nil {
		return nil, errors.Join(fmt.Errorf("%q does not describe its network", name), err)
	}
	config := description.Config()
	want.Spec, want.Rejector, want.Input.Streamed = config.Spec, config.Rejector, false
	if !reflect.DeepEqual(config, want) {
		return nil, fmt.Errorf("the network in %q does not fit the bundle's inputs, tasks or classes", name)
	}
	if !isSound(config.Spec) || config.Rejector != nil && !isSound(*config.Rejector) {
		return nil, fmt.Errorf("the network in %q has an architecture that this release lacks", name)
	}
	n := &network{}
	if n.Network, err = model.New(config); err != nil {
		return nil, err
	}
	incomplete := fmt.Errorf("%q lacks some of its network's weights", name)
	if n.ParameterCount() > len(data) {
		return nil, incomplete
	}
	var head model.Head
	if n.weights, head, err = n.Import(file, 0); err == nil && head != model.HeadKept {
		err = incomplete
	}
	return n, err
}

// isSound reports whether a config could have led to an architecture.
func isSound(spec model.Spec) bool {
	settings := model.Settings{Arch: spec.Arch, Hidden: spec.Hidden, Width: spec.Width, Embedding: spec.Embedding, Filters: spec.Filters}
	resolved, err := settings.Resolve()
	resolved.Dropout, resolved.StochasticDepth = spec.Dropout, spec.StochasticDepth // inference uses neither
	sizes := []int{spec.Width, spec.Embedding, spec.Filters}
	return err == nil && reflect.DeepEqual(resolved, spec) && slices.Min(sizes) >= 0 && slices.Max(sizes) <= maxLayerWidth
}

// logits runs the network on every row of a table.
func (n *network) logits(ctx context.Context, backend lowered.Backend, examples *dataset.Table) ([]float32, error) {
	logits, err := train.Predict(ctx, backend, n.Network, n.weights, func(job.Progress) {}, loader.FromTable(examples))
	if err != nil {
		return nil, err
	}
	return logits[0], nil
}

func isFinite(v float32) bool { return !math.IsNaN(float64(v)) && !math.IsInf(float64(v), 0) }
