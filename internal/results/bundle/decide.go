package bundle

import (
	"context"
	"math"
	"slices"

	"handoff/internal/deferral"
	"handoff/internal/pipeline/layout"
)

// walk takes a batch through one policy.
type walk struct {
	*prediction
	*batch
	policy    *Policy
	decisions []Decision // by row
	waiting   [][]int    // by stage: the rows that it is to be asked about
}

// decide returns the decisions of a batch, by row and then by policy.
func (p *prediction) decide(ctx context.Context, b *batch) ([]Decision, error) {
	all := make([]Decision, len(b.names)*len(p.Policies))
	for i := range p.Policies {
		w := walk{prediction: p, batch: b, policy: &p.Policies[i], decisions: make([]Decision, len(b.names)), waiting: make([][]int, len(p.Stages))}
		if err := w.run(ctx); err != nil {
			return nil, err
		}
		for row, d := range w.decisions {
			all[row*len(p.Policies)+i] = d
		}
	}
	return all, nil
}

// start returns the stage at which a policy's inputs enter, and the branches that may choose another.
func (p *prediction) start(policy *Policy) (first int, route []deferral.Branch) {
	if p.entry != deferral.BeforeAnyStage {
		return p.entry, nil
	}
	return policy.First, policy.Route
}

func (w *walk) run(ctx context.Context) error {
	first, route := w.start(w.policy)
	scores, err := w.scores(ctx, route, nil, nil)
	if err != nil {
		return err
	}
	for row, name := range w.names {
		d, stage := &w.decisions[row], first
		*d = Decision{Input: name, Task: w.Tasks[w.policy.Task], Confidence: math.NaN(), Score: highest(route, scores, row)}
		if w.ids != nil {
			d.ID = w.ids[row]
		}
		if len(route) > 0 {
			stage = w.policy.Start(scores, row)
		}
		w.waiting[stage] = append(w.waiting[stage], row)
	}
	for stage := range w.waiting {
		if err := w.ask(ctx, stage, stage == first && len(route) == 0); err != nil {
			return err
		}
	}
	return nil
}

// ask decides the rows that wait for a stage, as far as what it says of them is known. The others are
// left for the caller to ask. With first, this is the first step that is decided.
func (w *walk) ask(ctx context.Context, stage int, first bool) error {
	slices.Sort(w.waiting[stage])
	for _, row := range w.waiting[stage] {
		w.send(&w.decisions[row], stage)
	}
	branches := w.policy.Branches(stage)
	rows, known, mute, err := w.replies(ctx, stage, w.waiting[stage])
	if err != nil || len(rows) == 0 {
		return err
	}
	scores, err := w.scores(ctx, branches, rows, &known)
	if err != nil {
		return err
	}
	for i, row := range rows {
		d, next := &w.decisions[row], w.policy.Next(stage, scores, i)
		if first {
			d.Score = highest(branches, scores, i)
		}
		if next != deferral.Answer {
			w.waiting[next] = append(w.waiting[next], row)
		} else if !mute {
			w.answer(d, &known, i)
		}
	}
	return nil
}

// send notes in a decision that its input has reached a stage.
func (p *prediction) send(d *Decision, stage int) {
	d.Stage, d.Deferred = p.Stages[stage], stage > max(p.entry, 0)
	d.theExpert = d.Stage == layout.SoleExpert && p.kindOf(stage) == layout.Expert
}

// replies returns those of some rows on which a stage's reply is known, and those replies. If the log held
// nothing of a model but its grades, the stage is mute: the policy passes it without any reply.
func (w *walk) replies(ctx context.Context, stage int, rows []int) (known []int, _ outputs, mute bool, err error) {
	model := w.policy.Stages[stage]
	if w.Models[model].Kind == layout.Logged && len(w.Models[model].Log.Columns()) == 0 {
		return rows, outputs{Outcome: deferral.Outcome{Quality: make([]float64, len(rows))}}, true, nil
	}
	known, out, err := w.outputs(ctx, model, rows)
	return known, out, false, err
}

// answer completes a decision with what a stage said on one of its rows.
func (w *walk) answer(d *Decision, out *outputs, row int) {
	if d.Answered = true; out.Confidence != nil {
		if d.Confidence = out.Confidence[row]; out.Unit.Negated {
			d.Confidence = 0 - d.Confidence
		}
	}
	if out.answers != nil {
		d.Answer = out.answers[row]
	} else if answer := out.At(row).Answer; answer >= 0 {
		d.Answer = w.Classes[answer]
	}
}

// highest returns the highest of the scores that some branches read on a row, or NaN if there are none.
func highest(branches []deferral.Branch, scores [][]float64, row int) float64 {
	best := math.NaN()
	for _, b := range branches {
		if score := scores[b.Score][row]; !(best >= score) {
			best = score
		}
	}
	if best == 0 {
		return 0 // and not -0, which a logprob of 0 gives
	}
	return best
}
