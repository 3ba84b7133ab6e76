package bundle

import (
	"context"
	"math"
	"slices"

	"handoff/internal/deferral"
	"handoff/internal/deferral/evaluate"
	"handoff/internal/fault"
)

// policy returns what was chosen for one task, given the recipes of its methods. The policy's recipe
// still names the inputs of the evaluation.
func (e *exporter) policy(ctx context.Context, task evaluate.Task, recipes []evaluate.Recipe) (p Policy, err error) {
	p = Policy{Task: slices.Index(e.Tasks, task.Name), Recipe: evaluate.Recipe{Stages: recipes[0].Stages}}
	if p.Task < 0 || e.method.index >= len(task.Methods) {
		return p, errUnfit
	}
	advice, outcome := evaluate.Advice{Method: e.method.index}, task.Single
	if e.method.index == advisedMethod || e.target == advisedPolicy {
		if advice, err = e.advise(task); err != nil {
			return p, err
		}
	}
	if advice.Method >= 0 {
		outcome, p.Recipe = &task.Methods[advice.Method], recipes[advice.Method]
	}
	if p.Units = outcome.Units; p.Units == nil {
		p.Units = classifierUnits(p.Scorers)
	}
	name := outcome.Rule
	if methods := e.method.names.Methods; name == "" && advice.Method < len(methods) {
		name = methods[advice.Method]
	}
	if e.method.name == "" && !slices.Contains(e.advised, name) {
		e.advised = append(e.advised, name)
	}

	var chosen evaluate.Choice
	switch number := e.choice.Policy; {
	case e.choice.Threshold != nil || e.choice.Confidence != nil:
		return p, e.tryThreshold(ctx, &p, outcome, len(task.Units))
	case e.target == advisedPolicy:
		chosen = advice.Choice
	case number != nil && len(outcome.Frontier) == 0:
		return p, fault.Inputf("--policy: %s has no numbered policies, as they come from held-out rows and are in frontier.csv", e.method.name)
	case number != nil && (*number < 0 || *number >= len(outcome.Frontier)):
		return p, fault.Inputf("--policy: %s has the policies 0 to %d%s; see frontier.csv", e.method.name, len(outcome.Frontier)-1, e.on(&p))
	case number != nil:
		chosen = outcome.Frontier[*number]
	case e.target == ownThreshold && outcome.Own != nil:
		chosen = *outcome.Own
	case e.target == ownThreshold && !outcome.Threshold.Defined():
		return p, fault.Inputf("%s has no threshold of its own, as there were no held-out rows to tune one on; give --threshold", e.method.name)
	case e.target == ownThreshold:
		chosen = evaluate.Choice{Threshold: outcome.Threshold, Test: evaluate.Sample{
			Rate: 1 - outcome.Value(evaluate.MetricCoverage), Accuracy: outcome.Value(evaluate.MetricSystemAccuracy), MeanCost: deferral.Undefined(),
		}}
	default:
		at := slices.IndexFunc(outcome.Points, func(point evaluate.OperatingPoint) bool { return point.Target.String() == e.target })
		if at < 0 {
			return p, errUnfit
		}
		point := outcome.Points[at]
		if chosen = point.Choice; point.Target.Cost == nil {
			p.Certified = &point.Certified
		}
	}
	p.Policy = chosen.Policy(len(p.Stages))
	p.Test = Figures{Rows: len(task.Units), DeferralRate: chosen.Test.Rate, Accuracy: chosen.Test.Accuracy, Cost: deferral.Undefined(), Shares: chosen.Test.Shares}
	if task.Costs != nil {
		p.Test.Cost = chosen.Test.MeanCost
	}
	return p, nil
}

// advise returns the evaluation's advice for the target, within the method if one was chosen.
func (e *exporter) advise(task evaluate.Task) (evaluate.Advice, error) {
	chosen := e.method.index
	if chosen != advisedMethod {
		task.Methods, task.Baseline = task.Methods[chosen:chosen+1], 0
	}
	for _, advice := range task.Advise() {
		switch {
		case advice.Target != nil && advice.Target.String() != e.target:
		case chosen == advisedMethod:
			return advice, nil
		case advice.Method == 0:
			advice.Method = chosen
			return advice, nil
		}
	}
	if chosen == advisedMethod {
		return evaluate.Advice{}, fault.Inputf("no rule was certified for %s; to export one all the same, choose it with --method", e.target)
	}
	return evaluate.Advice{}, fault.Inputf("no policy of %s was as accurate as the best stage alone, for less; choose one of frontier.csv with --policy", e.method.name)
}

// tryThreshold gives a policy the user's threshold, and measures it on the test rows.
func (e *exporter) tryThreshold(ctx context.Context, p *Policy, outcome *evaluate.Outcome, units int) error {
	var threshold float64
	switch {
	case outcome.Fitted:
		return fault.Inputf("%s has no single threshold; choose one of its policies in frontier.csv with --policy", e.method.name)
	case e.choice.Threshold != nil:
		threshold = *e.choice.Threshold
	case p.readsConfidence():
		threshold = p.cutAt(*e.choice.Confidence)
	default:
		return fault.Inputf("--confidence: %s does not go by the confidence alone; give its score with --threshold", e.method.name)
	}
	p.Policy = deferral.CommonThreshold(len(p.Stages), threshold)
	in, err := e.sweep.Open(ctx, e.evaluation.Inputs)
	if err != nil {
		return err
	}
	system, scores, err := p.TestRows(ctx, e.data, in, p.Task)
	if err != nil {
		return err
	}
	var deferred, quality float64
	ended := make([]float64, len(p.Stages))
	low, high := math.Inf(1), math.Inf(-1)
	for row, score := range scores[0] {
		stage, _ := p.Run(&system, scores, row)
		deferred, quality = deferred+float64(min(stage, 1)), quality+system.Stages[stage].Quality[row]
		low, high = min(low, score), max(high, score)
		ended[stage]++
	}
	rows := float64(system.Len())
	p.Test = Figures{
		Rows: units, DeferralRate: deferral.Number(deferred / rows), Accuracy: deferral.Number(quality / rows), Cost: deferral.Undefined(),
		Scores: []deferral.Number{deferral.Number(low), deferral.Number(high)},
	}
	for stage := 0; stage < len(ended) && len(ended) > 2; stage++ {
		p.Test.Shares = append(p.Test.Shares, deferral.Number(ended[stage]/rows))
	}
	return nil
}
