package train

import (
	"context"
	"errors"
	"fmt"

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

func newPredictor(network *model.Network, batch int, sets ...*loader.Loader) (*predictor, error) {
	net := *network
	net.Input.Streamed = true
	p := &predictor{
		feeder: feeder{feeds: lowered.Feeds{}, input: net.Input},
		batch:  batch, width: net.Tasks * net.Outputs(), plans: sizedPlans{},
	}
	for _, set := range sets {
		if err := p.plans.cover(set.Len(), batch, net.InferencePlan); err != nil {
			return nil, fmt.Errorf("planning inference: %w", err)
		}
	}
	return p, nil
}

func (p *predictor) logits(ctx context.Context, session lowered.Session, examples *loader.Loader, done func(rows int)) ([]float32, error) {
	logits, buffer := make([]float32, examples.Len()*p.width), make([]float32, p.batch*p.width)
	for batch, err := range examples.Scan(ctx, p.batch) {
		if err = errors.Join(err, ctx.Err()); err != nil {
			return nil, err
		}
		rows := len(batch.At)
		p.feeder.feed(batch, 0)
		if err := session.Run(p.plans[rows], p.feeder.feeds); err != nil {
			return nil, err
		}
		if err := session.Output(model.OutputLogits, buffer[:rows*p.width]); err != nil {
			return nil, err
		}
		for i, at := range batch.At {
			copy(logits[int(at)*p.width:], buffer[i*p.width:][:p.width])
		}
		done(rows)
	}
	return logits, nil
}

// Predict returns a network's logits, rows x tasks x outputs, for each set of examples.
func Predict(ctx context.Context, backend lowered.Backend, net *model.Network, weights model.Weights,
	report func(job.Progress), sets ...*loader.Loader,
) (logits [][]float32, err error) {
	p, err := newPredictor(net, inferenceBatch(net.Input), sets...)
	if err != nil {
		return nil, err
	}
	session, err := backend.Open(p.plans.all(), nil)
	if err != nil {
		return nil, err
	}
	defer func() { err = errors.Join(err, session.Close()) }()
	if err := net.Write(session, weights); err != nil {
		return nil, err
	}
	var progress job.Progress
	for _, set := range sets {
		progress.Steps += set.Len()
	}
	logits = make([][]float32, len(sets))
	for i, set := range sets {
		logits[i], err = p.logits(ctx, session, set, func(rows int) {
			progress.Step += rows
			report(progress)
		})
		if err != nil {
			return nil, err
		}
	}
	return logits, nil
}
