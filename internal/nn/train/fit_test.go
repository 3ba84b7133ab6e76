package train

import (
	"context"
	"errors"
	"math"
	"reflect"
	"slices"
	"strings"
	"testing"

	"handoff/internal/dataset"
	"handoff/internal/dataset/loader"
	"handoff/internal/fault"
	"handoff/internal/jobs/job"
	"handoff/internal/jobs/job/jobtest"
	"handoff/internal/nn/cpu"
	"handoff/internal/nn/loss"
	"handoff/internal/nn/lowered"
	"handoff/internal/nn/model"
	"handoff/internal/rng"
)

var backend = cpu.Backend{Threads: 1}

// toyRows has three classes, told apart by brightness under heavy noise.
func toyRows(input dataset.Input, n int, purpose string) Rows {
	draws, table, labels := rng.New(1, purpose).Rand(), dataset.NewTable(input, n), make([]int32, n)
	for row := range n {
		labels[row] = int32(row % 3)
		for i := range input.RowLen() {
			table.Pixels[row*input.RowLen()+i] = uint8(int(labels[row])*20 + draws.IntN(200))
		}
	}
	columns := lowered.Feeds{loss.FeedLabel: {Ints: labels}, loss.FeedWeight: {Floats: slices.Repeat([]float32{1}, n)}}
	return Rows{Examples: loader.FromTable(table), Targets: Targets{1, columns}}
}

func toyProblem(t *testing.T, settings model.Settings, recipe Recipe) Problem {
	t.Helper()
	input := dataset.Input{Kind: dataset.Image, Height: 7, Width: 9, StoredHeight: 7, StoredWidth: 9, Channels: 1, Mean: []float32{0.5}, Std: []float32{0.25}}
	spec, err := settings.Resolve()
	if err != nil {
		t.Fatal(err)
	}
	info := dataset.Info{Classes: []string{"a", "b", "c"}, Tasks: []string{""}, Input: input}
	l, net, err := Spec{Model: spec, Loss: loss.Spec{Name: loss.CrossEntropy}}.Network(info)
	if err != nil {
		t.Fatal(err)
	}
	return Problem{Net: net, Loss: l, Recipe: recipe, Seed: 5, Start: net.Init(5), Train: toyRows(input, 45, "train"), Holdout: toyRows(input, 30, "holdout")}
}

func mustFit(t *testing.T, p Problem) Result {
	t.Helper()
	result, err := Fit(t.Context(), backend, p, jobtest.NewEnv(t, nil))
	if err != nil {
		t.Fatal(err)
	}
	return result
}

// interrupter ends the context after some steps: training asks about checkpoints once a step.
type interrupter struct {
	*jobtest.Env
	steps  int
	cancel context.CancelFunc
}

func (i *interrupter) CheckpointDue() bool {
	if i.steps--; i.steps == 0 {
		i.cancel()
	}
	return false
}

func TestResumeIsExactFromEveryStep(t *testing.T) {
	for name, p := range map[string]Problem{
		"resnet": toyProblem(t, model.Settings{Arch: "resnet8"}, Recipe{
			Epochs: 3, BatchSize: 16, Optimizer: SGD, LR: 0.1, Momentum: 0.9, Nesterov: true, WeightDecay: 1e-3,
			Schedule: Cosine, WarmupEpochs: 1, Augment: []string{"crop", "flip"}, KeepBest: true,
		}),
		"mixup": toyProblem(t, model.Settings{Arch: "resnet8", Width: 4}, Recipe{
			Epochs: 3, BatchSize: 22, Optimizer: SGD, LR: 0.1, Momentum: 0.9, // the last batch has one row
			Mixup: 0.4, LabelSmoothing: 0.1, ClipNorm: 0.5, Freeze: []string{"layer2"}, Patience: 3,
		}),
		"dropout": toyProblem(t, model.Settings{Arch: "mlp", Hidden: []int{8}, Dropout: new(0.3)}, Recipe{
			Epochs: 3, BatchSize: 16, MicroBatch: 6, Optimizer: AdamW, LR: 0.01, WeightDecay: 0.1, Schedule: Constant,
		}),
	} {
		want, env := mustFit(t, p), jobtest.NewEnv(t, nil)
		var got Result
		attempts, err := 0, context.Canceled
		for ; errors.Is(err, context.Canceled) && attempts < 20; attempts++ {
			ctx, cancel := context.WithCancel(t.Context())
			got, err = Fit(ctx, backend, p, &interrupter{env, 1, cancel})
			cancel()
		}
		if err != nil || attempts < 9 || attempts > 10 {
			t.Fatalf("%s: nine steps took %d attempts of one step, and ended with %v", name, attempts, err)
		}
		if !reflect.DeepEqual(got, want) {
			t.Errorf("%s: the resumed run differs:\n%+v\nwant\n%+v", name, got.History, want.History)
		}
	}
}

