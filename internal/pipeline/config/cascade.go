package config

import (
	"fmt"
	"slices"
	"strconv"

	"handoff/internal/deferral"
	"handoff/internal/deferral/evaluate"
	"handoff/internal/fault"
	"handoff/internal/nn/train"
	"handoff/internal/pipeline/layout"
	"handoff/internal/pipeline/yamltree"
)

// Cascade is the `cascade:` section.
type Cascade struct {
	Models  []string              `yaml:"models"`
	Rules   []string              `yaml:"rules"`
	Posthoc train.PosthocSettings `yaml:"posthoc"`
	Targets []evaluate.Target     `yaml:"targets"`
}

// SetDefaults implements yamltree.Defaulter.
func (c *Cascade) SetDefaults() { c.Posthoc.SetDefaults() }

// Validate checks the rules, and fills in all that apply if none is listed.
func (c *Cascade) Validate() error {
	if len(c.Models) < 2 {
		return fault.Setting("models", "a cascade needs two or more models, cheapest first")
	}
	if len(c.Models) > deferral.MaxStages {
		return fault.Setting("models", "lists %d stages, and the limit is %d", len(c.Models), deferral.MaxStages)
	}
	if err := distinct(c.Models); err != nil {
		return fault.Under("models", err)
	}
	if c.Rules == nil {
		c.Rules = slices.DeleteFunc(deferral.Names(), func(name string) bool {
			return name == deferral.OracleSelector && len(c.Models) == 2
		})
	}
	for i, name := range c.Rules {
		if _, ok := deferral.Lookup(name); !ok {
			return fault.Setting("rules."+strconv.Itoa(i), "%s", yamltree.Unknown("rule", name, deferral.Names()))
		}
	}
	return fault.Under("rules", distinct(c.Rules))
}

func (s *Settings) checkCascade() error {
	if s.Cascade == nil {
		return nil
	}
	for i, name := range s.Cascade.Models {
		key := fmt.Sprint("cascade.models.", i)
		switch {
		case name != layout.ExpertName:
			if err := s.checkModel(key, name); err != nil {
				return err
			}
		case s.Expert == nil:
			return fault.Setting(key, "there is no expert section to say who the expert is")
		case i != len(s.Cascade.Models)-1:
			return fault.Setting(key, "the expert can only be the last stage")
		}
	}
	return nil
}
