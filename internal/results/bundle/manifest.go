// Package bundle freezes one method of a sweep, with its threshold, into a file, and applies such a
// file to new inputs. docs/deploying.md specifies the format.
package bundle

import (
	"errors"
	"fmt"
	"math"
	"slices"

	"handoff/internal/dataset/preprocess"
	"handoff/internal/deferral"
	"handoff/internal/deferral/evaluate"
	"handoff/internal/deferral/imported"
	"handoff/internal/nn/loss"
)

// The format's name, and its version. Every later release must read this version too.
const (
	formatName    = "handoff-bundle"
	formatVersion = 1
)

// Manifest is all of a bundle but its weights.
type Manifest struct {
	Format  string `json:"format"`
	Version int    `json:"version"`
	Origin  Origin `json:"origin"`

	Classes []string `json:"classes"`
	Tasks   []string `json:"tasks"` // a single task has the empty name
	// Preprocessing is absent if no model is a network.
	Preprocessing *preprocess.Description `json:"preprocessing,omitzero"`
	Models        []Model                 `json:"models"`
	Policies      []Policy                `json:"policies"`
}

// Origin says where a bundle came from. It changes no decision.
type Origin struct {
	Release string `json:"release"`
	Sweep   string `json:"sweep"`
	Name    string `json:"name"`
	Point   string `json:"point,omitzero"`
	Seed    int64  `json:"seed"`
	Method  string `json:"method"`
	Target  string `json:"target"`
}

// The kinds of model.
const (
	networkKind  = "network"
	importedKind = "imported"
	expertKind   = "expert"
)

// Model is anything that gives answers. Only a network can be run here.
type Model struct {
	Kind string `json:"kind"`

	Weights      string     `json:"weights,omitzero"` // a file of the bundle
	Loss         *loss.Spec `json:"loss,omitzero"`    // turns logits into probabilities and a score
	Temperatures []float64  `json:"temperatures,omitempty"`

	// Form is how the predictions of an imported model were read when it was evaluated.
	Form *imported.Form `json:"form,omitzero"`
}

// Policy decides one task: an input leaves a stage if its score there is above the threshold.
type Policy struct {
	Task      int             `json:"task"`
	Stages    []Stage         `json:"stages"`
	Threshold evaluate.Number `json:"threshold"`
	// Certified says whether the target's guarantee holds. It is absent if none was asked for.
	Certified *bool `json:"certified,omitzero"`
	// The figures of the test rows, which are undefined for a threshold that the user gave.
	TestDeferralRate evaluate.Number `json:"test_deferral_rate"`
	TestAccuracy     evaluate.Number `json:"test_accuracy"`
}

// Stage is one step of a policy.
type Stage struct {
	Name  string `json:"name"`
	Model int    `json:"model"`
	Score *Score `json:"score,omitzero"` // absent from the last stage alone
}

// Score says how a stage's deferral score arises: from Rule, or else as an evaluate.Candidate does.
type Score struct {
	Rule        string `json:"rule,omitzero"`
	RuleWeights string `json:"rule_weights,omitzero"` // of a trained rule

	Own             bool `json:"own,omitzero"` // the score of the stage's own loss
	Rejector        *int `json:"rejector,omitzero"`
	MinusConfidence bool `json:"minus_confidence,omitzero"`
	// ExpertModel gives the chance that the expert is right, for loss.Spec.NeverDefers.
	ExpertModel *int `json:"expert_model,omitzero"`
}

// check refuses a manifest whose parts do not fit together.
func (m *Manifest) check() error {
	if len(m.Classes) < 2 || len(m.Tasks) == 0 || len(m.Policies) == 0 {
		return errors.New("it lacks classes, tasks or policies")
	}
	for i, model := range m.Models {
		if err := m.checkModel(model); err != nil {
			return fmt.Errorf("model %d %w", i, err)
		}
	}
	for i, p := range m.Policies {
		switch {
		case p.Task < 0 || p.Task >= len(m.Tasks) || i > 0 && p.Task <= m.Policies[i-1].Task:
			return fmt.Errorf("policy %d is for no task, or is out of order", i)
		case !p.Threshold.Defined():
			return fmt.Errorf("policy %d has no threshold", i)
		case len(p.Stages) < 2 || len(p.Stages) != len(m.Policies[0].Stages):
			return fmt.Errorf("policy %d has %d stages", i, len(p.Stages))
		}
		for depth, s := range p.Stages {
			if err := m.checkStage(s, depth); err != nil {
				return fmt.Errorf("stage %d of policy %d %w", depth, i, err)
			}
		}
	}
	return nil
}

func (m *Manifest) checkModel(model Model) error {
	switch {
	case model.Kind == importedKind, model.Kind == expertKind:
	case model.Kind != networkKind:
		return fmt.Errorf("is of the unknown kind %q", model.Kind)
	case model.Loss == nil || m.Preprocessing == nil:
		return errors.New("lacks its loss or its preprocessing")
	case model.Temperatures != nil && len(model.Temperatures) != len(m.Tasks),
		slices.ContainsFunc(model.Temperatures, func(t float64) bool { return !(t > 0 && t < math.Inf(1)) }):
		return errors.New("needs a positive temperature for each task")
	}
	return nil
}

func (m *Manifest) kindOf(model int) string {
	if model < 0 || model >= len(m.Models) {
		return ""
	}
	return m.Models[model].Kind
}

func (m *Manifest) checkStage(s Stage, depth int) error {
	kind, like := m.kindOf(s.Model), m.Policies[0].Stages
	switch last := depth == len(like)-1; {
	case kind == "" || kind != m.kindOf(like[depth].Model):
		return errors.New("has no model, or one of another kind than the other policies")
	case last != (s.Score == nil), kind == expertKind && !last:
		return errors.New("is out of place: all stages but the last have a score, and only the last may be the expert")
	case last:
		return nil
	}
	if s.Score.Rule != "" {
		rule, known := deferral.Lookup(s.Score.Rule)
		if !known || rule.Diagnostic || rule.Score == nil || rule.Trained() != (s.Score.RuleWeights != "") {
			return fmt.Errorf("has the rule %q, which this release cannot apply as it is given", s.Score.Rule)
		}
	}
	for _, helper := range s.Score.helpers() {
		if kind != networkKind || m.kindOf(helper) != networkKind {
			return errors.New("has a second net, which only a network can have, and which must be one")
		}
	}
	if s.Score.Own && kind != networkKind {
		return errors.New("has no score of its own")
	}
	return nil
}

// helpers lists the models, of two classes, that the score needs besides the stage's own.
func (s *Score) helpers() []int {
	var models []int
	for _, model := range []*int{s.Rejector, s.ExpertModel} {
		if model != nil {
			models = append(models, *model)
		}
	}
	return models
}

// Warnings says which of the targets were not certified.
func (m *Manifest) Warnings() []string {
	var warnings []string
	for _, p := range m.Policies {
		if p.Certified == nil || *p.Certified {
			continue
		}
		target := m.Origin.Target
		if task := m.Tasks[p.Task]; task != "" {
			target += " on " + task
		}
		warnings = append(warnings, "the target "+target+" was not certified, so nothing is guaranteed; the threshold is the most accurate one on the held-out rows")
	}
	return warnings
}