func TestUnreadableCheckpointStartsAfresh(t *testing.T) {
	p := toyProblem(t, model.Settings{Arch: "linear"}, Recipe{Epochs: 2, BatchSize: 16, Optimizer: SGD, LR: 0.1})
	env := jobtest.NewEnv(t, nil)
	env.Saved = []byte("not a checkpoint")
	if got, err := Fit(t.Context(), backend, p, env); err != nil || !reflect.DeepEqual(got, mustFit(t, p)) {
		t.Errorf("the result differs from a fresh run's, or failed: %v", err)
	}
}

// Without batch norm or dropout, the mean of the parts' gradients is the gradient of the whole.
func TestMicroBatchesAddUp(t *testing.T) {
	p := toyProblem(t, model.Settings{Arch: "mlp", Hidden: []int{8}}, Recipe{Epochs: 2, BatchSize: 16, Optimizer: SGD, LR: 0.05, Momentum: 0.9})
	whole := mustFit(t, p)
	p.Recipe.MicroBatch = 5
	for name, values := range mustFit(t, p).Weights {
		if slices.Equal(values, p.Start[name]) {
			t.Errorf("%s did not learn", name)
		}
		for i, v := range values {
			if !(math.Abs(float64(v-whole.Weights[name][i])) < 1e-5) {
				t.Fatalf("%s[%d] is %v, and %v with whole batches", name, i, v, whole.Weights[name][i])
			}
		}
	}
}

func TestKeepsTheBestEpoch(t *testing.T) {
	p := toyProblem(t, model.Settings{Arch: "resnet8"}, Recipe{Epochs: 8, BatchSize: 9, Optimizer: SGD, LR: 0.05, Momentum: 0.9, KeepBest: true})
	// Held-out labels that contradict the training labels make the late epochs the worst.
	labels := p.Holdout.Targets.Columns[loss.FeedLabel].Ints
	for i := range labels {
		labels[i] = (labels[i] + 1) % 3
	}
	result := mustFit(t, p)
	var accuracies []float64
	for _, epoch := range result.History.Epochs {
		accuracies = append(accuracies, *epoch.HoldoutAccuracy)
	}
	best := slices.Index(accuracies, slices.Max(accuracies)) + 1
	if best == p.Recipe.Epochs {
		t.Fatalf("the last epoch is the best of %v, so the test shows nothing", accuracies)
	}
	p.Recipe.Epochs, p.Recipe.KeepBest = best, false
	if stopped := mustFit(t, p); !reflect.DeepEqual(result.Weights, stopped.Weights) || result.Steps != stopped.Steps {
		t.Errorf("the weights are not those after epoch %d of %v", best, accuracies)
	}
}

func TestNoEpochIsChosenOnNoRows(t *testing.T) {
	for _, recipe := range []Recipe{{KeepBest: true}, {Patience: 1}} {
		recipe.Epochs, recipe.BatchSize, recipe.Optimizer, recipe.LR = 3, 16, SGD, 0.1
		p := toyProblem(t, model.Settings{Arch: "linear"}, recipe)
		p.Holdout = toyRows(p.Net.Input, 0, "holdout")
		if result, err := Fit(t.Context(), backend, p, jobtest.NewEnv(t, nil)); !fault.IsInput(err) {
			t.Errorf("%+v gave the weights of step %d of 9, and the error %v", recipe, result.Steps, err)
		}
	}
}

