package evaluate

import (
	"context"
	"fmt"
	"math"
	"slices"

	"gonum.org/v1/gonum/stat"

	"handoff/internal/dataset"
	"handoff/internal/deferral"
	"handoff/internal/deferral/stage"
	"handoff/internal/fault"
	"handoff/internal/jobs/job"
)

// reader reads a job's stages and scores, each at most once.
type reader struct {
	in       job.Inputs
	data     *dataset.Data
	outcomes map[inputSplit]deferral.Outcome
}

func newReader(in job.Inputs, data *dataset.Data) *reader {
	return &reader{in: in, data: data, outcomes: map[inputSplit]deferral.Outcome{}}
}

type inputSplit struct {
	input string
	split stage.Split
}

func (s *reader) split(name stage.Split) *dataset.Split { return s.data.Splits()[string(name)] }

// read returns a stage's outcome, rows x tasks. A rejector has two classes of its own, to which the
// labels do not apply, and may have a task for each expert too.
func (s *reader) read(ctx context.Context, input string, split stage.Split, rejector bool) (deferral.Outcome, error) {
	if outcome, ok := s.outcomes[inputSplit{input, split}]; ok {
		return outcome, nil
	}
	stored, err := stage.Open(ctx, s.in, input)
	if err != nil {
		return deferral.Outcome{}, err
	}
	labels, tasks, classes := s.split(split).Labels, len(s.data.Info.Tasks), len(s.data.Info.Classes)
	if rejector {
		experts := max(stored.Tasks/tasks, 1)
		labels, tasks, classes = slices.Repeat([]int32{-1}, len(labels)*experts), tasks*experts, 2
	}
	if stored.Tasks != tasks || stored.Classes != classes && min(stored.Classes, classes) > 0 {
		return deferral.Outcome{}, fault.Inputf("input %s answers %d task(s) of %d classes, but %d of %d are needed",
			input, stored.Tasks, stored.Classes, tasks, classes)
	}
	outcome, err := stored.Outcome(ctx, split, labels)
	if err == nil {
		s.outcomes[inputSplit{input, split}] = outcome
	}
	return outcome, err
}

// rows is the rows of one split on which one task is evaluated: those with a label and an outcome
// from every stage, or in a team from some member.
type rows struct {
	reader     *reader
	split      stage.Split
	cells      []int   // where each row lies in an array of rows x tasks
	labels     []int32 // nil if the data has no classes
	groups     []int32 // nil if the data has none
	units      []int32
	unanswered int              // labelled rows that were left out
	inputs     *deferral.Inputs // if a rule routes on them
}

func (s *reader) rows(ctx context.Context, split stage.Split, task int, chain []Stage) (*rows, error) {
	var qualities, team [][]float64
	for _, st := range chain {
		outcome, err := s.read(ctx, st.Input, split, false)
		if err != nil {
			return nil, err
		}
		if st.member {
			team = append(team, outcome.Quality)
		} else {
			qualities = append(qualities, outcome.Quality)
		}
	}
	all := s.split(split)
	r := &rows{reader: s, split: split, cells: make([]int, 0, all.Len())}
	for row := range all.Len() {
		cell := row*len(s.data.Info.Tasks) + task
		known := func(quality []float64) bool { return !math.IsNaN(quality[cell]) }
		switch {
		case all.Labels[cell] < 0:
		case slices.ContainsFunc(qualities, func(quality []float64) bool { return !known(quality) }),
			team != nil && !slices.ContainsFunc(team, known):
			r.unanswered++
		default:
			r.cells = append(r.cells, cell)
		}
	}
	places := r.places()
	if r.units, r.groups = deferral.Pick(all.Units, places), deferral.Pick(all.Groups, places); r.units == nil {
		r.units = deferral.Pick(all.Rows, places)
	}
	if len(s.data.Info.Classes) > 0 {
		r.labels = deferral.Pick(all.Labels, r.cells)
	}
	return r, nil
}

func (r *rows) empty() bool { return len(r.cells) == 0 }

