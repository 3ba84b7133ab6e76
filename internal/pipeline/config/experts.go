package config

import (
	"maps"
	"slices"
	"strings"

	"handoff/internal/deferral"
	"handoff/internal/deferral/expert"
	"handoff/internal/deferral/methods"
	"handoff/internal/fault"
	"handoff/internal/pipeline/layout"
	"handoff/internal/pipeline/yamltree"
)

// completeExperts fills in Team, in the order of section, which is `experts:`. It turns `expert:` into the
// one entry of Experts, so that no code outside this file has to tell the two sections apart.
func (s *Settings) completeExperts(section *yamltree.Node) {
	maps.DeleteFunc(s.Experts, func(_ string, e *expert.Settings) bool { return e == nil })
	if len(s.Experts) == 0 && s.Expert != nil {
		s.Experts, s.Team = map[string]*expert.Settings{layout.SoleExpert: s.Expert}, []string{layout.SoleExpert}
		return
	}
	for i := 0; len(s.Team) < len(s.Experts); i++ {
		if name := section.Entries[i].Key; s.Experts[name] != nil {
			s.Team = append(s.Team, name)
		}
	}
}

// OwnName returns a stage's name if it is an entry of `experts:`, and else nothing.
func (s *Settings) OwnName(stage string) string {
	if s.Expert != nil || s.Experts[stage] == nil {
		return ""
	}
	return stage
}

// ExpertKey returns the key of an expert's section.
func (s *Settings) ExpertKey(name string) string { return strings.Join(s.expertPath(name), ".") }

func (s *Settings) expertPath(name string) []string {
	if s.Expert != nil {
		return []string{"expert"}
	}
	return []string{"experts", name}
}

// TeamSize returns how many experts end a list of stages, if several do, and else 0. A row goes to at most one of them.
func (s *Settings) TeamSize(stages []string) int {
	n := 0
	for n < len(stages)-1 && s.Experts[stages[len(stages)-1-n]] != nil {
		n++
	}
	if n < 2 {
		return 0
	}
	return n
}

func (s *Settings) checkExperts() error {
	switch {
	case s.Expert != nil && s.Experts[layout.SoleExpert] != s.Expert:
		return fault.Setting("experts", "give expert or experts, not both; move the one expert into experts, under a name")
	case len(s.Team) >= deferral.MaxStages:
		return fault.Setting("experts", "lists %d experts, and the limit is %d", len(s.Team), deferral.MaxStages-1)
	}
	for _, name := range s.Team {
		e, key := s.Experts[name], s.ExpertKey(name)
		switch {
		case strings.TrimSpace(name) == "":
			return fault.Setting("experts", "each expert needs a name")
		case s.Models[name] != nil && s.Expert != nil:
			return fault.Setting("models."+name, "this name stands for the expert; choose another")
		case s.Models[name] != nil:
			return fault.Setting(key, "a model has this name too; choose another")
		case e.Limit() != nil && s.Cascade != nil && s.Cascade.Models[0] == name:
			return fault.Setting(key+".capacity", "%s is the cascade's first stage, which must be able to take every row", name)
		case e.Kind != expert.Model:
			continue
		}
		if err := s.checkModel(key+".model", e.Model); err != nil {
			return err
		}
		if m := s.Models[e.Model]; e.Group != "" && !m.Trained() {
			return fault.Setting(key+".group", "trains the expert's model on one group, and %s is only %s", e.Model, m.Source())
		}
	}
	return nil
}

// checkTeam refuses the method at key if there are several experts, and it cannot choose among them.
func (s *Settings) checkTeam(key string, m *Method) error {
	if len(s.Team) < 2 || m.Own() || m.Kind().Team != methods.Cannot {
		return nil
	}
	return fault.Setting(key, "%s cannot take several experts. These can: %s", m.Name,
		strings.Join(methods.Names(func(m methods.Method) bool { return m.Team != methods.Cannot }), ", "))
}

// checkStage refuses a name that is neither a model's nor an expert's.
func (s *Settings) checkStage(key, name string) error {
	switch {
	case s.Experts[name] != nil || s.Models[name] != nil:
		return nil
	case len(s.Team) > 0 && s.Expert == nil:
		return fault.Setting(key, "%s", yamltree.Unknown("model or expert", name, slices.Concat(slices.Sorted(maps.Keys(s.Models)), s.Team)))
	case name == layout.SoleExpert:
		return fault.Setting(key, "there is no expert section to say who the expert is")
	}
	return s.checkModel(key, name)
}
