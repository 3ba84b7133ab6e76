package train

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"handoff/internal/dataset"
	"handoff/internal/dataset/loader"
	"handoff/internal/jobs/job"
	"handoff/internal/nn/lowered"
	"handoff/internal/nn/model"
)

// inferenceBatch keeps the activations of a batch to some hundreds of megabytes.
func inferenceBatch(in dataset.Input) int {
	const most, pixels = 128, 16 * 224 * 224
	return max(1, min(most, pixels/max(1, in.Height*in.Width)))
}

// predictor runs a network over examples. Images are fed batch by batch, so that it can share a
// session with training, which binds a table of its own.
type predictor struct {
	feeder feeder
	batch  int
	width  int // logits in a row
	plans  sizedPlans
}

// newPredictor plans for sets of the given sizes. A batch of any other size is padded to a whole one.
func newPredictor(network *model.Network, batch int, sizes ...int) (*predictor, error) {
	net := *network
	net.Input.Streamed = true
	p := &predictor{
		feeder: feeder{feeds: lowered.Feeds{}, input: net.Input},
		batch:  batch, width: net.Tasks * net.Outputs(), plans: sizedPlans{},
	}
	for _, rows := range sizes {
		if err := p.plans.cover(rows, batch, net.InferencePlan); err != nil {
			return nil, fmt.Errorf("planning inference: %w", err)
		}
	}
	return p, nil
}

// predictorFor returns the predictor that suits a backend. An accelerator gets large batches and
// one plan, since tuning another for each set's last batch would take longer than padding it.
func predictorFor(backend lowered.Backend, net *model.Network, sizes []int) (*predictor, error) {
	batch := inferenceBatch(net.Input)
	accelerator, ok := backend.(lowered.Accelerator)
	if !ok || len(sizes) == 0 {
		return newPredictor(net, batch, sizes...)
	}
	usual, err := newPredictor(net, batch, batch)
	if err != nil {
		return nil, err
	}
	batch = max(1, min(batch*accelerator.BatchFactor(usual.plans[batch]), slices.Max(sizes)))
	return newPredictor(net, batch, batch)
}

// logits starts each batch before it collects the one before, so that a device need never wait for the host.
func (p *predictor) logits(ctx context.Context, session lowered.Session, examples *loader.Loader, done func(rows int)) ([]float32, error) {
	logits := make([]float32, examples.Len()*p.width)
	buffer, spare := make([]float32, p.batch*p.width), make([]float32, p.batch*p.width)
	collectEarlier := func() error { return nil }
	for batch, err := range examples.Scan(ctx, p.batch) {
		if err = errors.Join(err, ctx.Err()); err != nil {
			return nil, err
		}
		wait, err := p.start(session, batch, buffer)
		if err != nil {
			return nil, err
		}
		if err := collectEarlier(); err != nil {
			return nil, err
		}
		positions, filled := slices.Clone(batch.At), buffer
		buffer, spare = spare, buffer
		collectEarlier = func() error {
			if err := wait(); err != nil {
				return err
			}
			for i, at := range positions {
				copy(logits[int(at)*p.width:], filled[i*p.width:][:p.width])
			}
			done(len(positions))
			return nil
		}
	}
	return logits, collectEarlier()
}

// start runs a batch. Its logits are in buffer once wait has returned.
func (p *predictor) start(session lowered.Session, batch loader.Batch, buffer []float32) (wait func() error, err error) {
	if p.plans[len(batch.At)] == nil { // in inference, no row affects another
		pad := func(rows []int32) []int32 { return slices.Concat(rows, slices.Repeat(rows[:1], p.batch-len(rows))) }
		batch.Index, batch.Rows = pad(batch.Index), pad(batch.Rows)
	}
	rows := len(batch.Index)
	p.feeder.feed(batch, 0)
	if err := session.Run(p.plans[rows], p.feeder.feeds); err != nil {
		return nil, err
	}
	return lowered.StartOutput(session, model.OutputLogits, buffer[:rows*p.width])
}

// Predictor runs a network on one set of examples after another, without planning for each.
type Predictor struct {
	Backend lowered.Backend
	Net     *model.Network
	Weights model.Weights

	planned *predictor
	session lowered.Session
}

// open plans for sets of the given sizes.
func (p *Predictor) open(sizes ...int) (err error) {
	if err := p.Close(); err != nil {
		return err
	}
	if p.planned, err = predictorFor(p.Backend, p.Net, sizes); err != nil {
		return err
	}
	session, err := p.Backend.Open(p.planned.plans.all(), nil)
	if err != nil {
		return err
	}
	p.session = session
	return p.Net.Write(session, p.Weights)
}

// Logits returns the logits of some examples, rows x tasks x outputs. The first set, which is often
// the only one, gets plans of its own size. Later ones are padded to whole batches.
func (p *Predictor) Logits(ctx context.Context, examples *dataset.Table) ([]float32, error) {
	set := loader.FromTable(examples)
	var err error
	if p.session == nil {
		err = p.open(set.Len())
	} else if p.planned.plans[p.planned.batch] == nil {
		err = p.open(p.planned.batch)
	}
	if err != nil {
		return nil, err
	}
	return p.planned.logits(ctx, p.session, set, func(int) {})
}

// Close frees the predictor's session, if it has one.
func (p *Predictor) Close() error {
	session := p.session
	if p.session = nil; session == nil {
		return nil
	}
	return session.Close()
}

// Predict returns a network's logits, rows x tasks x outputs, for each set of examples.
func Predict(ctx context.Context, backend lowered.Backend, net *model.Network, weights model.Weights,
	report func(job.Progress), sets ...*loader.Loader,
) (logits [][]float32, err error) {
	var progress job.Progress
	var sizes []int
	for _, set := range sets {
		progress.Steps += set.Len()
		sizes = append(sizes, set.Len())
	}
	p := Predictor{Backend: backend, Net: net, Weights: weights}
	defer func() { err = errors.Join(err, p.Close()) }()
	if err := p.open(sizes...); err != nil {
		return nil, err
	}
	logits = make([][]float32, len(sets))
	for i, set := range sets {
		logits[i], err = p.planned.logits(ctx, p.session, set, func(rows int) {
			progress.Step += rows
			report(progress)
		})
		if err != nil {
			return nil, err
		}
	}
	return logits, nil
}
