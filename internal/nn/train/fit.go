// Package train fits a network on any backend, with checkpoints from which it resumes exactly, and
// runs a fitted one over examples.
package train

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"math"
	"slices"
	"time"

	"handoff/internal/dataset/loader"
	"handoff/internal/deferral/stage"
	"handoff/internal/fault"
	"handoff/internal/jobs/job"
	"handoff/internal/nn/graph"
	"handoff/internal/nn/loss"
	"handoff/internal/nn/lowered"
	"handoff/internal/nn/model"
)

// pollInterval is how often training waits for the device, to report its loss and catch a NaN.
const pollInterval = 250 * time.Millisecond

// Rows is some examples and what a network should learn from them.
type Rows struct {
	Examples *loader.Loader
	Targets  Targets
	// Redraw, if set, gives the columns that replace those of Targets in each epoch but the first.
	// Epochs count from 0.
	Redraw func(ctx context.Context, epoch int) (Targets, error)
}

// Problem is all that determines a trained network.
type Problem struct {
	Net     *model.Network
	Loss    *loss.Loss
	Recipe  Recipe
	Seed    int64
	Start   model.Weights
	Train   Rows
	Holdout Rows // read only if Recipe.Validates
	// Distill, if set, needs loss.FeedTeacher among the training rows' targets.
	Distill *loss.Distill
	// SpareBiases keeps weight decay to the weight matrices.
	SpareBiases bool
}

// Result is a trained network.
type Result struct {
	Weights model.Weights
	Steps   int // that led to the weights
	History stage.History
}

// Monitor is the part of a job's environment that training uses.
type Monitor interface {
	job.Checkpoints
	Report(job.Progress)
	Log() *slog.Logger
}

// fitter is a training run under way.
type fitter struct {
	Problem
	Monitor
	*stepper
	state
	validator     *predictor // nil unless Recipe.Validates
	stepsPerEpoch int
	polled        reading
}

// reading is where training stood when the meter was last read.
type reading struct {
	at        time.Time
	sum, rows float32
}

// Fit trains a network, from the newest checkpoint if there is one. When ctx ends it saves a
// checkpoint and returns ctx's error.
func Fit(ctx context.Context, backend lowered.Backend, p Problem, m Monitor) (result Result, err error) {
	if p.Train.Examples.Len() == 0 {
		return Result{}, fault.Inputf("there are no rows to train on")
	}
	if p.Recipe.Validates() && p.Holdout.Examples.Len() == 0 { // every epoch would tie, and the first would be kept
		return Result{}, fault.Inputf("train.keep_epoch: best and train.patience choose an epoch on the held-out rows, " +
			"and none of those has the label, or the expert's answer, that this model needs")
	}
	f := &fitter{Problem: p, Monitor: m, stepsPerEpoch: p.Train.Examples.Steps(p.Recipe.BatchSize)}
	saved, err := f.load(ctx)
	if err != nil {
		return Result{}, err
	}
	if err := f.open(backend); err != nil {
		return Result{}, err
	}
	defer func() { err = errors.Join(err, f.session.Close()) }()
	if err := f.restore(saved); err != nil {
		return Result{}, err
	}
	if err := f.run(ctx); err != nil {
		if ctx.Err() != nil {
			err = errors.Join(ctx.Err(), f.save(ctx))
		}
		return Result{}, err
	}
	return f.result()
}

func (f *fitter) open(backend lowered.Backend) (err error) {
	if f.stepper, err = newStepper(f.Problem); err != nil {
		return err
	}
	plans := f.plans()
	if f.Recipe.Validates() {
		batch := min(f.Recipe.microBatch(), inferenceBatch(f.Net.Input))
		if f.validator, err = newPredictor(f.Net, batch, f.Holdout.Examples.Len()); err != nil {
			return err
		}
		plans = append(plans, f.validator.plans.all()...)
	}
	return f.stepper.open(backend, plans, f.Pinned)
}

func (f *fitter) run(ctx context.Context) error {
	for epoch := len(f.History.Epochs); epoch < f.Recipe.Epochs; epoch++ {
		if patience := f.Recipe.Patience; patience > 0 && epoch-f.BestStep/f.stepsPerEpoch >= patience {
			f.Log().Info("stopping early, as the held-out accuracy no longer rises", "epoch", epoch, "best_epoch", f.BestStep/f.stepsPerEpoch)
			break
		}
		if err := f.redraw(ctx, epoch); err != nil {
			return err
		}
		first := f.Step - epoch*f.stepsPerEpoch
		for batch, err := range f.Train.Examples.Shuffled(ctx, f.Seed, epoch, f.Recipe.BatchSize, first) {
			if err = errors.Join(err, ctx.Err()); err != nil {
				return err
			}
			if err := f.step(batch, epoch, graph.Step{Number: f.Step + 1, LR: f.rate(f.Step + 1)}); err != nil {
				return err
			}
			f.Step++
			if err := f.afterStep(ctx); err != nil {
				return err
			}
		}
		if err := f.endEpoch(ctx); err != nil {
			return err
		}
	}
	return nil
}

