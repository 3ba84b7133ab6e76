package conformance

import (
	"context"
	"log/slog"
	"math"
	"slices"

	"handoff/internal/dataset"
	"handoff/internal/dataset/loader"
	"handoff/internal/jobs/job"
	"handoff/internal/nn/graph"
	"handoff/internal/nn/loss"
	"handoff/internal/nn/lowered"
	"handoff/internal/nn/model"
	"handoff/internal/nn/train"
	"handoff/internal/rng"
)

const recipeRows = 28

// recipe checks a whole run of train.Fit on a narrow resnet8. tools/pytorch/record_recipes.py has its twin.
type recipe struct {
	name string
	train.Recipe
	distill *loss.Distill
}

func recipeCases() (cases []Case) {
	distill := &loss.Distill{Temperature: 3, Weight: 0.7}
	for _, r := range []recipe{
		{"label-smoothing", train.Recipe{LabelSmoothing: 0.2}, nil},
		{"mixup", train.Recipe{Mixup: 0.5}, nil},
		{"clip-norm", train.Recipe{ClipNorm: 3}, nil},
		{"freeze-backbone", train.Recipe{Freeze: []string{model.Backbone}}, nil},
		{"freeze-middle", train.Recipe{Freeze: []string{"layer1.0.bn1", "layer2"}}, nil},
		{"distill", train.Recipe{}, distill},
		{"patience", train.Recipe{Epochs: 20, BatchSize: recipeRows, Patience: 2, KeepBest: true}, nil},
		{"together", train.Recipe{MicroBatch: 4, LabelSmoothing: 0.1, Mixup: 0.5, ClipNorm: 3, Freeze: []string{"conv1", "bn1"}}, distill},
	} {
		if r.Epochs == 0 {
			r.Epochs, r.BatchSize = 1, 5
		}
		r.Optimizer, r.LR, r.Momentum, r.WeightDecay = train.SGD, 0.02, 0.9, 0.05
		cases = append(cases, recordedCase(r.name, "recipe-"+r.name, false, r.run))
	}
	return cases
}

func (r recipe) run(backend lowered.Backend, j *judge, want recording) (err error) {
	p := train.Problem{Recipe: r.Recipe, Distill: r.distill, Seed: int64(want("seed")[0])}
	if p.Net, p.Start, _, err = drawnNetwork(model.Spec{Arch: "resnet8", Width: 4}, imageInput(9, 7, 3), p.Seed); err != nil {
		return err
	}
	for _, param := range p.Net.Params {
		if param.Statistics { // a frozen batch norm uses them from the start
			p.Start[param.Name] = slices.Concat(slices.Repeat([]float32{0.25}, param.Shape[1]), slices.Repeat([]float32{0.5}, param.Shape[1]))
		}
	}
	if p.Loss, err = loss.New(loss.Spec{Name: loss.CrossEntropy}, classes, 1); err != nil {
		return err
	}
	p.Train, p.Holdout = r.rows(p, 1), r.rows(p, 2)
	result, err := train.Fit(context.Background(), backend, p, unwatched{})
	if err != nil {
		return err
	}
	var losses []float32
	for _, epoch := range result.History.Epochs {
		losses = append(losses, float32(epoch.Loss))
	}
	if j.precision == BF16 { // rounding may change a held-out answer, and so the number of epochs
		return j.elements("loss of epoch", losses[:1], want("losses")[:1], 0.005)
	}
	if err := j.elements("loss of epoch", losses, want("losses"), summed); err != nil {
		return err
	}
	for name, initial := range p.Start {
		result.Weights[name] = difference(result.Weights[name], initial)
	}
	return j.summaries(p.Net, result.Weights, want("changes"), 1e-3)
}

// rows draws examples, and stores them so that the first epoch's shuffle gives them in the order drawn.
func (r recipe) rows(p train.Problem, seed int64) train.Rows {
	drawn, size := drawBatch(seed, recipeRows, p.Net.Input), p.Net.Input.RowLen()
	targets := train.Targets{Tasks: 1, Columns: lowered.Feeds{loss.FeedLabel: drawn[loss.FeedLabel], loss.FeedWeight: drawn[loss.FeedWeight]}}
	if r.distill != nil {
		q, chances := make([]float32, recipeRows*classes), make([]float64, classes)
		for row := range recipeRows {
			for k := range chances {
				chances[k] = math.Exp(12 * rng.New(0, "teacher").Float(uint64(row*classes+k)))
			}
			r.distill.Soften(q[row*classes:], chances)
		}
		targets.Columns[loss.FeedTeacher] = lowered.Data{Floats: q}
	}
	table, source := dataset.NewTable(p.Net.Input, recipeRows), make([]int32, recipeRows)
	examples := loader.FromTable(table)
	for batch := range examples.Shuffled(context.Background(), p.Seed, 0, recipeRows, 0) { // rows in memory give no error
		for i, at := range batch.At {
			source[at] = int32(i)
			copy(table.Pixels[int(at)*size:], drawn[graph.FeedImages].Bytes[i*size:][:size])
		}
	}
	return train.Rows{Examples: examples, Targets: targets.Select(source)}
}

// unwatched is the train.Monitor of a run that keeps no checkpoints and tells nobody.
type unwatched struct{}

func (unwatched) Resume(context.Context) ([]byte, error)        { return nil, nil }
func (unwatched) CheckpointDue() bool                           { return false }
func (unwatched) Checkpoint(context.Context, int, []byte) error { return nil }
func (unwatched) Report(job.Progress)                           {}
func (unwatched) Log() *slog.Logger                             { return slog.New(slog.DiscardHandler) }
