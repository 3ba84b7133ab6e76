package bundle

import (
	"fmt"

	"handoff/internal/deferral"
	"handoff/internal/pipeline/layout"
)

// manifest1 is a manifest of version 1, in which the stages share one threshold, and models are
// known by their position.
type manifest1 struct {
	Manifest
	Models   []Model   `json:"models"`
	Policies []policy1 `json:"policies"`
}

type policy1 struct {
	Task             int             `json:"task"`
	Stages           []stage1        `json:"stages"`
	Threshold        deferral.Number `json:"threshold"`
	Certified        *bool           `json:"certified,omitzero"`
	TestDeferralRate deferral.Number `json:"test_deferral_rate"`
	TestAccuracy     deferral.Number `json:"test_accuracy"`
}

type stage1 struct {
	Name  string  `json:"name"`
	Model int     `json:"model"`
	Score *score1 `json:"score,omitzero"`
}

type score1 struct {
	Rule            string `json:"rule,omitzero"`
	RuleWeights     string `json:"rule_weights,omitzero"`
	Own             bool   `json:"own,omitzero"`
	Rejector        *int   `json:"rejector,omitzero"`
	MinusConfidence bool   `json:"minus_confidence,omitzero"`
	ExpertModel     *int   `json:"expert_model,omitzero"`
}

const modelPattern = "model-%d"

func modelName(position int) string { return fmt.Sprintf(modelPattern, position) }

// migrate returns the manifest in today's form, which has yet to be checked.
func (old manifest1) migrate() Manifest {
	m := old.Manifest
	m.Version, m.Stages, m.Models = formatVersion, nil, map[string]Model{}
	for i, model := range old.Models {
		m.Models[modelName(i)] = model
	}
	for i, from := range old.Policies {
		p := Policy{
			Task: from.Task, Policy: deferral.CommonThreshold(max(len(from.Stages), 1), float64(from.Threshold)), Certified: from.Certified,
			Test: Figures{DeferralRate: from.TestDeferralRate, Accuracy: from.TestAccuracy, Cost: deferral.Undefined()},
		}
		for stage, s := range from.Stages {
			if p.Stages = append(p.Stages, modelName(s.Model)); i == 0 {
				m.Stages = append(m.Stages, s.Name)
			}
			if s.Score != nil {
				p.Scorers = append(p.Scorers, s.migrate(&m, stage))
			}
		}
		p.Units = classifierUnits(p.Scorers)
		m.Policies = append(m.Policies, p)
	}
	return m
}

func (s stage1) migrate(m *Manifest, stage int) deferral.Scorer {
	c := deferral.Scorer{Stage: stage, Rule: s.Score.Rule, Stored: s.Score.RuleWeights, MinusConfidence: s.Score.MinusConfidence}
	if c.Stored != "" {
		m.Models[c.Stored] = Model{Source: layout.Source{Kind: layout.Rule, Weights: c.Stored}, Input: &deferral.RuleInput{Classes: len(m.Classes)}}
	}
	if s.Score.Own {
		c.Stored = modelName(s.Model)
	}
	if s.Score.Rejector != nil {
		c.Rejector = modelName(*s.Score.Rejector)
	}
	if model := m.Models[modelName(s.Model)]; s.Score.ExpertModel != nil {
		model.ExpertModel = modelName(*s.Score.ExpertModel)
		m.Models[modelName(s.Model)] = model
	}
	return c
}

// classifierUnits returns the units of scores from before they were stored, when every stage was a classifier.
func classifierUnits(scorers []deferral.Scorer) []deferral.Unit {
	units := make([]deferral.Unit, len(scorers))
	for i, c := range scorers {
		c.Stage = 0
		units[i] = c.Unit(deferral.System{Stages: []deferral.Outcome{deferral.NewClassifierOutcome(0)}})
	}
	return units
}
