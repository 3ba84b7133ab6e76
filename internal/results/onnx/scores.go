package onnx

import (
	"math"

	"handoff/internal/deferral"
	"handoff/internal/fault"
	"handoff/internal/nn/loss"
	"handoff/internal/results/bundle"
)

// This file repeats, as graphs, the formulas of the packages deferral and loss. Each gives [rows, 1].
// A rule or a loss that it lacks is refused.

// score returns one of a policy's scores on a stage's reply.
func (f *file) score(p *bundle.Policy, c deferral.Scorer, r reply) value {
	// A scorer with any other field would be computed wrongly.
	if c != (deferral.Scorer{
		Stage: c.Stage, Rule: c.Rule, Estimate: c.Estimate, Gain: c.Gain,
		Stored: c.Stored, Rejector: c.Rejector, MinusConfidence: c.MinusConfidence, Experts: c.Experts, Expert: c.Expert,
	}) {
		return f.refuse()
	}
	var score value
	switch {
	case c.Estimate != nil:
		return f.neg(f.estimate(c.Estimate, r))
	case c.Gain != nil:
		return f.sub(f.estimate(c.Gain.Later, r), f.estimate(c.Gain.Own, r))
	case c.Rule != "":
		return f.ruleScore(c, r)
	case f.examples == "" && c.Stored+c.Rejector != "":
		return f.fail(fault.Inputf("%s needs both what %s says and the examples, and an ONNX file has one input; export a bundle", f.Origin.Method, f.name))
	case c.Stored != "" && c.Experts > 0:
		score = f.expertGain(c.Stored, p.Task, c.Expert)
	case c.Stored != "":
		score = f.lossScore(c.Stored, p.Task)
	case c.Rejector != "":
		score = f.chance(c.Rejector, p.Task*max(c.Experts, 1)+c.Expert)
	default:
		score = f.scalar(1)
	}
	if c.MinusConfidence {
		return f.sub(score, r.signals[0])
	}
	return score
}

func (f *file) refuse() value {
	return f.fail(fault.Inputf("the score of %s cannot be exported as ONNX; export a bundle", f.Origin.Method))
}

func (f *file) ruleScore(c deferral.Scorer, r reply) value {
	switch c.Rule {
	case deferral.Confidence:
		return f.neg(r.signals[0])
	case deferral.Random:
		return f.filled(0, r.signals[0])
	case "entropy":
		return f.entropy(r.probabilities)
	case "margin":
		top := f.largest(r.probabilities, 2)
		return f.sub(f.slice(top, 1, 1, 2), f.slice(top, 1, 0, 1))
	case "diff-01", "diff-prob":
		return f.fitted(c.Stored, r)
	case "max-prob":
		return f.sub(f.fitted(c.Stored, r), r.signals[0])
	}
	return f.refuse()
}

// filled returns one number for each row of another value.
func (g *builder) filled(v float64, like value) value { return g.repeat(g.scalar(v), like, 1) }

func (g *builder) entropy(p value) value {
	const leastNormal = 0x1p-126 // keeps 0 log 0 at 0
	return g.neg(g.sum(g.mul(p, g.op("Log", g.op("Max", p, g.scalar(leastNormal)))), 1))
}

// fitted returns the output of a trained rule's network, on deferral.RuleInput.
func (f *file) fitted(model string, r reply) value {
	var parts []value
	in := f.Models[model].Input
	if p := r.probabilities; in.Classes > 0 {
		top := deferral.FeatureCount(0) - 1
		padded := f.op("Pad", p, f.ints(0, 0, 0, max(0, top-in.Classes)))
		parts = append(parts, f.entropy(p), f.largest(padded, top), f.cast(f.isArgMax(p, in.Classes), float32Type))
	}
	if len(in.Scales) > 0 {
		parts = append(parts, f.ranks(in.Scales, r))
	}
	n, weights := f.Network(model)
	return f.reshape(f.network(n, weights, f.concat(1, parts...)), 1)
}

