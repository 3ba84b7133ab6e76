package bundle

import (
	"context"
	"fmt"
	"math"
	"slices"

	"handoff/internal/deferral"
	"handoff/internal/pipeline/layout"
)

// pool is some inputs that are decided together, as they compete for the experts' time, or wait for the
// experts' answers. Who gets a row depends on all the others, so it keeps what every stage that a row may
// reach says of it. The examples themselves are let go.
type pool struct {
	names, ids []string
	policies   []pooled
}

// pooled is what one policy needs of a pool's rows.
type pooled struct {
	scores  [][]float64 // by scorer, then by row
	replies [][]reply   // by stage, then by row; nil for an expert, and for a stage that no row reaches
	// These are by row, for a policy that combines.
	probabilities [][]float32
	expertAnswers []int32
}

// reply is what a stage said of a row.
type reply struct {
	known      bool // so that the row can go on from it
	answered   bool
	answer     string
	confidence float64
}

// pools reports whether the inputs are decided in pools.
func (m *Manifest) pools() bool {
	return slices.ContainsFunc(m.Policies, func(p Policy) bool { return p.Limits != nil || p.Combiner != nil })
}

// limited reports whether some policy has a capacity.
func (m *Manifest) limited() bool {
	return slices.ContainsFunc(m.Policies, func(p Policy) bool { return p.Limits != nil })
}

// predictPooled is Predict for a bundle that pools. All inputs are one pool, unless each can be decided by itself.
func (p *prediction) predictPooled(ctx context.Context, paths []string, visit func([]Decision) error) error {
	all := &pool{policies: make([]pooled, len(p.Policies))}
	flush := func(single bool) error {
		if len(all.names) == 0 {
			return nil
		}
		full := all
		all = &pool{policies: make([]pooled, len(p.Policies))}
		if err := p.readAnswerFile(full); err != nil {
			return err
		}
		return visit(p.settle(full, single))
	}
	err := p.read(ctx, paths, func(b *batch) error {
		if p.streaming && p.limited() && !p.Single {
			if err := flush(false); err != nil {
				return err
			}
			p.Single = true
			p.Note("lines of standard input are decided as they come, so the capacities hold only on average")
		}
		if err := p.survey(ctx, b, all); err != nil || p.Answers != "" || p.limited() && !p.Single {
			return err
		}
		return flush(true)
	})
	if err != nil {
		return err
	}
	return flush(p.Single || len(all.names) == 1)
}

// survey adds a batch to a pool.
func (p *prediction) survey(ctx context.Context, b *batch, to *pool) error {
	before, rows := len(to.names), make([]int, len(b.names))
	for row := range rows {
		rows[row] = row
	}
	to.names, to.ids = append(to.names, b.names...), append(to.ids, make([]string, len(rows))...)
	copy(to.ids[before:], b.ids)
	for i := range p.Policies {
		w, kept := walk{prediction: p, batch: b, policy: &p.Policies[i]}, &to.policies[i]
		if before == 0 {
			kept.scores, kept.replies = make([][]float64, len(w.policy.Scorers)), make([][]reply, len(p.Stages))
		}
		for scorer := range kept.scores {
			kept.scores[scorer] = append(kept.scores[scorer], make([]float64, len(rows))...)
		}
		first, route := p.start(w.policy)
		scores, err := w.scores(ctx, route, nil, nil)
		if err != nil {
			return err
		}
		kept.setScores(scores, before, rows)
		for stage, reachable := range w.policy.Reachable(len(p.Stages)) {
			if stage >= first && p.entry != deferral.BeforeAnyStage || reachable && p.entry == deferral.BeforeAnyStage {
				if err := w.surveyStage(ctx, stage, kept, before, rows); err != nil {
					return err
				}
			}
		}
	}
	return nil
}

func (k *pooled) setScores(scores [][]float64, before int, rows []int) {
	for scorer, column := range scores {
		for i, score := range column {
			k.scores[scorer][before+rows[i]] = score
		}
	}
}

