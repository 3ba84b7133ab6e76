package bundle

import (
	"context"
	"fmt"
	"slices"

	"handoff/internal/deferral/imported"
	"handoff/internal/fault"
)

// tellingRows is how many rows it takes for their values to prove what a file holds.
const tellingRows = 20

// readPredictions visits the rows of a file of an imported stage's predictions.
func (r reader) readPredictions(ctx context.Context, name, path string) error {
	p, stage, visit := r.prediction, r.stage, r.visit
	file, err := imported.Open(ctx, path, p.decimalMark())
	if err != nil {
		return fmt.Errorf("%w\n  (%s is an imported model, so its inputs are files of its predictions)", err, p.Stages[stage])
	}
	model := p.Policies[0].Stages[stage]
	predictions, err := p.checkPredictions(ctx, name, file, p.Models[model])
	if err != nil {
		return err
	}
	if predictions.Kind == imported.Answers && slices.ContainsFunc(p.Policies, func(policy Policy) bool { return len(policy.Branches(stage)) > 0 }) {
		return fault.Inputf("%s holds plain answers, and the rule needs the probabilities or logits of %s", name, p.Stages[stage])
	}
	p.Note(predictions.String())
	for _, warning := range predictions.Warnings {
		p.Warn(warning)
	}
	// A rule that was fitted on a confidence alone reads no more than that, whatever this file has.
	columns := predictions.Columns()
	if before := p.Models[model].Form; before != nil && before.Kind == imported.Confidences {
		columns &= before.Columns()
	}
	ids := predictions.Column(p.idColumn())
	if ids == nil && p.IDColumn != "" {
		return fault.Inputf("--id-column: %s has no column %q", name, p.IDColumn)
	}
	var b *batch
	row, tasks := 0, len(p.Tasks)
	return predictions.Scan(ctx, func(probabilities []float64) error {
		if b == nil {
			b = &batch{given: map[string]*outputs{model: classifierOutputs(min(p.batchRows(0), predictions.Rows()-row) * tasks)}}
			b.given[model].Columns = columns
		}
		for task, values := range slices.Collect(slices.Chunk(slices.Clone(probabilities), len(p.Classes))) {
			b.given[model].set(len(b.names)*tasks+task, values)
		}
		if ids != nil {
			b.ids = append(b.ids, ids[row])
		}
		row++
		if b.names = append(b.names, fmt.Sprintf("%s:%d", name, row)); len(b.names)*tasks < b.given[model].Len() {
			return nil
		}
		full := b
		b = nil
		return visit(full)
	})
}

// checkPredictions reads a file as the sweep read the same model's, unless the user says otherwise, or
// the file has another shape, or it has enough rows to prove that it holds something else.
func (p *prediction) checkPredictions(ctx context.Context, name string, file *imported.File, m Model) (*imported.Predictions, error) {
	want, before := imported.Expected{Classes: p.Classes, Tasks: len(p.Tasks), As: p.As}, m.Form
	if before != nil {
		want.Order = before.Order
	}
	oneValue := file.Classes(want.Tasks) == 0
	if m.HeaderOrder != nil && !oneValue && file.ClassNames() == nil {
		want.Order = m.HeaderOrder
	}
	if p.As != "" || before == nil || before.Kind == imported.Answers || oneValue != (before.Binary || before.Kind == imported.Confidences) {
		return file.Check(ctx, want)
	}
	if file.Rows() >= tellingRows && !oneValue {
		if found, err := file.Check(ctx, want); err == nil {
			if found.Kind != before.Kind {
				p.Warn(fmt.Sprintf("%s holds %s, and the sweep read this model's %s; if it is right, say so with --as", name, found.Kind, before.Kind))
			}
			return found, nil
		}
	}
	if want.As = before.Kind; want.As == imported.Percentages {
		want.As = imported.Probabilities
	}
	return file.Check(ctx, want)
}
