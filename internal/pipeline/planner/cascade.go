package planner

import (
	"fmt"
	"slices"

	"handoff/internal/dataset"
	"handoff/internal/deferral"
	"handoff/internal/deferral/evaluate"
	"handoff/internal/fault"
)

// cascade plans the stages of `cascade:`, its trained rules and its evaluation.
func (r *run) cascade() error {
	c := r.Cascade
	if c == nil {
		return nil
	}
	e := evaluation{
		section: "cascade", inputs: map[string]string{}, names: r.nameStages(c.Models...),
		spec: evaluate.Spec{Cascade: &evaluate.Cascade{Team: r.TeamSize(c.Models)}, Targets: resolveTargets(c.Targets), Focus: r.focus(c.Models...)},
	}
	offer := deferral.Offer{
		Names: c.Models, Team: e.spec.Cascade.Team, Limited: r.limited(c.Models),
		Inputs: evaluate.CanRouteOn(r.info.Input), Holdout: r.source.Sizes.Holdout > 0 || r.info.Placeholder,
	}
	logInputs := r.log != nil && r.log.inputs != nil
	offer.Inputs = offer.Inputs || logInputs || r.info.Placeholder && r.Data.Text != ""
	var stages []string
	for i, name := range c.Models {
		keys, err := r.stage(name)
		if err != nil {
			return err
		}
		input := fmt.Sprint("stage.", i)
		e.inputs[input], stages, offer.Columns = keys.stage, append(stages, keys.stage), append(offer.Columns, r.sourceOf(name).columns())
		e.spec.Cascade.Stages = append(e.spec.Cascade.Stages, r.evaluated(name, input))
	}
	if err := r.needSharing("cascade.models", c.Models); err != nil {
		return err
	}
	if err := r.needOutcomes("cascade.models", "evaluation", "test", c.Models...); err != nil {
		return err
	}
	rules, err := r.rules(offer)
	if err != nil {
		return err
	}
	for k, rule := range rules {
		var scores []string
		listed := evaluate.Rule{Name: rule.Name, Own: c.Rules != nil && c.Rules[k].Own()}
		if listed.Own {
			scores, err = r.ownRule(fmt.Sprint("cascade.rules.", k), &c.Rules[k], stages)
		} else {
			scores, err = r.posthoc(rule, stages)
		}
		if err != nil {
			return err
		}
		for i, key := range scores {
			input := fmt.Sprintf("rule.%s.%d", rule.Name, i)
			e.inputs[input], listed.Scores = key, append(listed.Scores, input)
		}
		switch e.spec.Cascade.Rules = append(e.spec.Cascade.Rules, listed); {
		case rule.Needs.Inputs && logInputs:
			e.spec.Cascade.Inputs, e.inputs["inputs"] = "inputs", r.builder.AddUpload(*r.log.inputs)
		case rule.Needs.Inputs:
			e.need |= dataset.Examples
		}
	}
	return r.addEvaluation(e)
}

// rules returns the rules that the config lists, all of which must be able to run, or else the defaults.
func (r *run) rules(offer deferral.Offer) ([]deferral.Rule, error) {
	if r.Cascade.Rules == nil {
		return r.defaultRules(offer)
	}
	rules := make([]deferral.Rule, len(r.Cascade.Rules))
	for i, listed := range r.Cascade.Rules {
		rules[i], _ = deferral.Lookup(listed.Name)
		rules[i].Name = listed.Name // a user's own rule needs nothing of the stages
		if err := rules[i].Check(offer); err != nil {
			return nil, fault.Setting(fmt.Sprint("cascade.rules.", i), "the rule %s %v", listed.Name, err)
		}
	}
	return rules, nil
}

// defaultRules returns the rules that can run: all of them if a stage is logged, and else those that
// are not optional, and for a team the fitted ones.
func (r *run) defaultRules(offer deferral.Offer) ([]deferral.Rule, error) {
	logged := slices.ContainsFunc(offer.Names, func(name string) bool {
		_, is := r.sourceOf(name).(loggedSource)
		return is
	})
	if baseline, _ := deferral.Lookup(deferral.Confidence); !logged && baseline.Check(offer) != nil {
		return nil, fault.Setting("cascade.models", "the rule %s %v; make that the last stage, or list rules that can pass it, such as chain-skip",
			baseline.Name, baseline.Check(offer))
	}
	return slices.DeleteFunc(deferral.Rules(), func(rule deferral.Rule) bool {
		wanted := !rule.Optional || logged || offer.Team > 0 && rule.Fit != nil
		repeats := rule.Select != nil && len(offer.Names) == 2 // to choose among two stages is what a pairwise rule does
		return !wanted || repeats || rule.Check(offer) != nil
	}), nil
}
