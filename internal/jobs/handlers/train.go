package handlers

import (
	"context"
	"slices"

	"handoff/internal/dataset"
	"handoff/internal/dataset/loader"
	"handoff/internal/dataset/preprocess"
	"handoff/internal/deferral/stage"
	"handoff/internal/format/safetensors"
	"handoff/internal/jobs/job"
	"handoff/internal/nn/model"
	"handoff/internal/nn/train"
)

func (b Backend) train(ctx context.Context, spec train.Spec, env job.Env) error {
	data, err := dataset.Load(ctx, env)
	if err != nil {
		return err
	}
	p := train.Problem{Recipe: spec.Recipe, Seed: spec.Seed, Distill: spec.Distill}
	if p.Loss, p.Net, err = spec.Network(data.Info); err != nil {
		return err
	}
	if p.Start, err = startingWeights(ctx, env, p.Net, spec.Seed); err != nil {
		return err
	}
	result := train.Result{Weights: p.Start}
	if spec.Recipe.Epochs > 0 {
		if result, err = b.fit(ctx, env, spec, data, p); err != nil {
			return err
		}
	}
	if err := writeWeights(ctx, env, stage.WeightsFile, p.Net, result); err != nil {
		return err
	}
	return job.WriteJSON(ctx, env, stage.HistoryFile, result.History)
}

func (b Backend) fit(ctx context.Context, env job.Env, spec train.Spec, data *dataset.Data, p train.Problem) (train.Result, error) {
	goal := goal{in: env, data: data, subject: spec.Subject, defers: p.Loss.Defers, impute: spec.Impute, distill: spec.Distill}
	chosen := spec.Specialist.Apply(spec.Seed, data.Train).Rows
	var err error
	p.Train, err = goal.rows(ctx, stage.Train, func(i int) bool {
		_, ok := slices.BinarySearch(chosen, data.Train.Rows[i])
		borrowed := int(data.Train.Rows[i]) >= data.Info.TrainRows
		return ok && (!borrowed || !spec.SkipBorrowed) && (spec.Group == nil || int(data.Train.Groups[i]) == *spec.Group)
	})
	if err == nil && spec.Recipe.Validates() {
		p.Holdout, err = goal.rows(ctx, stage.Holdout, func(int) bool { return true })
	}
	if err != nil {
		return train.Result{}, err
	}
	backend, err := b(ctx, spec.Recipe.Precision)
	if err != nil {
		return train.Result{}, err
	}
	env.Log().Info("training", "arch", spec.Model.Arch, "parameters", p.Net.ParameterCount(), "rows", p.Train.Examples.Len(), "loss", spec.Loss.Name)
	return train.Fit(ctx, backend, p, env)
}

// rows returns the rows of a split that keep accepts and that there is something to learn from.
func (g goal) rows(ctx context.Context, name stage.Split, keep func(position int) bool) (train.Rows, error) {
	targets, err := g.targets(ctx, name)
	if err != nil {
		return train.Rows{}, err
	}
	var at, ids []int32
	for i, id := range splitOf(g.data, name).Rows {
		if keep(i) && targets.Counts(i) {
			at, ids = append(at, int32(i)), append(ids, id)
		}
	}
	rows := train.Rows{Targets: targets.Select(at)}
	if g.distill != nil && name == stage.Train {
		if err := g.addTeacher(ctx, rows.Targets, at); err != nil {
			return rows, err
		}
	}
	if name == stage.Train && g.resamples() {
		rows.Redraw = func(ctx context.Context, epoch int) (train.Targets, error) {
			g.epoch = epoch
			targets, err := g.targets(ctx, name)
			if err != nil {
				return targets, err
			}
			return targets.Select(at), nil
		}
	}
	rows.Examples, err = loader.Open(ctx, g.in, g.data.Info, ids)
	return rows, err
}

func startingWeights(ctx context.Context, env job.Env, net *model.Network, seed int64) (model.Weights, error) {
	if !hasInput(env, train.WeightsInput) {
		weights := net.Init(seed)
		_, err := preprocess.ApplyVectors(ctx, env, weights[model.EmbeddingWeights])
		return weights, err
	}
	file, err := readWeights(ctx, env)
	if err != nil {
		return nil, err
	}
	weights, head, err := net.Import(file, seed)
	if head == model.HeadReplaced {
		env.Log().Info("the last layer starts afresh, as the weights are for another number of classes")
	}
	return weights, err
}

func readWeights(ctx context.Context, in job.Inputs) (safetensors.File, error) {
	data, err := in.Read(ctx, train.WeightsInput, stage.WeightsFile)
	if err != nil {
		return safetensors.File{}, err
	}
	return safetensors.Decode(data)
}

func writeWeights(ctx context.Context, out job.Outputs, name string, net *model.Network, result train.Result) error {
	file, err := net.Export(result.Weights, result.Steps)
	if err != nil {
		return err
	}
	data, err := file.Encode()
	if err != nil {
		return err
	}
	return out.Write(ctx, name, data)
}

func hasInput(in job.Inputs, name string) bool { return len(in.Files(name)) > 0 }

func splitOf(data *dataset.Data, name stage.Split) *dataset.Split { return data.Splits()[string(name)] }

// evaluatedSplits lists the splits on which stages and scores are judged, less any that is empty.
func evaluatedSplits(data *dataset.Data) []stage.Split {
	return slices.DeleteFunc([]stage.Split{stage.Holdout, stage.Calibration, stage.Test}, func(name stage.Split) bool {
		return splitOf(data, name).Len() == 0
	})
}
