package planner

import (
	"fmt"
	"slices"

	"handoff/internal/deferral"
	"handoff/internal/deferral/evaluate"
	"handoff/internal/fault"
	"handoff/internal/jobs/job"
	"handoff/internal/nn/train"
	"handoff/internal/pipeline/layout"
)

// cascade plans the stages of `cascade:`, its trained rules and its evaluation.
func (r *run) cascade() error {
	c := r.Cascade
	if c == nil {
		return nil
	}
	spec := evaluate.Spec{Cascade: &evaluate.Cascade{}, Targets: resolveTargets(c.Targets), Focus: r.focus(c.Models...)}
	inputs := map[string]string{}
	var stages []string
	for i, name := range c.Models {
		keys, err := r.stage(name)
		if err != nil {
			return err
		}
		input := fmt.Sprint("stage.", i)
		inputs[input], stages = keys.stage, append(stages, keys.stage)
		spec.Cascade.Stages = append(spec.Cascade.Stages, evaluate.Stage{Input: input, Cost: r.cost(name)})
	}
	if err := r.needCascadeAnswers("cascade.models", "evaluation", "test"); err != nil {
		return err
	}
	for _, name := range c.Rules {
		scores, err := r.posthoc(name, stages)
		if err != nil {
			return err
		}
		rule := evaluate.Rule{Name: name}
		for i, key := range scores {
			input := fmt.Sprintf("rule.%s.%d", name, i)
			inputs[input], rule.Scores = key, append(rule.Scores, input)
		}
		spec.Cascade.Rules = append(spec.Cascade.Rules, rule)
	}
	return r.evaluation("cascade", spec, inputs, layout.Evaluation{Stages: c.Models})
}

// posthoc adds, if a rule is trained, its job for each pair of consecutive stages.
func (r *run) posthoc(name string, stages []string) ([]string, error) {
	if rule, _ := deferral.Lookup(name); !rule.Trained() {
		return nil, nil
	}
	if err := r.needHoldout("cascade.rules", "the trained rule "+name); err != nil {
		return nil, err
	}
	if err := r.needCascadeAnswers("cascade.rules", "the trained rule "+name, "holdout"); err != nil {
		return nil, err
	}
	spec, err := r.Cascade.Posthoc.Resolve(name, r.seed)
	if err != nil {
		return nil, fault.Under("cascade.posthoc", err)
	}
	keys := make([]string, len(stages)-1)
	for i := range keys {
		what := fmt.Sprintf("%s %s->%s", name, r.Cascade.Models[i], r.Cascade.Models[i+1])
		keys[i] = r.add(what, spec, job.Light, 0, map[string]string{train.FirstInput: stages[i], train.SecondInput: stages[i+1]})
	}
	return keys, nil
}

// needCascadeAnswers is needAnswers, if the expert ends the cascade.
func (r *run) needCascadeAnswers(key, what, split string) error {
	if !slices.Contains(r.Cascade.Models, layout.ExpertName) {
		return nil
	}
	return r.needAnswers(key, what, split)
}

// cost returns the cost that the config gives a stage, or 0.
func (r *run) cost(name string) float64 {
	if name == layout.ExpertName {
		return r.Expert.Cost
	}
	return r.Models[name].Cost
}
