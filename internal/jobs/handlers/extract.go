package handlers

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"handoff/internal/dataset"
	"handoff/internal/dataset/loader"
	"handoff/internal/deferral"
	"handoff/internal/deferral/stage"
	"handoff/internal/fault"
	"handoff/internal/jobs/job"
	"handoff/internal/nn/loss"
	"handoff/internal/nn/model"
	"handoff/internal/nn/train"
)

// extraction is an extract job under way.
type extraction struct {
	env          job.Env
	data         *dataset.Data
	net          *model.Network
	loss         *loss.Loss
	temperatures []float64 // by task, if they were fitted
}

func (b Backend) extract(ctx context.Context, spec train.ExtractSpec, env job.Env) error {
	x := extraction{env: env}
	weights, err := x.open(ctx, spec)
	if err != nil {
		return err
	}
	splits := evaluatedSplits(x.data)
	if spec.TrainRows {
		splits = append(splits, stage.Train)
	}
	sets := make([]*loader.Loader, len(splits))
	for i, name := range splits {
		if sets[i], err = loader.Open(ctx, env, x.data.Info, splitOf(x.data, name).Rows); err != nil {
			return err
		}
	}
	backend, err := b(ctx, spec.Precision)
	if err != nil {
		return err
	}
	logits, err := train.Predict(ctx, backend, x.net, weights, env.Report, sets...)
	if err != nil {
		return err
	}
	if i := slices.Index(splits, stage.Holdout); i >= 0 && spec.Calibrate != nil {
		if err := x.calibrate(ctx, *spec.Calibrate, logits[i]); err != nil {
			return err
		}
	}
	for i, name := range splits {
		if err := x.write(ctx, name, logits[i]); err != nil {
			return err
		}
	}
	if x.loss.Defers {
		if err := stage.WriteScoresInfo(ctx, env, x.scoresInfo()); err != nil {
			return err
		}
	}
	return stage.WriteInfo(ctx, env, x.info())
}

// open reads the data, and rebuilds the network that the weights describe.
func (x *extraction) open(ctx context.Context, spec train.ExtractSpec) (weights model.Weights, err error) {
	if x.data, err = dataset.Load(ctx, x.env); err != nil {
		return nil, err
	}
	file, err := readWeights(ctx, x.env)
	if err != nil {
		return nil, err
	}
	description, err := model.Describe(file)
	if err != nil {
		return nil, err
	} else if description == nil {
		return nil, fault.Final(errors.New("the weights do not describe their network"))
	}
	if x.net, err = model.New(description.Config()); err != nil {
		return nil, err
	}
	if x.loss, err = loss.New(spec.Loss, x.net.Classes, x.net.Tasks); err != nil {
		return nil, err
	}
	weights, _, err = x.net.Import(file, x.data.Seed)
	return weights, err
}

func (x *extraction) info() stage.Info {
	return stage.Info{Tasks: x.net.Tasks, Classes: x.net.Classes, Cost: float64(x.net.MultiplyAdds)}
}

func (x *extraction) scoresInfo() stage.ScoresInfo {
	return stage.ScoresInfo{Tasks: x.net.Tasks * max(x.net.Experts, 1), Threshold: &deferral.Threshold{Inclusive: !x.loss.Strict}}
}

func (x *extraction) calibrate(ctx context.Context, subject train.Subject, logits []float32) error {
	targets, err := goal{in: x.env, data: x.data, subject: subject}.targets(ctx, stage.Holdout)
	if err != nil {
		return err
	}
	x.temperatures = train.Temperatures(logits, x.net.Classes, targets)
	x.env.Log().Info("fitted temperatures", "temperatures", x.temperatures)
	return job.WriteJSON(ctx, x.env, train.TemperaturesFile, x.temperatures)
}

// write stores one split's probabilities and scores.
func (x *extraction) write(ctx context.Context, name stage.Split, logits []float32) error {
	probabilities, scores, overflow := train.Decide(x.loss, logits, x.temperatures)
	if overflow >= 0 {
		return fault.Final(fmt.Errorf("the network's output on %s row %d is NaN or infinite; lower train.lr", name, overflow/x.net.Tasks))
	}
	if err := stage.WriteProbabilities(ctx, x.env, name, x.info(), probabilities); err != nil || !x.loss.Defers {
		return err
	}
	chance, err := expertChance(ctx, x.env, name, splitOf(x.data, name).Labels)
	if err != nil {
		return err
	}
	train.KeepUndeferred(x.loss.Spec, scores, chance)
	return stage.WriteScores(ctx, x.env, name, x.scoresInfo(), scores)
}
