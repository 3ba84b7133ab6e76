package evaluate

import (
	"context"
	"fmt"
	"slices"

	"handoff/internal/deferral"
	"handoff/internal/fault"
)

// rules fits the cascade's rules, and returns them with the place of the baseline among them. Of the
// test system it reads only which columns there are.
func (t *task) rules(ctx context.Context, test deferral.System) ([]method, int, error) {
	offer := deferral.Offer{Names: inputsOf(t.chain), Inputs: true, Holdout: true, Team: test.Team, Limited: test.Capacity != nil}
	for _, outcome := range test.Stages {
		offer.Columns = append(offer.Columns, outcome.Columns)
	}
	listed, name := t.spec.Cascade.Rules, offer.Baseline()
	baseline := slices.IndexFunc(listed, func(r Rule) bool { return r.Name == name })
	if baseline < 0 {
		listed, baseline = append([]Rule{{Name: name}}, listed...), 0
	}
	var methods []method
	for _, spec := range listed {
		m, err := t.rule(ctx, spec, offer)
		if err == nil {
			m, _, err = t.share(ctx, m, SystemAccuracy)
		}
		if err != nil {
			return nil, 0, err
		}
		methods = append(methods, m)
	}
	return methods, baseline, nil
}

func (t *task) rule(ctx context.Context, spec Rule, offer deferral.Offer) (method, error) {
	rule, ok := deferral.Lookup(spec.Name)
	if spec.Own { // its name may be that of a later release's rule
		rule = deferral.Rule{Name: spec.Name}
	} else if !ok {
		return method{}, fault.Final(fmt.Errorf("this release has no rule %q", spec.Name))
	}
	deciding := len(t.chain) - max(offer.Team, 1)
	if (rule.Trained() || spec.Own) && len(spec.Scores) < deciding {
		return method{}, fault.Final(fmt.Errorf("rule %s has %d sets of scores and needs %d", rule.Name, len(spec.Scores), deciding))
	}
	if err := rule.Check(offer); err != nil && spec.Scores == nil {
		return method{}, fault.Inputf("the rule %s %w", rule.Name, err)
	}
	if rule.Fit != nil {
		return t.fit(ctx, rule)
	}
	m := method{outcome: Outcome{Rule: rule.Name, Diagnostic: rule.Diagnostic, Threshold: Undefined()}, chain: t.chain}
	if m.family.Scorers = spec.scorers(deciding + 1); rule.Diagnostic {
		m.moves = func(s deferral.System) []deferral.Move { return s.Moves(rule) }
	}
	if rule.Combines { // it defers as confidence does, so its thresholds are confidences
		m.family.Scorers = Rule{Name: deferral.Confidence}.scorers(deciding + 1)
		return t.combine(ctx, m)
	}
	return m, nil
}

// scorers describes the scores of a rule with a common threshold.
func (r Rule) scorers(stages int) []deferral.Scorer {
	scorers := make([]deferral.Scorer, stages-1)
	for stage := range scorers {
		if scorers[stage] = (deferral.Scorer{Stage: stage, Rule: r.Name}); stage < len(r.Scores) {
			scorers[stage].Stored = r.Scores[stage]
		}
	}
	return scorers
}

// fit fits a rule's policies on the held-out rows.
func (t *task) fit(ctx context.Context, rule deferral.Rule) (method, error) {
	if t.holdout.empty() {
		return method{}, fault.Inputf("the rule %s needs held-out rows with an answer from every stage, and there are none", rule.Name)
	}
	if rule.Needs.Inputs {
		if err := t.readInputs(ctx); err != nil {
			return method{}, err
		}
	}
	chain := t.chain
	if teamSize(chain) > 0 && rule.Needs.Any != 0 { // whom a row suits depends on its class
		chain = withProbabilities(chain)
	}
	holdout, err := t.holdout.system(ctx, chain)
	if err != nil {
		return method{}, err
	}
	return method{outcome: Outcome{Rule: rule.Name, Fitted: true, Threshold: Undefined()}, chain: chain, family: rule.Fit(holdout)}, nil
}