// surveyStage keeps what one stage says of a batch, whose rows come after so many of the pool's.
func (w *walk) surveyStage(ctx context.Context, stage int, kept *pooled, before int, all []int) error {
	if w.kindOf(stage) == layout.Expert {
		return nil
	}
	rows, out, mute, err := w.replies(ctx, stage, all)
	if err != nil {
		return err
	}
	kept.replies[stage] = append(kept.replies[stage], make([]reply, len(all))...)
	if c := w.policy.Combiner; c != nil && c.Model == stage {
		if err := w.keepForCombining(kept, rows, &out); err != nil {
			return err
		}
	}
	if len(rows) == 0 {
		return nil
	}
	scores, err := w.scores(ctx, w.policy.Branches(stage), rows, &out)
	kept.setScores(scores, before, rows)
	for i, row := range rows {
		d := Decision{Confidence: math.NaN()}
		if !mute {
			w.answer(&d, &out, i)
		}
		kept.replies[stage][before+row] = reply{true, d.Answered, d.Answer, d.Confidence}
	}
	return err
}

// settle returns the decisions of a pool, by row and then by policy. With single, the prices stand in for the capacities.
func (p *prediction) settle(all *pool, single bool) []Decision {
	decisions := make([]Decision, len(all.names)*len(p.Policies))
	for i := range p.Policies {
		policy, kept := &p.Policies[i], &all.policies[i]
		stages, scores := p.assign(i, kept, len(all.names), single)
		for row, stage := range stages {
			d := &decisions[row*len(p.Policies)+i]
			*d = Decision{Input: all.names[row], ID: all.ids[row], Task: p.Tasks[policy.Task], Confidence: math.NaN(), Score: scores[row]}
			p.send(d, stage)
			if kept.replies[stage] != nil && kept.replies[stage][row].answered {
				r := kept.replies[stage][row]
				d.Answered, d.Answer, d.Confidence = true, r.answer, r.confidence
			}
			if c := policy.Combiner; c != nil && c.Expert == stage && kept.probabilities != nil {
				p.combine(d, c, kept.probabilities[row], kept.expertAnswers[row])
			}
		}
	}
	return decisions
}

// assign returns the stage at which each row of a pool ends under the i-th policy, and the first score that it read.
func (p *prediction) assign(i int, kept *pooled, count int, single bool) (stages []int, scores []float64) {
	policy := p.Policies[i].Policy
	if single {
		policy.Limits = nil
	} else if policy.Limits != nil {
		p.warnOfSmallBatch(policy.Limits.Capacity, count)
	}
	first, route := p.start(&p.Policies[i])
	shared := policy.NewBatch(count)
	stages, scores = slices.Repeat([]int{first}, count), slices.Repeat([]float64{math.NaN()}, count)
	step := func(stage int, branches []deferral.Branch, isFirst bool) {
		var rows []int
		for row, at := range stages {
			if stage == deferral.BeforeAnyStage || at == stage && kept.replies[stage] != nil && kept.replies[stage][row].known {
				rows = append(rows, row)
			}
		}
		for k, next := range shared.Next(stage, kept.scores, rows) {
			if next != deferral.Answer {
				stages[rows[k]] = next
			}
			if isFirst {
				scores[rows[k]] = highest(branches, kept.scores, rows[k])
			}
		}
	}
	if len(route) > 0 {
		step(deferral.BeforeAnyStage, route, true)
	}
	for stage := range p.Stages {
		step(stage, policy.Branches(stage), stage == first && len(route) == 0)
	}
	return stages, scores
}

func (p *prediction) warnOfSmallBatch(capacities []float64, inputs int) {
	for stage, capacity := range capacities {
		if capacity > 0 && capacity*float64(inputs) < 1 {
			p.Warn(fmt.Sprintf("in a batch of %d inputs, the capacity of %s is less than one input; give more at once, or decide each by itself with --single",
				inputs, p.Stages[stage]))
		}
	}
}
