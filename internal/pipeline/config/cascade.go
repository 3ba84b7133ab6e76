package config

import (
	"fmt"
	"slices"

	"handoff/internal/deferral"
	"handoff/internal/deferral/evaluate"
	"handoff/internal/fault"
	"handoff/internal/nn/train"
)

// Cascade is the `cascade:` section.
type Cascade struct {
	Models  []string              `yaml:"models"`
	Rules   []Rule                `yaml:"rules"`
	Posthoc train.PosthocSettings `yaml:"posthoc"`
	Targets []evaluate.Target     `yaml:"targets"`
}

// SetDefaults implements yamltree.Defaulter.
func (c *Cascade) SetDefaults() { c.Posthoc.SetDefaults() }

// Validate checks the lists. Which rules can run depends on the data, so planning sees to that, and to the defaults.
func (c Cascade) Validate() error {
	if len(c.Models) < 2 {
		return fault.Setting("models", "a cascade needs two or more models, cheapest first")
	}
	if len(c.Models) > deferral.MaxStages {
		return fault.Setting("models", "lists %d stages, and the limit is %d", len(c.Models), deferral.MaxStages)
	}
	if err := distinct(c.Models); err != nil {
		return fault.Under("models", err)
	}
	return fault.Under("rules", distinct(c.ruleNames()))
}

func (c Cascade) ruleNames() []string {
	names := make([]string, len(c.Rules))
	for i, rule := range c.Rules {
		names[i] = rule.Name
	}
	return names
}

// mayRun reports whether a name is that of a listed rule, or of a usual one if none is listed.
func (c *Cascade) mayRun(name string) bool {
	rule, isRule := deferral.Lookup(name)
	return name == deferral.Confidence || slices.Contains(c.ruleNames(), name) || c.Rules == nil && isRule && !rule.Optional
}

func (s *Settings) checkCascade() error {
	if s.Cascade == nil {
		return nil
	}
	for i, name := range s.Cascade.Models {
		if err := s.checkStage(fmt.Sprint("cascade.models.", i), name); err != nil {
			return err
		}
	}
	return nil
}
