package evaluate

import (
	"context"
	"slices"

	"handoff/internal/dataset"
	"handoff/internal/deferral"
	"handoff/internal/deferral/stage"
	"handoff/internal/jobs/job"
)

// covers reports whether the stored scores among some scorers' have a split. A user's file may hold the
// test rows alone.
func (s *source) covers(scorers []deferral.Scorer, split stage.Split) bool {
	return !slices.ContainsFunc(scorers, func(c deferral.Scorer) bool { return c.Stored != "" && !stage.HasScores(s.in, c.Stored, split) })
}

// Scores returns a function that gives a recipe's scores on every row of a split, for one task, by scorer
// and then by row. It gives nil if the recipe has none there. The inputs are those of the evaluate job,
// and the method is neither a fitted rule nor a diagnostic.
func Scores(in job.Inputs, data *dataset.Data) func(ctx context.Context, recipe Recipe, split stage.Split, task int) ([][]float64, error) {
	s := &source{in: in, data: data, outcomes: map[inputSplit]deferral.Outcome{}}
	return func(ctx context.Context, recipe Recipe, split stage.Split, task int) ([][]float64, error) {
		r := &rows{source: s, split: split, cells: make([]int, s.split(split).Len())}
		if r.empty() || !s.covers(recipe.Scorers, split) {
			return nil, nil
		}
		for row := range r.cells {
			r.cells[row] = row*len(data.Info.Tasks) + task
		}
		chain := make([]Stage, len(recipe.Stages))
		for i, input := range recipe.Stages {
			chain[i].Input = input
		}
		system, err := r.system(ctx, chain)
		columns := make([][]float64, len(recipe.Scorers))
		for i := 0; err == nil && i < len(columns); i++ {
			columns[i], err = r.column(ctx, system, recipe.Scorers[i])
		}
		return columns, err
	}
}
