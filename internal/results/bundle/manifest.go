// Package bundle freezes one policy of a sweep, with all that it reads, into a file, and applies such
// a file to new inputs. docs/deploying.md specifies the format.
package bundle

import (
	"cmp"
	"fmt"
	"maps"
	"reflect"
	"slices"
	"strings"

	"handoff/internal/dataset/preprocess"
	"handoff/internal/deferral"
	"handoff/internal/deferral/evaluate"
	"handoff/internal/pipeline/layout"
)

// The format's name, and its version. Every later release must read this version too.
const (
	formatName    = "handoff-bundle"
	formatVersion = 2
)

// Manifest is all of a bundle but its weights.
type Manifest struct {
	Format  string `json:"format"`
	Version int    `json:"version"`
	Origin  Origin `json:"origin"`

	Classes []string `json:"classes"`
	Tasks   []string `json:"tasks"`  // a single task has the empty name
	Stages  []string `json:"stages"` // as the user calls them
	// Preprocessing is absent if nothing reads the examples.
	Preprocessing *preprocess.Description `json:"preprocessing,omitzero"`
	Table         layout.Table            `json:"table,omitzero"`
	Models        map[string]Model        `json:"models"`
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

// Model gives a stage's outcome, or a score. Here Weights names a file of the bundle, and ExpertModel
// another model.
type Model struct {
	layout.Source
	Temperatures []float64 `json:"temperatures,omitempty"` // of a network, by task
	// Input is what a trained rule sees of its stage.
	Input *deferral.RuleInput `json:"input,omitzero"`
}

// Policy decides one task. Its recipe names models of the bundle.
type Policy struct {
	Task int `json:"task"`
	evaluate.Recipe
	Units           []deferral.Unit `json:"units"` // by scorer
	deferral.Policy `json:"policy"`
	// Certified says whether the target's guarantee holds. It is absent if none was asked for.
	Certified *bool   `json:"certified,omitzero"`
	Test      Figures `json:"test"`
}

// Figures is what a policy did on the sweep's test rows. What is not known is undefined, or absent.
type Figures struct {
	Rows         int               `json:"rows,omitzero"` // that are independent
	DeferralRate deferral.Number   `json:"deferral_rate"`
	Accuracy     deferral.Number   `json:"accuracy"`
	Cost         deferral.Number   `json:"cost"`
	Shares       []deferral.Number `json:"shares,omitempty"` // that each stage answered; three or more stages only
	// Scores is the least and the greatest score of the first stage, for a threshold that the user gave.
	Scores []deferral.Number `json:"scores,omitempty"`
}

// Threshold returns the threshold that all stages share, which is undefined for any other policy.
func (p *Policy) Threshold() deferral.Number {
	if b := p.Branches(0); len(b) == 1 && reflect.DeepEqual(p.Policy, deferral.CommonThreshold(len(p.Stages), float64(b[0].Above))) {
		return b[0].Above
	}
	return deferral.Undefined()
}

// testDeferred returns the share of the test rows that the policy's own first stage did not answer.
func (p *Policy) testDeferred() float64 {
	switch {
	case p.First == 0:
		return float64(p.Test.DeferralRate)
	case p.First < len(p.Test.Shares):
		return 1 - float64(p.Test.Shares[p.First])
	}
	return 0 // it is the last of two
}

// on names a policy's task for a message, if it has a name.
func (m *Manifest) on(p *Policy) string {
	if task := m.Tasks[p.Task]; task != "" {
		return " on " + task
	}
	return ""
}

// Warnings says which targets were not certified, and which thresholds do nothing.
func (m *Manifest) Warnings() []string {
	var warnings []string
	for _, p := range m.Policies {
		if p.Certified != nil && !*p.Certified {
			warnings = append(warnings, "the target "+m.Origin.Target+m.on(&p)+
				" was not certified, so nothing is guaranteed; the policy is the one that came closest on the held-out rows")
		}
		if rate := p.Test.DeferralRate; len(p.Test.Scores) == 2 && (rate == 0 || rate == 1) {
			warnings = append(warnings, m.idleThreshold(&p))
		}
	}
	return warnings
}

func (m *Manifest) idleThreshold(p *Policy) string {
	how := map[deferral.Number]string{0: "never", 1: "always"}[p.Test.DeferralRate]
	text := fmt.Sprintf("this bundle %s defers%s, to judge by the test rows: it defers the scores above %.6g, and theirs lie between %.6g and %.6g",
		how, m.on(p), p.Threshold(), p.Test.Scores[0], p.Test.Scores[1])
	if t := float64(p.Threshold()); p.readsConfidence() && m.Origin.Target == givenThreshold && p.cutAt(t) != t {
		name := "confidence"
		if p.Scorers[0].Rule != "" {
			name = cmp.Or(p.Units[0].Name, name)
		}
		text += fmt.Sprintf(". To defer where the %s is below %.6g, export with --confidence %.6g in place of --threshold", name, t, t)
	}
	return text
}

// readsConfidence reports whether every score is its stage's confidence turned round, and all in one way.
func (p *Policy) readsConfidence() bool {
	for i, c := range p.Scorers {
		c.Stage = 0
		if c != (deferral.Scorer{Rule: deferral.Confidence}) && c != (deferral.Scorer{MinusConfidence: true}) || p.Units[i].Negated != p.Units[0].Negated {
			return false
		}
	}
	return len(p.Scorers) > 0
}

// cutAt returns the threshold that defers what is less sure than a confidence, given in the stages' own unit.
func (p *Policy) cutAt(confidence float64) float64 {
	switch {
	case p.Scorers[0].MinusConfidence:
		return 1 - confidence
	case p.Units[0].Negated:
		return 0 - confidence
	}
	return confidence
}

// has reports whether some model matches.
func (m *Manifest) has(matches func(Model) bool) bool {
	return slices.ContainsFunc(slices.Collect(maps.Values(m.Models)), matches)
}

// routes reports whether some policy chooses the first stage by the input.
func (m *Manifest) routes() bool {
	return slices.ContainsFunc(m.Policies, func(p Policy) bool { return len(p.Route) > 0 })
}

// routesOnLog reports whether it does so by columns of a log, and not by the examples that networks take.
func (m *Manifest) routesOnLog() bool {
	return m.routes() && (m.Table.Text != "" || len(m.Table.Features) > 0)
}

// readsExamples reports whether the bundle needs its preprocessing.
func (m *Manifest) readsExamples() bool {
	return m.routes() && !m.routesOnLog() || m.has(func(model Model) bool { return model.Kind == layout.Network })
}

// Chain lists the stages in their order, with the members of a team as alternatives.
func (m *Manifest) Chain() string {
	team := len(m.Stages)
	for team > 1 && m.kindOf(team-1) == layout.Expert {
		team--
	}
	team = min(team, len(m.Stages)-1)
	return strings.Join(m.Stages[:team], " -> ") + " -> " + strings.Join(m.Stages[team:], " or ")
}
