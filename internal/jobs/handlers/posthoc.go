package handlers

import (
	"context"
	"fmt"
	"math"

	"handoff/internal/dataset"
	"handoff/internal/dataset/loader"
	"handoff/internal/deferral"
	"handoff/internal/deferral/stage"
	"handoff/internal/jobs/job"
	"handoff/internal/nn/loss"
	"handoff/internal/nn/lowered"
	"handoff/internal/nn/model"
	"handoff/internal/nn/train"
)

// fewestSignalSteps is how long a rule on signals alone trains at least. Logs may have a few hundred
// held-out rows, on which the usual epochs would end before the network has left its random start.
const fewestSignalSteps = 400

// ruleFit is a posthoc job under way.
type ruleFit struct {
	env     job.Env
	spec    train.PosthocSpec
	rule    deferral.Rule
	data    *dataset.Data
	backend lowered.Backend

	first    *stage.Reader
	outcomes map[stage.Split]deferral.Outcome // of the first stage
	second   deferral.Outcome                 // on the held-out rows
	scores   map[stage.Split][]float64
}

// posthoc fits one rule between two stages. Each task gets a network of its own.
func (b Backend) posthoc(ctx context.Context, spec train.PosthocSpec, env job.Env) (err error) {
	f := ruleFit{env: env, spec: spec, outcomes: map[stage.Split]deferral.Outcome{}, scores: map[stage.Split][]float64{}}
	if f.backend, err = b(ctx, f.spec.Recipe.Precision); err != nil {
		return err
	}
	if err := f.open(ctx); err != nil {
		return err
	}
	for task := range f.first.Tasks {
		if err := f.fitAndScore(ctx, task); err != nil {
			return err
		}
	}
	info := stage.ScoresInfo{Tasks: f.first.Tasks}
	for name, scores := range f.scores {
		if err := stage.WriteScores(ctx, env, name, info, scores); err != nil {
			return err
		}
	}
	return stage.WriteScoresInfo(ctx, env, info)
}

func (f *ruleFit) open(ctx context.Context) (err error) {
	if f.rule, _ = deferral.Lookup(f.spec.Rule); !f.rule.Trained() {
		return fmt.Errorf("this release has no trained rule %q", f.spec.Rule)
	}
	if f.data, err = dataset.Load(ctx, f.env); err != nil {
		return err
	}
	if f.first, err = stage.Open(ctx, f.env, train.FirstInput); err != nil {
		return err
	}
	if f.second, err = readOutcome(ctx, f.env, train.SecondInput, stage.Holdout, f.data.Holdout.Labels); err != nil {
		return err
	}
	for _, name := range evaluatedSplits(f.data) {
		labels := splitOf(f.data, name).Labels
		f.scores[name] = make([]float64, len(labels))
		if f.first.Table != nil {
			if f.outcomes[name], err = f.first.Outcome(ctx, name, labels); err != nil {
				return err
			}
		}
	}
	return nil
}

// ofTask returns one task's rows of an outcome.
func (f *ruleFit) ofTask(o deferral.Outcome, task int) deferral.Outcome {
	var cells []int
	for cell := task; cell < o.Len(); cell += f.first.Tasks {
		cells = append(cells, cell)
	}
	return o.Select(cells)
}

// seen is what a rule sees of the first stage on one task of a split.
type seen struct {
	features *dataset.Table
	outcome  deferral.Outcome
}

// see reads any probabilities in one pass: with many classes, that takes as long as fitting.
func (f *ruleFit) see(ctx context.Context, name stage.Split, task int, in deferral.RuleInput) (s seen, err error) {
	split, width, plain := splitOf(f.data, name), in.Width(), f.first.Table == nil
	s.features = dataset.NewTable(dataset.Input{Kind: dataset.Features, Features: width}, split.Len())
	if plain {
		s.outcome = deferral.NewClassifierOutcome(split.Len())
	} else {
		s.outcome = f.ofTask(f.outcomes[name], task)
		in.FillSignals(s.features.Features, &s.outcome)
	}
	if in.Classes == 0 {
		return s, nil
	}
	return s, f.first.Scan(ctx, name, split.Len(), func(row, t int, p []float64) {
		if t != task {
			return
		}
		out := deferral.Features(s.features.Features[row*width:][:deferral.FeatureCount(len(p))], p, split.Labels[row*f.first.Tasks+task])
		if plain {
			s.outcome.Set(row, out)
		}
	})
}