func (f *fitter) redraw(ctx context.Context, epoch int) error {
	if f.Train.Redraw == nil || epoch == 0 {
		return nil
	}
	drawn, err := f.Train.Redraw(ctx, epoch)
	f.targets.Columns = maps.Clone(f.targets.Columns)
	maps.Copy(f.targets.Columns, drawn.Columns)
	return err
}

// rate returns the learning rate of a step that is counted from 1.
func (f *fitter) rate(step int) float64 { return f.Recipe.learningRate(step-1, f.stepsPerEpoch) }

func (f *fitter) afterStep(ctx context.Context) error {
	if f.CheckpointDue() {
		return f.save(ctx)
	}
	if time.Since(f.polled.at) < pollInterval {
		return nil
	}
	return f.poll()
}

// poll waits for the device, fails if the loss has diverged, and reports progress.
func (f *fitter) poll() error {
	meter := make([]float32, lowered.MeterLen)
	if err := f.session.Read(graph.StateMeter, meter); err != nil {
		return err
	}
	now := reading{time.Now(), meter[lowered.MeterSum], meter[lowered.MeterWeight]}
	if step := int(meter[lowered.MeterBadStep]); step > 0 {
		return f.diverged("the loss", step)
	} else if !finite(now.sum) {
		return f.diverged("the loss", f.Step)
	}
	if rows := float64(now.rows - f.polled.rows); rows > 0 && !f.polled.at.IsZero() {
		f.Report(job.Progress{
			Step: f.Step, Steps: f.Recipe.Epochs * f.stepsPerEpoch,
			Epoch: len(f.History.Epochs) + 1, Epochs: f.Recipe.Epochs,
			Loss:            float64(now.sum-f.polled.sum) / rows,
			ImagesPerSecond: rows / max(now.at.Sub(f.polled.at).Seconds(), 1e-6),
		})
	}
	f.polled = now
	return nil
}

func (f *fitter) diverged(what string, step int) error {
	return fault.Final(fmt.Errorf("%s became NaN or infinite at step %d (epoch %d) with the learning rate %.4g; lower train.lr, or add train.warmup_epochs",
		what, step, (step-1)/f.stepsPerEpoch+1, f.rate(step)))
}

func finite(v float32) bool { return math.Abs(float64(v)) <= math.MaxFloat32 }

func (f *fitter) endEpoch(ctx context.Context) error {
	if err := f.poll(); err != nil {
		return err
	}
	epoch := stage.Epoch{Loss: float64(f.polled.sum) / float64(f.polled.rows), LearningRate: f.rate(f.Step)}
	log := f.Log().With("epoch", len(f.History.Epochs)+1, "loss", epoch.Loss, "lr", epoch.LearningRate)
	if f.validator != nil {
		accuracy, err := f.validate(ctx)
		if err != nil {
			return err
		}
		epoch.HoldoutAccuracy, log = &accuracy, log.With("holdout_accuracy", accuracy)
	}
	log.Info("finished an epoch")
	f.History.Epochs = append(f.History.Epochs, epoch)
	f.polled = reading{at: time.Now()}
	return f.session.Write(graph.StateMeter, make([]float32, lowered.MeterLen))
}

// validate measures the held-out accuracy, and keeps the weights if no earlier epoch did as well.
func (f *fitter) validate(ctx context.Context) (float64, error) {
	logits, err := f.validator.logits(ctx, f.session, f.Holdout.Examples, func(int) {})
	if err != nil {
		return 0, err
	}
	accuracy := f.Holdout.Targets.accuracy(f.Loss, logits)
	if f.best == nil || accuracy > f.BestAccuracy {
		f.BestAccuracy, f.BestStep = accuracy, f.Step
		f.best, err = f.Net.Read(f.session)
	}
	return accuracy, err
}

func (f *fitter) result() (Result, error) {
	r := Result{Weights: f.best, Steps: f.BestStep, History: f.History}
	if r.Weights == nil || !f.Recipe.KeepBest {
		var err error
		if r.Weights, err = f.Net.Read(f.session); err != nil {
			return r, err
		}
		r.Steps = f.Step
	}
	for _, values := range r.Weights { // the last update comes after the last loss
		if slices.ContainsFunc(values, func(v float32) bool { return !finite(v) }) {
			return r, f.diverged("the weights", r.Steps)
		}
	}
	return r, nil
}
