package bundle

import (
	"context"
	"math"
	"slices"

	"handoff/internal/dataset"
	"handoff/internal/deferral"
	"handoff/internal/fault"
	"handoff/internal/nn/lowered"
)

// window is some inputs on their way through the stages.
type window struct {
	*Bundle
	backend lowered.Backend
	start   int // the depth at which they enter

	names    []string
	examples *dataset.Table // if they enter at a network
	given    []float64      // or else their probabilities, rows x tasks x classes

	said map[int][]output // by model, rows x tasks; filled in as it is needed
}

// output is what a model says on one task of one row.
type output struct {
	probabilities []float64
	score         float64 // of its loss
}

// decide returns rows x policies decisions.
func (w *window) decide(ctx context.Context) ([]Decision, error) {
	w.said = map[int][]output{}
	decisions := make([]Decision, len(w.names)*len(w.Policies))
	for i, policy := range w.Policies {
		rows := make([]int, len(w.names))
		for row, name := range w.names {
			rows[row] = row
			decisions[row*len(w.Policies)+i] = Decision{Input: name, Task: w.Tasks[policy.Task], Score: math.NaN()}
		}
		of := func(row int) *Decision { return &decisions[row*len(w.Policies)+i] }
		for depth := w.start; len(rows) > 0; depth++ {
			var err error
			if rows, err = w.pass(ctx, policy, depth, rows, of); err != nil {
				return nil, err
			}
		}
	}
	return decisions, nil
}

// pass takes rows through one stage, and returns those that it defers.
func (w *window) pass(ctx context.Context, policy Policy, depth int, rows []int, of func(row int) *Decision) (deferred []int, err error) {
	s := policy.Stages[depth]
	for _, row := range rows {
		of(row).Stage = s.Name
	}
	if depth > w.start && (w.examples == nil || w.kindOf(s.Model) != networkKind) {
		return nil, nil // the caller must ask this stage
	}
	outputs, err := w.outputs(ctx, s.Model, policy.Task, rows)
	if err != nil {
		return nil, err
	}
	scores, err := w.scores(ctx, s, policy.Task, rows, outputs)
	if err != nil {
		return nil, err
	}
	for i, row := range rows {
		d, defers := of(row), scores[i] > float64(policy.Threshold)
		if depth == w.start {
			d.Score, d.Deferred = scores[i], defers
		}
		if defers {
			deferred = append(deferred, row)
		} else if best := deferral.Summarize(outputs[i].probabilities, -1); best.Answer >= 0 {
			d.Answered, d.Answer, d.Confidence = true, w.Classes[best.Answer], best.Confidence
		}
	}
	return deferred, nil
}

// outputs returns what a model says on one task of some rows. It runs the model on those rows
// alone, and on none of them twice.
func (w *window) outputs(ctx context.Context, model, task int, rows []int) ([]output, error) {
	tasks, classes := len(w.Tasks), len(w.Classes)
	outputs := make([]output, len(rows))
	if w.examples == nil {
		for i, row := range rows {
			outputs[i].probabilities = w.given[(row*tasks+task)*classes:][:classes]
		}
		return outputs, nil
	}
	if w.said[model] == nil {
		w.said[model] = make([]output, len(w.names)*tasks)
	}
	said := w.said[model]
	unseen := slices.DeleteFunc(slices.Clone(rows), func(row int) bool { return said[row*tasks].probabilities != nil })
	if err := w.run(ctx, model, unseen); err != nil {
		return nil, err
	}
	for i, row := range rows {
		outputs[i] = said[row*tasks+task]
	}
	return outputs, nil
}

// run runs a network on some rows. It rounds where extraction does, so that a score that was just
// above the threshold in the evaluation is so here.
func (w *window) run(ctx context.Context, model int, rows []int) error {
	if len(rows) == 0 {
		return nil
	}
	n, temperatures := w.networks[model], w.Models[model].Temperatures
	logits, err := n.logits(ctx, w.backend, w.examples.Select(rows))
	if err != nil {
		return err
	}
	for i := range len(rows) * n.Tasks {
		row, task, g := rows[i/n.Tasks], i%n.Tasks, logits[i*n.Outputs():][:n.Outputs()]
		for k := range g {
			if temperatures != nil {
				g[k] = float32(float64(g[k]) / temperatures[task])
			}
			if !isFinite(g[k]) {
				return w.overflow(row)
			}
		}
		p, score := n.loss.Decide(g)
		for k := range p {
			p[k] = float64(float32(p[k]))
		}
		w.said[model][row*n.Tasks+task] = output{p, score}
	}
	return nil
}

func (w *window) overflow(row int) error {
	return fault.Inputf("%s: a network's output is NaN or infinite; is the input far outside the range of the training data?", w.names[row])
}

// scores returns the score of each of some rows at a stage. Those of the last stage are NaN.
func (w *window) scores(ctx context.Context, s Stage, task int, rows []int, outputs []output) ([]float64, error) {
	switch {
	case s.Score == nil:
		return slices.Repeat([]float64{math.NaN()}, len(rows)), nil
	case s.Score.Rule != "":
		return w.ruleScores(ctx, s.Score, rows, outputs)
	}
	scores := slices.Repeat([]float64{1}, len(rows))
	rejecting, err := w.chances(ctx, s.Score.Rejector, task, rows)
	if err != nil {
		return nil, err
	}
	copy(scores, rejecting)
	expertRight, err := w.chances(ctx, s.Score.ExpertModel, task, rows)
	if err != nil {
		return nil, err
	}
	for i, out := range outputs {
		if s.Score.Own {
			scores[i] = out.score
		}
		if expertRight != nil && w.networks[s.Model].loss.Spec.NeverDefers(expertRight[i]) {
			scores[i] = math.Inf(-1)
		}
		if s.Score.MinusConfidence {
			scores[i] -= slices.Max(out.probabilities)
		}
	}
	return scores, nil
}

// chances returns a second net's probability of "yes" on some rows, or nil if there is no such net.
func (w *window) chances(ctx context.Context, model *int, task int, rows []int) ([]float64, error) {
	if model == nil {
		return nil, nil
	}
	outputs, err := w.outputs(ctx, *model, task, rows)
	chances := make([]float64, len(outputs))
	for i, out := range outputs {
		chances[i] = out.probabilities[1]
	}
	return chances, err
}

func (w *window) ruleScores(ctx context.Context, score *Score, rows []int, outputs []output) ([]float64, error) {
	rule, _ := deferral.Lookup(score.Rule) // the manifest has been checked
	fitted := make([]float32, len(rows))
	if n := w.rules[score.RuleWeights]; n != nil {
		features, width := dataset.NewTable(n.Input, len(rows)), n.Input.Features
		for i, out := range outputs {
			deferral.Features(features.Features[i*width:][:width], out.probabilities, -1)
		}
		var err error
		if fitted, err = n.logits(ctx, w.backend, features); err != nil {
			return nil, err
		}
	}
	scores := make([]float64, len(rows))
	for i, out := range outputs {
		if !isFinite(fitted[i]) {
			return nil, w.overflow(rows[i])
		}
		scores[i] = rule.Score(deferral.Example{First: deferral.Summarize(out.probabilities, -1), F: float64(fitted[i])})
	}
	return scores, nil
}