// fitAndScore fits one task's network, and fills in that task's column of each split's scores.
func (f *ruleFit) fitAndScore(ctx context.Context, task int) error {
	in := deferral.RuleInput{Classes: f.first.Classes}
	if f.first.Table != nil {
		in = deferral.NewRuleInput(new(f.ofTask(f.outcomes[stage.Holdout], task)), f.first.Classes)
		if err := job.WriteJSON(ctx, f.env, train.PosthocInputFile(task), in); err != nil {
			return err
		}
	}
	net, err := model.New(model.Config{Spec: f.spec.Model, Input: dataset.Input{Kind: dataset.Features, Features: in.Width()}, Classes: 1})
	if err != nil {
		return err
	}
	var weights model.Weights
	for _, name := range evaluatedSplits(f.data) { // the held-out rows come first
		current, err := f.see(ctx, name, task, in)
		if err == nil && name == stage.Holdout {
			weights, err = f.fit(ctx, task, net, current, in.Classes == 0)
		}
		if err != nil {
			return err
		}
		fitted, err := train.Predict(ctx, f.backend, net, weights, f.env.Report, loader.FromTable(current.features))
		if err != nil {
			return err
		}
		for row, v := range fitted[0] {
			score := f.rule.Score(deferral.Example{First: current.outcome.At(row), F: float64(v)})
			if math.IsNaN(current.outcome.At(row).Confidence) { // the stage did not run on this row, which is left out
				score = math.Inf(-1)
			}
			f.scores[name][row*f.first.Tasks+task] = score
		}
	}
	return nil
}

// fit trains one task's network on the held-out rows that both stages answered, and writes its weights.
func (f *ruleFit) fit(ctx context.Context, task int, net *model.Network, first seen, onSignals bool) (model.Weights, error) {
	second, recipe := f.ofTask(f.second, task), f.spec.Recipe
	var usable []int
	for row, quality := range first.outcome.Quality {
		if !math.IsNaN(quality + second.Quality[row]) {
			usable = append(usable, row)
		}
	}
	if onSignals && len(usable) > 0 {
		usable = deferral.Pick(usable, deferral.FitRows(len(usable)))
		steps := (len(usable) + recipe.BatchSize - 1) / recipe.BatchSize
		recipe.Epochs = max(recipe.Epochs, (fewestSignalSteps+steps-1)/steps)
	}
	targets, weights := make([]float32, len(usable)), make([]float32, len(usable))
	for i, row := range usable {
		targets[i], weights[i] = float32(f.rule.Target(deferral.Example{First: first.outcome.At(row), Second: second.At(row)})), 1
	}
	regression, err := loss.New(loss.Spec{Name: string(f.rule.Loss)}, 1, 1)
	if err != nil {
		return nil, err
	}
	columns := lowered.Feeds{loss.FeedTarget: {Floats: targets}, loss.FeedWeight: {Floats: weights}}
	result, err := train.Fit(ctx, f.backend, train.Problem{
		Net: net, Loss: regression, Recipe: recipe, Seed: f.spec.Seed, Start: net.Init(f.spec.Seed), SpareBiases: true,
		Train: train.Rows{Examples: loader.FromTable(first.features.Select(usable)), Targets: train.Targets{Tasks: 1, Columns: columns}},
	}, uncheckpointed{f.env})
	if err != nil {
		return nil, err
	}
	return result.Weights, writeWeights(ctx, f.env, train.PosthocWeightsFile(task), net, result)
}

// uncheckpointed is for fits that take seconds, and of which one job may hold several.
type uncheckpointed struct{ job.Env }

func (uncheckpointed) Resume(context.Context) ([]byte, error)        { return nil, nil }
func (uncheckpointed) CheckpointDue() bool                           { return false }
func (uncheckpointed) Checkpoint(context.Context, int, []byte) error { return nil }
