package evaluate

import (
	"context"
	"slices"

	"handoff/internal/dataset"
	"handoff/internal/dataset/loader"
	"handoff/internal/deferral"
	"handoff/internal/deferral/stage"
)

// readInputs gives the rows of each split what is known of them before any stage runs.
func (t *task) readInputs(ctx context.Context) (err error) {
	in, info := t.reader.in, t.reader.data.Info
	var all *deferral.Inputs
	if input := t.spec.Cascade.Inputs; input != "" {
		if all, err = stage.ReadInputs(ctx, in, input, info.Rows()); err != nil {
			return err
		}
	}
	for _, r := range []*rows{t.holdout, t.calibration, t.test} {
		if r.empty() {
			continue
		}
		ids := deferral.Pick(t.reader.split(r.split).Rows, r.places())
		if all != nil {
			wide := make([]int, len(ids))
			for i, id := range ids {
				wide[i] = int(id)
			}
			r.inputs = all.Select(wide)
			continue
		}
		examples, err := loader.Open(ctx, in, info, ids)
		if err != nil {
			return err
		}
		r.inputs = InputsOf(info.Input, examples.Resident())
	}
	return nil
}

// CanRouteOn reports whether a rule can route on examples of some shape.
func CanRouteOn(input dataset.Input) bool {
	return input.Kind == dataset.Features || input.Kind == dataset.Tokens
}

// InputsOf returns a table of examples as a router reads them. Their shape must pass CanRouteOn.
func InputsOf(input dataset.Input, examples *dataset.Table) *deferral.Inputs {
	if input.Kind == dataset.Features {
		return &deferral.Inputs{Features: slices.Collect(slices.Chunk(examples.Features, input.Features))}
	}
	inputs := &deferral.Inputs{}
	for tokens := range slices.Chunk(examples.Tokens, input.Length) {
		inputs.Words = append(inputs.Words, slices.DeleteFunc(slices.Clone(tokens), func(id int32) bool { return id == dataset.PaddingToken }))
	}
	return inputs
}
