package bundle

import (
	"context"
	"math"
	"slices"

	"handoff/internal/dataset"
	"handoff/internal/deferral"
	"handoff/internal/fault"
	"handoff/internal/nn/train"
)

// outputs is what a model says of some inputs: of one task of each, or of rows x tasks.
type outputs struct {
	deferral.Outcome
	probabilities [][]float64 // nil if it gives none
	scores        []float64   // of a network's loss
	byExpert      [][]float64 // of a network that is about several experts
	answers       []string    // as a log spells them
	asked         []bool      // by cell: whether the model's reply is known
}

// classifierOutputs returns outputs in which nothing is known yet.
func classifierOutputs(cells int) *outputs {
	return &outputs{
		Outcome:       deferral.NewClassifierOutcome(cells),
		probabilities: make([][]float64, cells), scores: make([]float64, cells), byExpert: make([][]float64, cells),
		asked: make([]bool, cells),
	}
}

func (o *outputs) set(cell int, probabilities []float64) {
	o.Set(cell, deferral.Summarize(probabilities, -1))
	o.probabilities[cell], o.asked[cell] = probabilities, o.Answer[cell] >= 0
}

func (o *outputs) pick(cells []int) outputs {
	return outputs{
		o.Select(cells), deferral.Pick(o.probabilities, cells), deferral.Pick(o.scores, cells), deferral.Pick(o.byExpert, cells),
		deferral.Pick(o.answers, cells), deferral.Pick(o.asked, cells),
	}
}

// outputs returns those of some rows of which it is known what a model says, and what it says on the
// policy's task. It runs a network on those rows alone, and on none of them twice.
func (w *walk) outputs(ctx context.Context, model string, rows []int) (known []int, _ outputs, err error) {
	if w.networks[model] != nil && w.examples != nil {
		err = w.runNetwork(ctx, model, rows)
	}
	all := w.given[model]
	if err != nil || all == nil {
		return nil, outputs{}, err
	}
	var cells []int
	for _, row := range rows {
		if cell := row*len(w.Tasks) + w.policy.Task; all.asked[cell] {
			known, cells = append(known, row), append(cells, cell)
		}
	}
	return known, all.pick(cells), nil
}

func (w *walk) runNetwork(ctx context.Context, model string, rows []int) error {
	n, tasks := w.networks[model], len(w.Tasks)
	if w.given[model] == nil {
		w.given[model] = classifierOutputs(len(w.names) * tasks)
	}
	out := w.given[model]
	if rows = slices.DeleteFunc(slices.Clone(rows), func(row int) bool { return out.asked[row*tasks] }); len(rows) == 0 {
		return nil
	}
	logits, err := w.predictors[model].Logits(ctx, w.examples.Select(rows))
	if err != nil {
		return err
	}
	probabilities, scores, overflow := train.Decide(n.loss, logits, w.Models[model].Temperatures)
	if overflow >= 0 {
		return w.overflow(rows[overflow/n.Tasks])
	}
	cells := len(rows) * tasks
	each := n.expertOutputs(cells, probabilities, scores)
	for i := range cells {
		cell, p := rows[i/tasks]*tasks+i%tasks, make([]float64, n.Classes)
		for class := range p {
			p[class] = float64(probabilities[i*n.Classes+class])
		}
		out.set(cell, p)
		if out.scores[cell] = scores[i]; each != nil {
			out.byExpert[cell] = each[i]
		}
	}
	return nil
}

func (w *walk) overflow(row int) error {
	return fault.Inputf("%s: a network's output is NaN or infinite; is the input far outside the range of the training data?", w.names[row])
}

// scores returns, by scorer, the scores that some branches read on some rows, given their stage's
// outputs there. The branches of a route have no stage, and read all rows.
func (w *walk) scores(ctx context.Context, branches []deferral.Branch, rows []int, stage *outputs) (scores [][]float64, err error) {
	scores = make([][]float64, len(w.policy.Scorers))
	system := deferral.System{Stages: make([]deferral.Outcome, len(w.Stages)), Inputs: w.inputs}
	for _, b := range branches {
		c := w.policy.Scorers[b.Score]
		if scores[b.Score] != nil {
			continue
		}
		if err := w.checkReadable(c, stage); err != nil {
			return nil, fault.Input(err)
		}
		if c.ReadsProbabilities() && stage.Probabilities == nil {
			for _, p := range stage.probabilities {
				stage.Probabilities = append(stage.Probabilities, deferral.Narrow(p))
			}
		}
		if stage != nil {
			system.Stages[c.Stage] = stage.Outcome
		}
		scores[b.Score], err = c.Scores(system, deferral.Networks{
			Chances: func(model string) ([]float64, error) {
				if c.Experts > 0 {
					return w.expertScores(ctx, model, c.Expert, rows)
				}
				return w.chances(ctx, model, rows)
			},
			Scores: func(model string) ([]float64, error) {
				if c.Experts > 0 {
					return w.expertScores(ctx, model, c.Expert, rows)
				}
				if c.Rule != "" {
					return w.ruleScores(ctx, c, rows, stage)
				}
				return w.lossScores(ctx, model, rows)
			},
		})
		if err != nil {
			return nil, err
		}
	}
	return scores, nil
}

