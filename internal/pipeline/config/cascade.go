package config

import (
	"fmt"
	"slices"
	"strconv"

	"handoff/internal/deferral"
	"handoff/internal/deferral/evaluate"
	"handoff/internal/fault"
	"handoff/internal/nn/train"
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
	for i, name := range c.Rules {
		if _, ok := deferral.Lookup(name); !ok {
			return fault.Setting("rules."+strconv.Itoa(i), "%s", yamltree.Unknown("rule", name, deferral.Names()))
		}
	}
	return fault.Under("rules", distinct(c.Rules))
}

// mayRun reports whether a name is that of a listed rule, or of a usual one if none is listed.
func (c *Cascade) mayRun(name string) bool {
	rule, isRule := deferral.Lookup(name)
	return name == deferral.Confidence || slices.Contains(c.Rules, name) || c.Rules == nil && isRule && !rule.Optional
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
