package bundle

import (
	"cmp"
	"errors"
	"fmt"
	"reflect"
	"slices"

	"handoff/internal/dataset"
	"handoff/internal/format/safetensors"
	"handoff/internal/nn/loss"
	"handoff/internal/nn/model"
	"handoff/internal/pipeline/layout"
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

// Network returns the network of a model and its weights, or nil if it has none.
func (b *Bundle) Network(name string) (*model.Network, model.Weights) {
	if n := b.networks[name]; n != nil {
		return n.Network, n.weights
	}
	return nil, nil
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
	b.networks = map[string]*network{}
	for _, p := range b.Policies {
		for stage, name := range p.Stages {
			if err := b.loadModel(name, len(b.Classes), len(b.Tasks)); err != nil {
				return fmt.Errorf("stage %q: %w", b.Stages[stage], err)
			}
		}
		for i, c := range p.Scorers {
			if err := cmp.Or(b.loadModel(c.Stored, len(b.Classes), len(b.Tasks)), b.loadModel(c.Rejector, 2, len(b.Tasks)*max(c.Experts, 1))); err != nil {
				return fmt.Errorf("score %d: %w", i, err)
			}
			if c.Stored != "" && c.Rule == "" && (!b.networks[c.Stored].Defers || b.networks[c.Stored].Experts != c.Experts) {
				return fmt.Errorf("the loss of %s gives no score", c.Stored)
			}
		}
	}
	return nil
}

// loadModel builds a model's network, if it has one, for so many classes and tasks.
func (b *Bundle) loadModel(name string, classes, tasks int) (err error) {
	m, n := b.Models[name], b.networks[name]
	switch {
	case name == "" || m.Kind != layout.Network && m.Kind != layout.Rule:
		return nil
	case m.Kind == layout.Rule:
		input := dataset.Input{Kind: dataset.Features, Features: m.Input.Width()}
		b.networks[name], err = b.readNetwork(m.Weights, model.Config{Input: input, Tasks: 1, Classes: 1})
		return err
	case n != nil && (n.Classes != classes || n.Tasks != tasks):
		return fmt.Errorf("%s is used with %d tasks of %d classes, and with %d of %d", name, n.Tasks, n.Classes, tasks, classes)
	case m.Temperatures != nil && len(m.Temperatures) != tasks:
		return fmt.Errorf("%s needs a positive temperature for each task", name)
	case n != nil:
		return nil
	}
	l, err := loss.New(*m.Loss, classes, tasks)
	if err != nil {
		return err
	}
	want := model.Config{Input: b.Preprocessing.Input, Tasks: tasks, Classes: classes, Defers: l.Defers, Experts: l.Spec.Experts}
	if n, err = b.readNetwork(m.Weights, want); err != nil {
		return err
	}
	n.loss, b.networks[name] = l, n
	return b.loadModel(m.ExpertModel, 2, tasks)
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