// checkReadable refuses inputs that lack what a scorer reads.
func (w *walk) checkReadable(c deferral.Scorer, stage *outputs) error {
	if c.Router != nil {
		if w.inputs == nil {
			return fault.Inputf("the policy routes on the input's text or features, and there are none")
		}
		return c.Router.Check(w.inputs)
	}
	rule, _ := deferral.Lookup(c.Rule)
	needs, scales := rule.Needs.Deciding, deferral.Scales(nil)
	switch input := w.Models[c.Stored].Input; {
	case c.Estimates() != nil:
		if scales = c.Estimates()[0].Scales; c.ReadsProbabilities() && (stage.probabilities == nil || len(stage.probabilities[0]) != len(w.Classes)) {
			return fault.Inputf("the policy needs %d probabilities from %s", len(w.Classes), w.Stages[c.Stage])
		}
	case c.MinusConfidence:
		needs = deferral.HasConfidence
	case input != nil:
		if scales = input.Scales; input.Classes > 0 && (stage.probabilities == nil || len(stage.probabilities[0]) != input.Classes) {
			return fault.Inputf("the rule needs %d probabilities from %s", input.Classes, w.Stages[c.Stage])
		}
	}
	switch name, signals := w.Stages[c.Stage], len(stage.AllSignals()); {
	case !stage.Columns.Has(needs):
		return fault.Inputf("the policy needs %s from %s", needs&^stage.Columns, name)
	case len(scales) > 0 && len(scales) != signals, c.Estimate != nil && signals == 0, c.Gain != nil && len(scales) != signals:
		return fault.Inputf("the policy reads %d signals of %s, and the inputs have %d", len(scales), name, signals)
	case w.examples == nil && (c.Rejector != "" || c.Stored != "" && c.Rule == ""):
		return fault.Inputf("the score of %s comes from a network, and the inputs have no examples for it", name)
	}
	return nil
}

// chances returns a network's probability of "yes" on some rows.
func (w *walk) chances(ctx context.Context, model string, rows []int) ([]float64, error) {
	_, out, err := w.outputs(ctx, model, rows)
	return out.Positive, err
}

func (w *walk) lossScores(ctx context.Context, model string, rows []int) ([]float64, error) {
	_, out, err := w.outputs(ctx, model, rows)
	m := w.Models[model]
	if err != nil || m.ExpertModel == "" {
		return out.scores, err
	}
	expertRight, err := w.chances(ctx, m.ExpertModel, rows)
	scores := slices.Clone(out.scores)
	train.KeepUndeferred(*m.Loss, scores, expertRight)
	return scores, err
}

func (w *walk) ruleScores(ctx context.Context, c deferral.Scorer, rows []int, stage *outputs) ([]float64, error) {
	in := w.Models[c.Stored].Input
	features := dataset.NewTable(w.networks[c.Stored].Input, len(rows))
	in.FillSignals(features.Features, &stage.Outcome)
	for i := 0; i < len(rows) && in.Classes > 0; i++ {
		deferral.Features(features.Features[i*in.Width():][:deferral.FeatureCount(in.Classes)], stage.probabilities[i], -1)
	}
	fitted, err := w.predictors[c.Stored].Logits(ctx, features)
	if err != nil {
		return nil, err
	}
	rule, _ := deferral.Lookup(c.Rule) // the manifest has been checked
	scores := make([]float64, len(rows))
	for i, f := range fitted {
		if !(math.Abs(float64(f)) <= math.MaxFloat32) {
			return nil, w.overflow(rows[i])
		}
		scores[i] = rule.Score(deferral.Example{First: stage.At(i), F: float64(f)})
	}
	return scores, nil
}

// expertOutputs returns, for each of some rows x tasks, what a network that is about several experts says of
// each: its loss's score, or else its probability of "yes". It returns nil for any other network.
func (n *network) expertOutputs(cells int, probabilities []float32, scores []float64) [][]float64 {
	experts := len(scores) / cells
	if experts < 2 {
		return nil
	}
	each := make([][]float64, cells)
	for i, value := range scores {
		if !n.Defers {
			value = float64(probabilities[2*i+1])
		}
		each[i/experts] = append(each[i/experts], value)
	}
	return each
}

// expertScores returns one expert's part of such a network's output on some rows.
func (w *walk) expertScores(ctx context.Context, model string, expert int, rows []int) ([]float64, error) {
	_, out, err := w.outputs(ctx, model, rows)
	scores := make([]float64, len(out.byExpert))
	for i, each := range out.byExpert {
		scores[i] = each[expert]
	}
	return scores, err
}
