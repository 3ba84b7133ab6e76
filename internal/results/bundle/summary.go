package bundle

import (
	"fmt"
	"slices"

	"handoff/internal/deferral"
)

// Summary is a policy as `export --json` prints it: as version 1 had it, and then what that cannot say.
type Summary struct {
	policy1
	Description string          `json:"description"`
	Policy      deferral.Policy `json:"policy"`
	TestCost    deferral.Number `json:"test_cost"`
}

// Summaries returns a summary of each policy of a bundle that was just exported.
func (m *Manifest) Summaries() []Summary {
	position := func(name string) *int {
		var i int
		if _, err := fmt.Sscanf(name, modelPattern, &i); err != nil {
			return nil
		}
		return &i
	}
	var all []Summary
	for _, p := range m.Policies {
		old := policy1{Task: p.Task, Threshold: p.Threshold(), Certified: p.Certified, TestDeferralRate: p.Test.DeferralRate, TestAccuracy: p.Test.Accuracy}
		for stage, name := range p.Stages {
			s := stage1{Name: m.Stages[stage], Model: *position(name)}
			if i := slices.IndexFunc(p.Scorers, func(c deferral.Scorer) bool { return c.Stage == stage && c.Estimate == nil }); i >= 0 {
				c := p.Scorers[i]
				s.Score = &score1{
					Rule: c.Rule, Own: c.Stored == name, Rejector: position(c.Rejector), MinusConfidence: c.MinusConfidence,
					ExpertModel: position(m.Models[name].ExpertModel),
				}
				if c.Rule != "" {
					s.Score.RuleWeights = m.Models[c.Stored].Weights
				}
			}
			old.Stages = append(old.Stages, s)
		}
		all = append(all, Summary{old, p.Describe(m.Stages, p.Units), p.Policy, p.Test.Cost})
	}
	return all
}
