package evaluate

import (
	"context"
	"errors"
	"slices"

	"handoff/internal/dataset"
	"handoff/internal/deferral"
	"handoff/internal/deferral/combine"
	"handoff/internal/deferral/stage"
	"handoff/internal/jobs/job"
)

// recipesFile is apart from the result, as a router's weights are large and a report needs none.
const recipesFile = "recipes.json"

// Recipe is what it takes, besides one of its policies, to apply a method to new inputs. It names
// stages and stored scores as inputs of the evaluate job.
type Recipe struct {
	Stages  []string          `json:"stages"`
	Scorers []deferral.Scorer `json:"scorers"`
	// Combiner, if there is one, turns an expert's answer into the system's.
	Combiner *combine.Combiner `json:"combiner,omitzero"`
}

func (r *Result) writeRecipes(ctx context.Context, out job.Outputs) error {
	recipes := make([][]Recipe, len(r.Tasks))
	for i, task := range r.Tasks {
		for _, m := range task.Methods {
			recipes[i] = append(recipes[i], m.recipe)
		}
	}
	return job.WriteJSON(ctx, out, recipesFile, recipes)
}

// ReadRecipes returns the recipes of the result in an input, by task and then by method. Results from
// before there were fitted rules hold none, and theirs follow from the job's spec.
func (r *Result) ReadRecipes(ctx context.Context, in job.Inputs, input string, spec Spec) (recipes [][]Recipe, err error) {
	if slices.Contains(in.Files(input), recipesFile) {
		err = job.ReadJSON(ctx, in, input, recipesFile, &recipes)
	} else {
		recipes = r.impliedRecipes(spec)
	}
	if err == nil && !slices.EqualFunc(recipes, r.Tasks, func(own []Recipe, t Task) bool { return len(own) == len(t.Methods) }) {
		err = errors.New("the stored evaluation does not fit its settings")
	}
	return recipes, err
}

func (r *Result) impliedRecipes(spec Spec) [][]Recipe {
	recipes := make([][]Recipe, len(r.Tasks))
	for i, task := range r.Tasks {
		for k, o := range task.Methods {
			if c, d := spec.Cascade, spec.Defer; c != nil {
				rule := Rule{Name: o.Rule}
				if at := slices.IndexFunc(c.Rules, func(listed Rule) bool { return listed.Name == o.Rule }); at >= 0 {
					rule = c.Rules[at]
				}
				recipes[i] = append(recipes[i], Recipe{Stages: inputsOf(c.Stages), Scorers: rule.scorers(len(c.Stages))})
			} else if d != nil && k < len(d.Methods) && o.Candidate < len(d.Methods[k].Candidates) {
				chosen := d.Methods[k].Candidates[o.Candidate]
				recipes[i] = append(recipes[i], Recipe{Stages: []string{chosen.Classifier, d.Expert.Input}, Scorers: chosen.scorers(0)})
			}
		}
	}
	return recipes
}

func inputsOf(chain []Stage) []string {
	inputs := make([]string, len(chain))
	for i, s := range chain {
		inputs[i] = s.Input
	}
	return inputs
}

func (r Recipe) chain() []Stage {
	chain := make([]Stage, len(r.Stages))
	for i, input := range r.Stages {
		chain[i].Input = input
	}
	return chain
}

// TestRows returns a recipe's stages and scores on the test rows of one task, on which a policy can then
// be run. in holds the inputs of the evaluate job. The recipe must not route on the input.
func (r Recipe) TestRows(ctx context.Context, data *dataset.Data, in job.Inputs, task int) (s deferral.System, scores [][]float64, err error) {
	chain := r.chain()
	if r.Combiner != nil {
		chain = withProbabilities(chain)
	}
	test, err := newReader(in, data).rows(ctx, stage.Test, task, chain)
	if err != nil {
		return s, nil, err
	}
	if s, err = (method{chain: chain, combiner: r.Combiner}).system(ctx, test); err != nil {
		return s, nil, err
	}
	scores, err = test.scores(ctx, s, r.Scorers)
	return s, scores, err
}

// Scores returns a function that gives a recipe's scores on every row of a split, for one task, by scorer
// and then by row. It gives nil if the recipe has none there. The inputs are those of the evaluate job,
// and the method is neither a fitted rule nor a diagnostic.
func Scores(in job.Inputs, data *dataset.Data) func(ctx context.Context, recipe Recipe, split stage.Split, task int) ([][]float64, error) {
	s := newReader(in, data)
	return func(ctx context.Context, recipe Recipe, split stage.Split, task int) ([][]float64, error) {
		r := &rows{reader: s, split: split, cells: make([]int, s.split(split).Len())}
		if r.empty() || !s.covers(recipe.Scorers, split) {
			return nil, nil
		}
		for row := range r.cells {
			r.cells[row] = row*len(data.Info.Tasks) + task
		}
		system, err := r.system(ctx, recipe.chain())
		if err != nil {
			return nil, err
		}
		return r.scores(ctx, system, recipe.Scorers)
	}
}
