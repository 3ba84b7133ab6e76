package evaluate

import (
	"context"
	"fmt"
	"slices"

	"handoff/internal/dataset"
	"handoff/internal/deferral"
	"handoff/internal/deferral/stage"
	"handoff/internal/fault"
	"handoff/internal/jobs/job"
)

// source reads a job's stages and scores, each at most once.
type source struct {
	in      job.Inputs
	data    *dataset.Data
	outputs map[inputSplit][]deferral.Output
}

type inputSplit struct {
	input string
	split stage.Split
}

func (s *source) split(name stage.Split) dataset.Split {
	switch name {
	case stage.Holdout:
		return s.data.Holdout
	case stage.Calibration:
		return s.data.Calibration
	}
	return s.data.Test
}

// read returns a stage's outputs, rows x tasks. A rejector has two classes of its own, to which the
// labels do not apply.
func (s *source) read(ctx context.Context, input string, split stage.Split, rejector bool) ([]deferral.Output, error) {
	if outputs, ok := s.outputs[inputSplit{input, split}]; ok {
		return outputs, nil
	}
	reader, err := stage.Open(ctx, s.in, input)
	if err != nil {
		return nil, err
	}
	labels, tasks, classes := s.split(split).Labels, len(s.data.Info.Tasks), len(s.data.Info.Classes)
	if rejector {
		labels, classes = slices.Repeat([]int32{-1}, len(labels)), 2
	}
	if reader.Tasks != tasks || reader.Classes != classes {
		return nil, fault.Inputf("input %s answers %d task(s) of %d classes, but %d of %d are needed",
			input, reader.Tasks, reader.Classes, tasks, classes)
	}
	outputs, err := reader.Outputs(ctx, split, labels)
	if err != nil {
		return nil, err
	}
	s.outputs[inputSplit{input, split}] = outputs
	return outputs, nil
}

// rows is the rows of one split on which one task is evaluated: those with a label and an answer
// from every stage.
type rows struct {
	source     *source
	split      stage.Split
	cells      []int // where each row lies in an array of rows x tasks
	labels     []int32
	groups     []int32 // nil if the data has none
	units      []int32
	unanswered int // labelled rows that were left out
}

func (s *source) rows(ctx context.Context, split stage.Split, task int, chain []Stage) (*rows, error) {
	var stages [][]deferral.Output
	for _, st := range chain {
		outputs, err := s.read(ctx, st.Input, split, false)
		if err != nil {
			return nil, err
		}
		stages = append(stages, outputs)
	}
	all := s.split(split)
	units := all.Units
	if len(units) == 0 {
		units = all.Rows
	}
	r := &rows{source: s, split: split}
	for row := range all.Len() {
		cell := row*len(s.data.Info.Tasks) + task
		if all.Labels[cell] < 0 {
			continue
		}
		if slices.ContainsFunc(stages, func(outputs []deferral.Output) bool { return outputs[cell].Answer < 0 }) {
			r.unanswered++
			continue
		}
		r.cells, r.labels, r.units = append(r.cells, cell), append(r.labels, all.Labels[cell]), append(r.units, units[row])
		if len(all.Groups) > 0 {
			r.groups = append(r.groups, all.Groups[row])
		}
	}
	return r, nil
}

func (r *rows) empty() bool { return len(r.cells) == 0 }

func pick[T any](all []T, cells []int) []T {
	if len(all) == len(cells) {
		return all
	}
	picked := make([]T, len(cells))
	for i, cell := range cells {
		picked[i] = all[cell]
	}
	return picked
}

// system returns the chain of the stages in inputs on these rows.
func (r *rows) system(ctx context.Context, costs []float64, inputs ...string) (deferral.System, error) {
	s := deferral.System{Labels: r.labels, Costs: costs}
	for _, input := range inputs {
		outputs, err := r.source.read(ctx, input, r.split, false)
		if err != nil {
			return s, err
		}
		s.Outputs = append(s.Outputs, pick(outputs, r.cells))
	}
	return s, nil
}

// scores returns the scores in an input on these rows.
func (r *rows) scores(ctx context.Context, input string) ([]float64, error) {
	s := r.source
	scores, err := stage.ReadScores(ctx, s.in, input, r.split, s.split(r.split).Len(), len(s.data.Info.Tasks))
	if err != nil {
		return nil, fmt.Errorf("reading deferral scores: %w", err)
	}
	return pick(scores, r.cells), nil
}

// unitIndex returns the distinct units in order, and the place of each row's unit among them.
func unitIndex(units []int32) (distinct []int32, place []int) {
	distinct = slices.Compact(slices.Sorted(slices.Values(units)))
	place = make([]int, len(units))
	for row, unit := range units {
		place[row], _ = slices.BinarySearch(distinct, unit)
	}
	return distinct, place
}
