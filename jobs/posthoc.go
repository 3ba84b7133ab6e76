package jobs

import (
	"context"
	"fmt"

	"handoff/internal/dataset"
	"handoff/internal/dataset/loader"
	"handoff/internal/deferral"
	"handoff/internal/job"
	"handoff/internal/loss"
	"handoff/internal/model"
	"handoff/internal/plan"
	"handoff/internal/stage"
	"handoff/internal/train"
)

// ruleFit is a posthoc job under way.
type ruleFit struct {
	env     job.Env
	spec    train.PosthocSpec
	rule    deferral.Rule
	data    *dataset.Data
	backend plan.Backend
	first   *stage.Reader
	net     *model.Network
}

// posthoc fits one rule between two stages. Each task gets a network of its own.
func (r Runner) posthoc(ctx context.Context, j job.Job, env job.Env) (err error) {
	f := ruleFit{env: env}
	if err := j.Decode(&f.spec); err != nil {
		return err
	}
	if f.backend, err = r.Backend(ctx, f.spec.Recipe.Precision); err != nil {
		return err
	}
	if err := f.open(ctx); err != nil {
		return err
	}
	weights := make([]model.Weights, f.first.Tasks)
	for task := range weights {
		result, err := f.fit(ctx, task)
		if err != nil {
			return err
		}
		if err := writeWeights(ctx, env, train.PosthocWeightsFile(task), f.net, result); err != nil {
			return err
		}
		weights[task] = result.Weights
	}
	info := stage.ScoresInfo{Tasks: f.first.Tasks}
	for _, name := range evaluatedSplits(f.data) {
		scores := make([]float64, len(splitOf(f.data, name).Labels))
		for task := range weights {
			if err := f.score(ctx, name, task, weights[task], scores); err != nil {
				return err
			}
		}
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
	input := dataset.Input{Kind: dataset.Features, Features: deferral.FeatureCount(f.first.Classes)}
	f.net, err = model.New(model.Config{Spec: f.spec.Model, Input: input, Classes: 1})
	return err
}

// features returns what the rule sees of the first stage on one task of a split.
func (f *ruleFit) features(ctx context.Context, name stage.Split, task int) (*dataset.Table, []deferral.Output, error) {
	split, width := splitOf(f.data, name), f.net.Input.Features
	table, outputs := dataset.NewTable(f.net.Input, split.Len()), make([]deferral.Output, split.Len())
	err := f.first.Scan(ctx, name, split.Len(), func(row, t int, p []float64) {
		if t == task {
			deferral.Features(table.Features[row*width:][:width], p)
			outputs[row] = deferral.Summarize(p, split.Labels[row*f.first.Tasks+task])
		}
	})
	return table, outputs, err
}

func (f *ruleFit) fit(ctx context.Context, task int) (train.Result, error) {
	rows, err := f.heldOut(ctx, task)
	if err != nil {
		return train.Result{}, err
	}
	regression, err := loss.New(loss.Spec{Name: string(f.rule.Loss)}, 1, 1)
	if err != nil {
		return train.Result{}, err
	}
	return train.Fit(ctx, f.backend, train.Problem{
		Net: f.net, Loss: regression, Recipe: f.spec.Recipe, Seed: f.spec.Seed,
		Start: f.net.Init(f.spec.Seed), Train: rows, SpareBiases: true,
	}, uncheckpointed{f.env})
}

// heldOut returns the held-out rows that have a label and an answer from the second stage.
func (f *ruleFit) heldOut(ctx context.Context, task int) (train.Rows, error) {
	table, first, err := f.features(ctx, stage.Holdout, task)
	if err != nil {
		return train.Rows{}, err
	}
	reader, err := stage.Open(ctx, f.env, train.SecondInput)
	if err != nil {
		return train.Rows{}, err
	}
	second, err := reader.Outputs(ctx, stage.Holdout, f.data.Holdout.Labels)
	if err != nil {
		return train.Rows{}, err
	}
	var targets, weights []float32
	width := f.net.Input.Features
	for row := range first {
		i := row*f.first.Tasks + task
		if e := (deferral.Example{First: first[row], Second: second[i], Label: f.data.Holdout.Labels[i]}); e.Label >= 0 && e.Second.Answer >= 0 {
			copy(table.Features[len(targets)*width:], table.Features[row*width:][:width])
			targets, weights = append(targets, float32(f.rule.Target(e))), append(weights, 1)
		}
	}
	table.Rows, table.Features = len(targets), table.Features[:len(targets)*width]
	columns := plan.Feeds{loss.FeedTarget: {Floats: targets}, loss.FeedWeight: {Floats: weights}}
	return train.Rows{Examples: loader.FromTable(table), Targets: train.Targets{Tasks: 1, Columns: columns}}, nil
}

// score fills in one task's column of a split's scores.
func (f *ruleFit) score(ctx context.Context, name stage.Split, task int, weights model.Weights, scores []float64) error {
	table, first, err := f.features(ctx, name, task)
	if err != nil {
		return err
	}
	outputs, err := train.Predict(ctx, f.backend, f.net, weights, f.env.Report, loader.FromTable(table))
	if err != nil {
		return err
	}
	for row, v := range outputs[0] {
		scores[row*f.first.Tasks+task] = f.rule.Score(deferral.Example{First: first[row], F: float64(v)})
	}
	return nil
}

// uncheckpointed is for fits that take seconds, and of which one job may hold several.
type uncheckpointed struct{ job.Env }

func (uncheckpointed) Resume(context.Context) ([]byte, error)        { return nil, nil }
func (uncheckpointed) CheckpointDue() bool                           { return false }
func (uncheckpointed) Checkpoint(context.Context, int, []byte) error { return nil }
