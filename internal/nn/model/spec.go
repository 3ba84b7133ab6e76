// Package model defines the architectures, turns them into plans, and moves their weights to and
// from PyTorch's names and layouts. An architecture is one file, which registers a family.
package model

import (
	"slices"
	"strings"

	"handoff/internal/dataset"
	"handoff/internal/fault"
	"handoff/internal/nn/graph"
	"handoff/internal/pipeline/yamltree"
)

// Settings is the part of a `models:` entry that chooses the architecture.
type Settings struct {
	Arch            string   `yaml:"arch"`
	Hidden          []int    `yaml:"hidden"`
	Width           int      `yaml:"width" min:"1" max:"4096"`
	Embedding       int      `yaml:"embedding" min:"1" max:"4096"`
	Filters         int      `yaml:"filters" min:"1" max:"4096"`
	Dropout         *float64 `yaml:"dropout" min:"0" max:"1"`
	StochasticDepth *float64 `yaml:"stochastic_depth" min:"0" max:"1"`
}

// Spec is an architecture with its defaults filled in, so that equal models have equal specs.
type Spec struct {
	Arch            string  `json:"arch"`
	Hidden          []int   `json:"hidden,omitempty"`
	Width           int     `json:"width,omitzero"`
	Embedding       int     `json:"embedding,omitzero"`
	Filters         int     `json:"filters,omitzero"`
	Dropout         float64 `json:"dropout,omitzero"`
	StochasticDepth float64 `json:"stochastic_depth,omitzero"`
}

// Limits, far above real use, that keep a slip of the keyboard from exhausting memory.
const (
	maxDepth      = 1202
	maxHidden     = 1 << 16
	maxParameters = 1 << 30
)

// architecture is one member of a family.
type architecture struct {
	defaults Spec
	settings []string       // the keys of Settings that apply, apart from arch
	inputs   []dataset.Kind // the kinds of example that it takes
	// imageNet says that it was designed for 224 pixels and 1,000 classes.
	imageNet bool
	// build returns the logits, [rows, outputs], which it gets from l.head.
	build func(l *layers, spec Spec, x graph.Tensor) graph.Tensor
}

// family is a set of architectures that share a file.
type family struct {
	examples []string // the names that are listed to users
	// find returns the architecture with the given name, or nil. The error explains why a name of
	// the family's form is refused, and counts only if no other family has that name.
	find func(name string) (*architecture, error)
}

// families is filled by the architectures' files as the program starts, and is then only read.
var families []family

func register(f family) { families = append(families, f) }

// registerOne adds a family of one.
func registerOne(name string, a architecture) {
	register(family{examples: []string{name}, find: func(asked string) (*architecture, error) {
		if asked != name {
			return nil, nil
		}
		return &a, nil
	}})
}

// Architectures lists the names of the architectures, with examples for the families that have
// numbers in their names.
func Architectures() []string {
	var names []string
	for _, f := range families {
		names = append(names, f.examples...)
	}
	slices.Sort(names)
	return names
}

func lookup(name string) (*architecture, error) {
	refusal := fault.Setting("arch", "%s", yamltree.Unknown("architecture", name, Architectures()))
	for _, f := range families {
		a, err := f.find(name)
		if a != nil {
			return a, nil
		}
		if err != nil {
			refusal = fault.Setting("arch", "%v", err)
		}
	}
	return nil, refusal
}

// Resolve checks the settings, and fills in the architecture's defaults.
func (s Settings) Resolve() (Spec, error) {
	name := strings.ToLower(s.Arch)
	a, err := lookup(name)
	if err != nil {
		return Spec{}, err
	}
	spec := a.defaults
	spec.Arch = name
	for _, option := range []struct {
		key   string
		given bool
		set   func()
	}{
		{"hidden", s.Hidden != nil, func() { spec.Hidden = s.Hidden }},
		{"width", s.Width != 0, func() { spec.Width = s.Width }},
		{"embedding", s.Embedding != 0, func() { spec.Embedding = s.Embedding }},
		{"filters", s.Filters != 0, func() { spec.Filters = s.Filters }},
		{"dropout", s.Dropout != nil, func() { spec.Dropout = *s.Dropout }},
		{"stochastic_depth", s.StochasticDepth != nil, func() { spec.StochasticDepth = *s.StochasticDepth }},
	} {
		if !option.given {
			continue
		}
		if !slices.Contains(a.settings, option.key) {
			return Spec{}, fault.Setting(option.key, "does not apply to %s%s", name, a.settingsHint())
		}
		option.set()
	}
	spec.Hidden = slices.Clone(spec.Hidden)
	return spec, spec.check()
}

func (a *architecture) settingsHint() string {
	if len(a.settings) == 0 {
		return ""
	}
	return ", which takes " + strings.Join(a.settings, ", ")
}

func (s Spec) check() error {
	switch {
	case s.Hidden != nil && len(s.Hidden) == 0:
		return fault.Setting("hidden", "needs at least one layer; for none, use arch: linear")
	case len(s.Hidden) > maxDepth:
		return fault.Setting("hidden", "has %d layers; the limit is %d", len(s.Hidden), maxDepth)
	case slices.ContainsFunc(s.Hidden, func(n int) bool { return n < 1 || n > maxHidden }):
		return fault.Setting("hidden", "widths must be between 1 and %d, not %v", maxHidden, s.Hidden)
	case s.Dropout >= 1:
		return fault.Setting("dropout", "must be below 1")
	case s.StochasticDepth >= 1:
		return fault.Setting("stochastic_depth", "must be below 1")
	}
	return nil
}

// ImageNet reports whether the architecture was designed for 224 pixels and 1,000 classes.
func (s Spec) ImageNet() bool {
	a, err := lookup(s.Arch)
	return err == nil && a.imageNet
}

// Accepts returns an error that blames arch, unless the architecture takes this kind of example.
func (s Spec) Accepts(kind dataset.Kind) error {
	a, err := lookup(s.Arch)
	if err != nil || slices.Contains(a.inputs, kind) {
		return err
	}
	words := map[dataset.Kind]string{
		dataset.None: "labels alone", dataset.Image: "images", dataset.Features: "tables of features", dataset.Tokens: "text",
	}
	var takes []string
	for _, k := range a.inputs {
		takes = append(takes, words[k])
	}
	return fault.Setting("arch", "%s takes %s, but the data is %s", s.Arch, strings.Join(takes, " or "), words[kind])
}