// places returns where each row lies in its split.
func (r *rows) places() []int {
	tasks := len(r.reader.data.Info.Tasks)
	if tasks == 1 {
		return r.cells
	}
	places := make([]int, len(r.cells))
	for i, cell := range r.cells {
		places[i] = cell / tasks
	}
	return places
}

// system returns a chain of stages on these rows. A stage with a Cost costs that on every row.
func (r *rows) system(ctx context.Context, chain []Stage) (deferral.System, error) {
	s := deferral.System{Labels: r.labels, Inputs: r.inputs, Team: teamSize(chain)}
	if slices.ContainsFunc(chain, limited) {
		s.Capacity = slices.Repeat([]float64{1}, len(chain))
	}
	for i, st := range chain {
		outcome, err := r.reader.read(ctx, st.Input, r.split, false)
		if outcome.Probabilities = nil; err == nil && st.probabilities {
			outcome.Probabilities, err = r.reader.probabilities(ctx, st.Input, r.split)
		}
		if err != nil {
			return s, err
		}
		if outcome = outcome.Select(r.cells); st.byRow {
			st.Cost = stat.Mean(outcome.Cost, nil)
		} else {
			outcome.Cost = nil
		}
		if st.member {
			outcome = outcome.FallBack(&s.Stages[0])
		}
		if limited(st) {
			s.Capacity[i] = *st.Capacity
		}
		s.Stages, s.Costs = append(s.Stages, outcome), append(s.Costs, st.Cost)
	}
	return s, nil
}

// scores returns the scores on these rows, by scorer and then by row. s is their system.
func (r *rows) scores(ctx context.Context, s deferral.System, scorers []deferral.Scorer) ([][]float64, error) {
	from, columns := r.reader, make([][]float64, len(scorers))
	for i, c := range scorers {
		column, err := c.Scores(s, deferral.Networks{
			Scores: func(input string) ([]float64, error) {
				width := len(from.data.Info.Tasks) * max(c.Experts, 1)
				scores, err := stage.ReadScores(ctx, from.in, input, r.split, from.split(r.split).Len(), width)
				return c.Pick(scores, r.cells), err
			},
			Chances: func(input string) ([]float64, error) {
				outcome, err := from.read(ctx, input, r.split, true)
				return c.Pick(outcome.Positive, r.cells), err
			},
		})
		if err != nil {
			return nil, fmt.Errorf("reading deferral scores: %w", err)
		}
		columns[i] = column
	}
	return columns, nil
}

// covers reports whether the stored scores among some scorers' have a split. A user's file may hold the
// test rows alone.
func (s *reader) covers(scorers []deferral.Scorer, split stage.Split) bool {
	return !slices.ContainsFunc(scorers, func(c deferral.Scorer) bool { return c.Stored != "" && !stage.HasScores(s.in, c.Stored, split) })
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

// withProbabilities returns the chain with Outcome.Probabilities for each stage that can hand a row on.
func withProbabilities(chain []Stage) []Stage {
	chain = slices.Clone(chain)
	for i := range chain {
		chain[i].probabilities = !chain[i].member && i < len(chain)-1
	}
	return chain
}

// probabilities returns those of a stage, for each of a split's rows and tasks.
func (s *reader) probabilities(ctx context.Context, input string, split stage.Split) ([][]float32, error) {
	key := inputSplit{input, split}
	outcome := s.outcomes[key]
	if outcome.Probabilities != nil || !outcome.Columns.Has(deferral.Classifier) {
		return outcome.Probabilities, nil
	}
	stored, err := stage.Open(ctx, s.in, input)
	if err != nil {
		return nil, err
	}
	outcome.Probabilities = make([][]float32, outcome.Len())
	err = stored.Scan(ctx, split, s.split(split).Len(), func(row, task int, p []float64) {
		outcome.Probabilities[row*stored.Tasks+task] = deferral.Narrow(p)
	})
	s.outcomes[key] = outcome
	return outcome.Probabilities, err
}
