package config

import (
	"maps"
	"slices"
	"strings"

	"handoff/internal/fault"
	"handoff/internal/nn/model"
)

// Distill is the setting that makes another model a model's teacher.
type Distill struct {
	From        string  `yaml:"from"`
	Temperature float64 `yaml:"temperature" min:"0.01" max:"1000"`
	Weight      float64 `yaml:"weight" min:"0" max:"1"`
}

// SetDefaults implements yamltree.Defaulter.
func (d *Distill) SetDefaults() { *d = Distill{Temperature: 4, Weight: 0.9} }

// ShorthandKey implements yamltree.Shorthand.
func (*Distill) ShorthandKey() string { return "from" }

// parent is a model that another learns from, and the key that says so.
type parent struct{ key, name string }

func (m *Model) parents() (parents []parent) {
	if m.StartFrom != "" {
		parents = append(parents, parent{"start_from", m.StartFrom})
	}
	if m.Distill != nil {
		parents = append(parents, parent{"distill.from", m.Distill.From})
	}
	return parents
}

// checkLineage checks the models that start from, or are distilled from, others.
func (s *Settings) checkLineage() error {
	sound := map[string]bool{}
	var check func(path []string) error
	check = func(path []string) error {
		name := path[len(path)-1]
		if sound[name] {
			return nil
		}
		for _, p := range s.Models[name].parents() {
			key := "models." + name + "." + p.key
			if err := s.checkModel(key, p.name); err != nil {
				return err
			}
			if other := s.Models[p.name]; !other.Trained() && (p.key == "start_from" || other.Command == nil) {
				return fault.Setting(key, "needs a model with an arch, and %s is only %s", p.name, other.Source())
			}
			if at := slices.Index(path, p.name); at >= 0 {
				return fault.Setting(key, "makes a circle, in which no model can be trained first: %s -> %s", strings.Join(path[at:], " -> "), p.name)
			}
			if err := check(append(path, p.name)); err != nil {
				return err
			}
		}
		sound[name] = true
		return fault.Under("models."+name, s.checkParents(s.Models[name]))
	}
	for _, name := range slices.Sorted(maps.Keys(s.Models)) {
		if err := check([]string{name}); err != nil {
			return err
		}
	}
	return nil
}

func (s *Settings) checkParents(m *Model) error {
	switch start := s.Models[m.StartFrom]; {
	case m.Distill != nil && m.Train.Epochs == 0:
		return fault.Setting("distill", "has no effect with 0 epochs")
	case m.StartFrom == "":
		return nil
	case m.Weights != "":
		return fault.Setting("start_from", "give weights or start_from, not both")
	case !sameLayers(m.Settings, start.Settings):
		return fault.Setting("start_from", "%s has another architecture or other sizes, so its weights do not fit; to learn from its answers, use distill", m.StartFrom)
	}
	return nil
}

// sameLayers compares two architectures, which Model.Validate has checked.
func sameLayers(a, b model.Settings) bool {
	x, _ := a.Resolve()
	y, _ := b.Resolve()
	return x.Arch == y.Arch && slices.Equal(x.Hidden, y.Hidden) && x.Width == y.Width && x.Embedding == y.Embedding && x.Filters == y.Filters
}