func TestDivergenceNamesStepAndRate(t *testing.T) {
	p := toyProblem(t, model.Settings{Arch: "mlp"}, Recipe{Epochs: 50, BatchSize: 16, Optimizer: SGD, LR: 1e30})
	env := jobtest.NewEnv(t, nil)
	_, err := Fit(t.Context(), backend, p, env)
	if !fault.IsFinal(err) || !strings.Contains(err.Error(), "at step 2 (epoch 1) with the learning rate 1e+30") || env.Saved != nil {
		t.Errorf("got %v", err)
	}
}

// Batch norm left in training mode would make a row's logits depend on its neighbours.
func TestPredictionIgnoresTheRestOfTheBatch(t *testing.T) {
	p := toyProblem(t, model.Settings{Arch: "resnet8"}, Recipe{Epochs: 1, BatchSize: 16, Optimizer: SGD, LR: 0.1})
	all := p.Train.Examples.Resident()
	one := &dataset.Table{Rows: 1, Pixels: all.Pixels[:p.Net.Input.RowLen()]}
	logits, err := Predict(t.Context(), backend, p.Net, mustFit(t, p).Weights, func(job.Progress) {}, p.Train.Examples, loader.FromTable(one))
	if err != nil {
		t.Fatal(err)
	}
	for i, alone := range logits[1] {
		if !(math.Abs(float64(alone-logits[0][i])) < 1e-5) {
			t.Errorf("logit %d is %v alone and %v in a batch", i, alone, logits[0][i])
		}
	}
}

func TestSchedulesChangeWithEveryStep(t *testing.T) {
	half := math.Sqrt(0.5) / 2
	for name, c := range map[string]struct {
		recipe Recipe
		want   []float64 // two steps an epoch
	}{
		"constant": {Recipe{Epochs: 2, LR: 2, Schedule: Constant}, []float64{2, 2, 2, 2}},
		"cosine":   {Recipe{Epochs: 2, LR: 1, Schedule: Cosine}, []float64{1, 0.5 + half, 0.5, 0.5 - half}},
		"warm-up":  {Recipe{Epochs: 3, LR: 1, Schedule: Cosine, WarmupEpochs: 2}, []float64{0.25, 0.5, 0.75, 1, 1, 0.5}},
		"anneal": {
			Recipe{Epochs: 4, LR: 1, Schedule: Anneal, WarmupEpochs: 1, Milestones: []float64{2, 3.5}, AnnealFactor: 0.1},
			[]float64{0.5, 1, 1, 1, 0.1, 0.1, 0.1, 0.01},
		},
	} {
		for step, want := range c.want {
			if got := c.recipe.learningRate(step, 2); !(math.Abs(got-want) < 1e-12) {
				t.Errorf("%s: step %d has the rate %v, want %v", name, step, got, want)
			}
		}
	}
}

// With the logits (0, g) on every row and a share q of ones, the best T makes sigmoid(g/T) = q.
func TestTemperatureHasItsClosedForm(t *testing.T) {
	const rows, tasks = 11, 3
	var logits, weights []float32
	var labels []int32
	for row := range rows {
		logits = append(logits, 0, 4, 0, 0.5, 0, 9)
		labels = append(labels, int32(min(row/2, 1)), int32(min(row/4, 1)), 0)
		weights = append(weights, float32(min(10-row, 1)), float32(min(10-row, 1)), 0)
	}
	got := Temperatures(logits, 2, Targets{tasks, lowered.Feeds{loss.FeedLabel: {Ints: labels}, loss.FeedWeight: {Floats: weights}}})
	for task, want := range []float64{4 / math.Log(0.8/0.2), 0.5 / math.Log(0.6/0.4), 1} {
		if !(math.Abs(got[task]/want-1) < 1e-5) {
			t.Errorf("task %d has the temperature %v, want %v", task, got[task], want)
		}
	}
}
