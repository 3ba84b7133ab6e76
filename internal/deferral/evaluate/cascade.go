package evaluate

import (
	"context"
	"fmt"
	"slices"

	"handoff/internal/deferral"
	"handoff/internal/fault"
)

// rules returns the cascade's rules, and the place of the baseline among them.
func (t *task) rules() ([]method, int, error) {
	listed := t.spec.Cascade.Rules
	baseline := slices.IndexFunc(listed, func(r Rule) bool { return r.Name == deferral.Confidence })
	if baseline < 0 {
		listed, baseline = append([]Rule{{Name: deferral.Confidence}}, listed...), 0
	}
	var methods []method
	for _, spec := range listed {
		rule, ok := deferral.Lookup(spec.Name)
		if !ok {
			return nil, 0, fault.Final(fmt.Errorf("this release has no rule %q", spec.Name))
		}
		if want := len(t.chain) - 1; rule.Trained() && len(spec.Scores) != want {
			return nil, 0, fault.Final(fmt.Errorf("rule %s has %d sets of scores and needs %d", rule.Name, len(spec.Scores), want))
		}
		methods = append(methods, method{
			outcome: Outcome{Rule: rule.Name, Diagnostic: rule.Diagnostic, Threshold: Undefined()},
			curve: func(ctx context.Context, r *rows) (*deferral.Curve, error) {
				return t.ruleCurve(ctx, r, rule, spec.Scores)
			},
		})
	}
	return methods, baseline, nil
}

func (t *task) ruleCurve(ctx context.Context, r *rows, rule deferral.Rule, inputs []string) (*deferral.Curve, error) {
	system, err := t.chainOn(ctx, r)
	if err != nil {
		return nil, err
	}
	if !rule.Trained() {
		return deferral.NewCurve(system, system.Moves(rule)), nil
	}
	scores := make([][]float64, len(inputs))
	for i, input := range inputs {
		if scores[i], err = r.scores(ctx, input); err != nil {
			return nil, err
		}
	}
	return deferral.NewCurve(system, system.Pairwise(func(stage, row int) float64 { return scores[stage][row] })), nil
}
