package handlers

import (
	"context"
	"fmt"

	"golang.org/x/sync/errgroup"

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

// ruleFit is a posthoc job under way.
type ruleFit struct {
	env     job.Env
	spec    train.PosthocSpec
	rule    deferral.Rule
	data    *dataset.Data
	backend lowered.Backend
	first   *stage.Reader
	net     *model.Network
}

// posthoc fits one rule between two stages. Each task gets a network of its own.
func (b Backend) posthoc(ctx context.Context, j job.Job, env job.Env) (err error) {
	f := ruleFit{env: env}
	if err := j.Decode(&f.spec); err != nil {
		return err
	}
	if f.backend, err = b(ctx, f.spec.Recipe.Precision); err != nil {
		return err
	}
	if err := f.open(ctx); err != nil {
		return err
	}
	scores := map[stage.Split][]float64{}
	for _, name := range evaluatedSplits(f.data) {
		scores[name] = make([]float64, len(splitOf(f.data, name).Labels))
	}
	for task := range f.first.Tasks {
		if err := f.fitAndScore(ctx, task, scores); err != nil {
			return err
		}
	}
	info := stage.ScoresInfo{Tasks: f.first.Tasks}
	for _, name := range evaluatedSplits(f.data) {
		if err := stage.WriteScores(ctx, env, name, info, scores[name]); err != nil {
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
	input := dataset.Input{Kind: dataset.Features, Features: deferral.FeatureCount(f.first.Classes)}
	f.net, err = model.New(model.Config{Spec: f.spec.Model, Input: input, Classes: 1})
	return err
}

// seen is what a rule sees of the first stage on one task of a split.
type seen struct {
	features *dataset.Table
	outputs  []deferral.Output
}

func (f *ruleFit) see(ctx context.Context, name stage.Split, task int) (seen, error) {
	split, width := splitOf(f.data, name), f.net.Input.Features
	s := seen{dataset.NewTable(f.net.Input, split.Len()), make([]deferral.Output, split.Len())}
	err := f.first.Scan(ctx, name, split.Len(), func(row, t int, p []float64) {
		if t == task {
			s.outputs[row] = deferral.Features(s.features.Features[row*width:][:width], p, split.Labels[row*f.first.Tasks+task])
		}
	})
	return s, err
}

// fitAndScore fits one task's network, and fills in that task's column of each split's scores.
// With many classes, reading a split takes as long as fitting, so each is read once.
func (f *ruleFit) fitAndScore(ctx context.Context, task int, scores map[stage.Split][]float64) error {
	var current seen
	var second []deferral.Output
	var reading errgroup.Group
	reading.Go(func() (err error) {
		current, err = f.see(ctx, stage.Holdout, task)
		return err
	})
	reading.Go(func() error {
		reader, err := stage.Open(ctx, f.env, train.SecondInput)
		if err == nil {
			second, err = reader.Outputs(ctx, stage.Holdout, f.data.Holdout.Labels)
		}
		return err
	})
	if err := reading.Wait(); err != nil {
		return err
	}
	weights, err := f.fit(ctx, task, f.examples(task, current, second))
	if err != nil {
		return err
	}
	for _, name := range evaluatedSplits(f.data) { // the held-out rows come first
		if name != stage.Holdout {
			if current, err = f.see(ctx, name, task); err != nil {
				return err
			}
		}
		fitted, err := train.Predict(ctx, f.backend, f.net, weights, f.env.Report, loader.FromTable(current.features))
		if err != nil {
			return err
		}
		for row, v := range fitted[0] {
			scores[name][row*f.first.Tasks+task] = f.rule.Score(deferral.Example{First: current.outputs[row], F: float64(v)})
		}
	}
	return nil
}

// fit trains one task's network, and writes its weights.
func (f *ruleFit) fit(ctx context.Context, task int, rows train.Rows) (model.Weights, error) {
	regression, err := loss.New(loss.Spec{Name: string(f.rule.Loss)}, 1, 1)
	if err != nil {
		return nil, err
	}
	result, err := train.Fit(ctx, f.backend, train.Problem{
		Net: f.net, Loss: regression, Recipe: f.spec.Recipe, Seed: f.spec.Seed,
		Start: f.net.Init(f.spec.Seed), Train: rows, SpareBiases: true,
	}, uncheckpointed{f.env})
	if err != nil {
		return nil, err
	}
	return result.Weights, writeWeights(ctx, f.env, train.PosthocWeightsFile(task), f.net, result)
}

// examples returns the held-out rows that have a label and an answer from the second stage.
func (f *ruleFit) examples(task int, first seen, second []deferral.Output) train.Rows {
	var usable []int
	var targets, weights []float32
	for row, output := range first.outputs {
		i := row*f.first.Tasks + task
		if e := (deferral.Example{First: output, Second: second[i], Label: f.data.Holdout.Labels[i]}); e.Label >= 0 && e.Second.Answer >= 0 {
			usable, targets, weights = append(usable, row), append(targets, float32(f.rule.Target(e))), append(weights, 1)
		}
	}
	columns := lowered.Feeds{loss.FeedTarget: {Floats: targets}, loss.FeedWeight: {Floats: weights}}
	return train.Rows{Examples: loader.FromTable(first.features.Select(usable)), Targets: train.Targets{Tasks: 1, Columns: columns}}
}

// uncheckpointed is for fits that take seconds, and of which one job may hold several.
type uncheckpointed struct{ job.Env }

func (uncheckpointed) Resume(context.Context) ([]byte, error)        { return nil, nil }
func (uncheckpointed) CheckpointDue() bool                           { return false }
func (uncheckpointed) Checkpoint(context.Context, int, []byte) error { return nil }
