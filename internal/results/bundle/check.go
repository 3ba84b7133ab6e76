package bundle

import (
	"errors"
	"fmt"
	"maps"
	"math"
	"slices"

	"handoff/internal/deferral"
	"handoff/internal/pipeline/layout"
)

// check refuses a manifest whose parts do not fit together.
func (m *Manifest) check() error {
	if len(m.Tasks) == 0 || len(m.Policies) == 0 || len(m.Stages) < 2 || len(m.Stages) > deferral.MaxStages {
		return errors.New("it lacks tasks, stages or policies")
	}
	for _, name := range slices.Sorted(maps.Keys(m.Models)) {
		if err := m.checkModel(m.Models[name]); err != nil {
			return fmt.Errorf("%s %w", name, err)
		}
	}
	for i, p := range m.Policies {
		if p.Task < 0 || p.Task >= len(m.Tasks) || i > 0 && p.Task <= m.Policies[i-1].Task {
			return fmt.Errorf("policy %d is for no task, or is out of order", i)
		}
		if err := m.checkPolicy(&p); err != nil {
			return fmt.Errorf("policy %d: %w", i, err)
		}
	}
	return nil
}

func (m *Manifest) checkModel(model Model) error {
	switch model.Kind {
	case layout.Expert:
	case layout.Imported:
		if len(m.Classes) < 2 {
			return errors.New("lacks its classes")
		}
	case layout.Logged:
		if model.Log == nil || len(m.Tasks) != 1 {
			return errors.New("lacks its columns, or has several tasks")
		}
	case layout.Rule:
		if in := model.Input; in == nil || in.Classes < 0 || in.Classes > maxLayerWidth || in.Width() == 0 {
			return errors.New("lacks its input")
		}
	case layout.Network:
		switch {
		case model.Loss == nil || m.Preprocessing == nil || len(m.Classes) < 2:
			return errors.New("lacks its loss, its preprocessing or its classes")
		case slices.ContainsFunc(model.Temperatures, func(t float64) bool { return !(t > 0 && t < math.Inf(1)) }):
			return errors.New("needs a positive temperature for each task")
		case model.ExpertModel != "" && (m.Models[model.ExpertModel].Kind != layout.Network || m.Models[model.ExpertModel].ExpertModel != ""):
			return errors.New("has a model of the expert that is no plain network")
		}
	default:
		return fmt.Errorf("is of the unknown kind %q", model.Kind)
	}
	return nil
}

// kindOf returns the kind of a stage, which all policies agree on.
func (m *Manifest) kindOf(stage int) string { return m.Models[m.Policies[0].Stages[stage]].Kind }

func (m *Manifest) checkPolicy(p *Policy) error {
	if len(p.Stages) != len(m.Stages) || len(p.Units) != len(p.Scorers) {
		return errors.New("it lacks some stages or units")
	}
	for stage, name := range p.Stages {
		switch kind := m.Models[name].Kind; {
		case kind == "" || kind == layout.Rule || kind != m.kindOf(stage):
			return fmt.Errorf("stage %d has no model, or one of another kind than in the other policies", stage)
		case kind != layout.Network && name != m.Policies[0].Stages[stage]:
			return fmt.Errorf("stage %d reads other inputs than in the other policies", stage)
		}
	}
	for i, c := range p.Scorers {
		if err := m.checkScorer(c); err != nil {
			return fmt.Errorf("score %d %w", i, err)
		}
	}
	if p.Combiner != nil {
		if err := p.Combiner.Check(len(p.Stages), len(m.Classes)); err != nil {
			return err
		}
	}
	return p.Check(len(p.Stages), p.Scorers)
}

func (m *Manifest) checkScorer(c deferral.Scorer) error {
	stored, parts := m.Models[c.Stored].Kind, 0
	for _, has := range []bool{c.Router != nil, c.Estimate != nil, c.Gain != nil, c.Lottery > 0, c.Rule != ""} {
		if has {
			parts++
		}
	}
	switch rule, known := deferral.Lookup(c.Rule); {
	case c.Stage < deferral.BeforeAnyStage || c.Stage >= len(m.Stages) || (c.Stage == deferral.BeforeAnyStage) != (c.Router != nil):
		return errors.New("belongs to no stage")
	case parts > 1 || parts == 1 && (c.Rejector != "" || c.MinusConfidence || c.Stored != "" && c.Rule == ""):
		return errors.New("comes about in several ways")
	case c.Experts < 0 || c.Experts == 1 || c.Experts > deferral.MaxStages || c.Expert < 0 || c.Expert >= max(c.Experts, 1) || c.Experts > 0 && parts > 0:
		return errors.New("is about no expert")
	case c.Lottery > 0:
	case c.Router != nil:
		return c.Router.Check(nil)
	case c.Estimates() != nil:
		return m.checkEstimates(c.Estimates()...)
	case c.Rule != "":
		if !known || rule.Diagnostic || rule.Score == nil || rule.Trained() != (c.Stored != "") || c.Stored != "" && stored != layout.Rule {
			return fmt.Errorf("has the rule %q, which this release cannot apply as it is given", c.Rule)
		}
	case c.Stored != "" && stored != layout.Network, c.Rejector != "" && m.Models[c.Rejector].Kind != layout.Network:
		return errors.New("comes from a model that is no network")
	case c.Stored == "" && c.Rejector == "" && !c.MinusConfidence:
		return errors.New("comes from nothing")
	}
	return nil
}

// checkEstimates refuses estimates whose weights do not fit their signals and the classes.
func (m *Manifest) checkEstimates(estimates ...*deferral.Estimate) error {
	for _, e := range estimates {
		if e == nil || len(e.Weights) != len(e.Scales)+min(len(e.ByClass), 1) || len(e.Scales) != len(estimates[0].Scales) ||
			e.ByClass != nil && (len(e.ByClass) != len(m.Classes) || len(m.Classes) == 0) {
			return errors.New("lacks some of its weights")
		}
	}
	return nil
}
