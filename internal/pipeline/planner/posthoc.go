package planner

import (
	"errors"
	"fmt"

	"handoff/internal/dataset"
	"handoff/internal/deferral"
	"handoff/internal/fault"
	"handoff/internal/jobs/job"
	"handoff/internal/nn/model"
	"handoff/internal/nn/train"
	"handoff/internal/pipeline/layout"
)

// posthoc adds, if a rule is trained, its job for each pair of consecutive stages.
func (r *run) posthoc(rule deferral.Rule, stages []string) ([]string, error) {
	if rule.Learns() {
		if err := r.needOutcomes("cascade.rules", "the trained rule "+rule.Name, "holdout", r.Cascade.Models...); err != nil {
			return nil, err
		}
	}
	if !rule.Trained() {
		return nil, nil
	}
	spec, err := r.Cascade.Posthoc.Resolve(rule.Name, r.seed)
	if err != nil {
		return nil, fault.Under("cascade.posthoc", err)
	}
	if err := r.checkPosthocSize(spec); err != nil {
		return nil, err
	}
	keys := make([]string, len(stages)-1)
	for i := range keys {
		what := fmt.Sprintf("%s %s->%s", rule.Name, r.Cascade.Models[i], r.Cascade.Models[i+1])
		keys[i] = r.add(what, spec, job.Light, 0, map[string]string{train.FirstInput: stages[i], train.SecondInput: stages[i+1]})
		r.exportable[keys[i]] = layout.Source{Kind: layout.Rule}
	}
	return keys, nil
}

// checkPosthocSize refuses a rule's network that its job could not build.
func (r *run) checkPosthocSize(spec train.PosthocSpec) error {
	input := dataset.Input{Kind: dataset.Features, Features: deferral.FeatureCount(len(r.info.Classes))}
	key := fmt.Sprint("rule", spec.Model, input)
	if r.networks[key] != nil {
		return nil
	}
	network, err := model.New(model.Config{Spec: spec.Model, Input: input, Classes: 1})
	if blamed, ok := errors.AsType[*fault.SettingError](err); ok {
		return fault.Setting("cascade.posthoc.hidden", "%s", blamed.Problem)
	}
	r.networks[key] = network
	return err
}