// ranks is deferral.Scale.Standard of each signal, [rows, signals].
func (f *file) ranks(scales deferral.Scales, r reply) value {
	if len(scales) != len(r.signals) {
		return f.fail(fault.Inputf("the policy reads %d signals of %s, which has %d", len(scales), f.name, len(r.signals)))
	}
	ranks := make([]value, len(scales))
	for i, scale := range scales {
		quantiles := vector(f.builder, scale)
		count := func(relation string) value {
			return f.sum(f.cast(f.op(relation, quantiles, r.signals[i]), float32Type), 1)
		}
		step := math.Sqrt(12) / float64(2*len(scale)+2)
		ranks[i] = f.affine(f.add(count("Less"), count("LessOrEqual")), step, step-math.Sqrt(12)/2)
	}
	return f.concat(1, ranks...)
}

// estimate is the quality that a deferral.Estimate gives.
func (f *file) estimate(e *deferral.Estimate, r reply) value {
	features := f.ranks(e.Scales, r)
	if e.ByClass != nil {
		chance := f.sum(f.mul(r.probabilities, vector(f.builder, e.ByClass)), 1)
		chance = f.op("Clip", chance, f.scalar(1-deferral.MostClassChance), f.scalar(deferral.MostClassChance))
		features = f.concat(1, features, f.op("Log", f.op("Div", chance, f.affine(chance, -1, 1))))
	}
	return f.op("Sigmoid", f.add(f.sum(f.mul(features, vector(f.builder, e.Weights)), 1), f.scalar(e.Bias)))
}

// routerScore is the gain that a deferral.Router predicts from features.
func (g *builder) routerScore(r *deferral.Router, features value) value {
	spread := make([]float64, len(r.Scale))
	for i, scale := range r.Scale {
		spread[i] = 1 / scale
	}
	return g.add(g.sum(g.mul(g.standardize(features, r.Mean, r.Mean, spread), vector(g, r.Weights)), 1), g.scalar(r.Bias))
}

// logits returns a network's logits on a task, divided by its temperature: those of its classes, and all.
func (f *file) logits(model string, task int) (classes, all value) {
	n, weights := f.Network(model)
	if f.networks[model] == "" {
		f.networks[model] = f.network(n, weights, f.examples)
	}
	all = f.ofTask(f.networks[model], task, n.Outputs())
	if t := f.Models[model].Temperatures; t != nil {
		all = f.op("Div", all, f.scalar(t[task]))
	}
	return f.slice(all, 1, 0, n.Classes), all
}

// probabilities is the first result of loss.Loss.Decide.
func (f *file) probabilities(model string, task int) value {
	logits, _ := f.logits(model, task)
	if f.Models[model].Loss.Name == loss.OneVsAll {
		logits = f.neg(f.op("Softplus", f.neg(logits)))
	}
	return f.op("Softmax", logits)
}

// chance returns a network's probability of "yes".
func (f *file) chance(model string, task int) value {
	return f.slice(f.probabilities(model, task), 1, 1, 2)
}

// lossScore is the second result of loss.Loss.Decide.
func (f *file) lossScore(model string, task int) value {
	m := f.Models[model]
	n, _ := f.Network(model)
	g, all := f.logits(model, task)
	deferring := f.fromEnd(all, 1)
	switch m.Loss.Name {
	case loss.LCE, loss.CostSensitive, loss.OneVsAll:
		return f.sub(deferring, f.max(g, 1))
	case loss.MixtureOfExperts, loss.Triage:
		return f.mul(f.op("Tanh", f.mul(deferring, f.scalar(0.5))), f.scalar(0.5))
	case loss.Realizable:
		s := f.op("Softmax", all)
		return f.sub(f.fromEnd(s, 1), f.max(f.slice(s, 1, 0, -1), 1))
	case loss.AsymmetricSoftmax:
		const absent = -1e30 // a logit whose exponential is 0
		others := f.with(attributes{"axes": []int{1}}, "ReduceLogSumExp", f.op("Where", f.isArgMax(g, n.Classes), f.scalar(absent), g))
		return f.sub(f.op("Sigmoid", f.sub(deferring, others)), f.max(f.op("Softmax", g), 1))
	case loss.LSH:
		if m.ExpertModel == "" {
			return deferring
		}
		cost := f.affine(f.chance(m.ExpertModel, task), m.Loss.QueryCost-1, 1)
		return f.op("Where", f.op("Greater", cost, f.scalar(0.5)), f.scalar(math.Inf(-1)), deferring)
	}
	return f.refuse()
}
