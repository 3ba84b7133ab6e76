package config

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	"handoff/internal/dataset/source"
	"handoff/internal/deferral/expert"
	"handoff/internal/fault"
	"handoff/internal/nn/train"
	"handoff/internal/pipeline/yamltree"
)

// Point is one combination of a sweep's swept values.
type Point struct {
	Settings
	Label  string   // the case's name and the grid's key=value pairs; empty if nothing is swept
	Values []string // one for each of the sweep's keys
	// FilesFrom is the folder in which the commands' files lie.
	FilesFrom string

	root *yamltree.Node
}

// Settings is the sections of a config that may vary from point to point.
type Settings struct {
	Data    source.Settings   `yaml:"data"`
	Train   train.Settings    `yaml:"train"`
	Models  map[string]*Model `yaml:"models"`
	Cascade *Cascade          `yaml:"cascade"`
	Expert  *expert.Settings  `yaml:"expert"`
	Defer   *Defer            `yaml:"defer"`

	// Experts holds every expert by its name as a stage, Expert too. Team lists them in the config's order.
	Experts map[string]*expert.Settings `yaml:"experts"`
	Team    []string                    `yaml:"-"`
}

func newPoint(base *yamltree.Node, chosen []choice) (Point, error) {
	p := Point{root: base}
	var labels []string
	var err error
	for _, c := range chosen {
		labels, p.Values = append(labels, c.label), append(p.Values, c.value)
		for _, change := range c.changes {
			if p.root, err = p.root.With(change); err != nil {
				return p, err
			}
		}
	}
	p.Label = strings.Join(labels, ",")
	if p.root, err = inheritTraining(p.root); err != nil {
		return p, err
	}
	if err = p.root.Decode(&p.Settings); err == nil {
		p.complete(p.root)
		err = p.check()
	}
	return p, p.Locate(err)
}

// Locate gives an error that blames a setting its file and line, and names the point.
func (p *Point) Locate(err error) error {
	if err = p.root.Locate(err); err == nil || p.Label == "" || !fault.IsInput(err) {
		return err
	}
	return fmt.Errorf("%w\n  at the sweep's point %s", err, p.Label)
}

// inheritTraining completes each model's `train:` from the top-level one, and each method's from
// its model's. The inherited values keep their own positions.
func inheritTraining(root *yamltree.Node) (*yamltree.Node, error) {
	models := root.Get("models")
	if models == nil || models.Kind != yamltree.Map {
		return root, nil
	}
	defaults := root.Get("train").Over(&yamltree.Node{Position: root.Position, Kind: yamltree.Map})
	for _, e := range models.Entries {
		if e.Node.Kind == yamltree.Map && !slices.ContainsFunc(sourceFields(), func(f yamltree.Field) bool { return !e.Node.Get(f.Key).IsNull() }) {
			e.Node = e.Node.Put(yamltree.Entry{Position: e.Position, Key: "train", Node: inherit(e.Node.Get("train"), defaults)})
			models = models.Put(e)
		}
	}
	root = root.Put(yamltree.Entry{Position: models.Position, Key: "models", Node: models})

	name := root.Get("defer", "model")
	var err error
	for _, path := range methodPaths(root) {
		path = append(path, "train")
		if own := root.Get(path...); name != nil && !own.IsNull() && err == nil {
			root, err = root.With(yamltree.Entry{Position: own.Position, Key: strings.Join(path, "."), Node: inherit(own, models.Get(name.Text, "train"))})
		}
	}
	return root, err
}

// inherit completes a section from its defaults, which also stand in for a null.
func inherit(own, defaults *yamltree.Node) *yamltree.Node {
	if own == nil {
		return defaults
	}
	var removed []string
	for _, e := range own.Entries {
		if e.Node.IsNull() && defaults.Get(e.Key) != nil {
			removed = append(removed, e.Key)
		}
	}
	return own.Without(removed...).Over(defaults)
}

// complete fills in what the sections imply. Each has been checked by itself, and no check changes anything.
func (s *Settings) complete(root *yamltree.Node) {
	maps.DeleteFunc(s.Models, func(_ string, m *Model) bool { return m == nil })
	s.completeExperts(root.Get("experts"))
	if s.Defer != nil {
		s.Defer.complete(len(s.Team))
	}
}

// check checks the sections against one another.
func (s *Settings) check() error {
	switch {
	case s.Data.Source == "":
		return fault.Setting("data", "needs a source, as in data: {source: glyphs}")
	case len(s.Models) == 0:
		return fault.Setting("models", "needs at least one model, as in models: {small: {arch: resnet8}}")
	case s.Cascade == nil && s.Defer == nil:
		return fault.Setting("", "there is nothing to evaluate: add cascade, defer or both")
	}
	if err := cmp.Or(s.checkLineage(), s.checkExperts(), s.checkCascade(), s.checkDefer()); err != nil {
		return err
	}
	return s.checkLogged()
}
