package train

import (
	"cmp"
	"fmt"
	"maps"
	"slices"

	"handoff/internal/dataset"
	"handoff/internal/dataset/loader"
	"handoff/internal/nn/graph"
	"handoff/internal/nn/lowered"
	"handoff/internal/nn/model"
	"handoff/internal/rng"
)

// sizedPlans holds a plan for each size of batch. A short batch needs its own: padding it would
// corrupt batch norm.
type sizedPlans map[int]*lowered.Plan

// cover adds the plans for cutting rows into batches.
func (s sizedPlans) cover(rows, batch int, lower func(rows int) (*lowered.Plan, error)) (err error) {
	for _, size := range []int{min(rows, batch), rows % batch} {
		if size > 0 && s[size] == nil {
			if s[size], err = lower(size); err != nil {
				return err
			}
		}
	}
	return nil
}

func (s sizedPlans) all() []*lowered.Plan {
	var plans []*lowered.Plan
	for _, size := range slices.Backward(slices.Sorted(maps.Keys(s))) {
		plans = append(plans, s[size])
	}
	return plans
}

// stepper takes the optimiser's steps.
type stepper struct {
	session   lowered.Session
	feeder    feeder
	resident  *dataset.Table
	targets   Targets
	optimizer graph.Optimizer
	mixup     *mixup // nil without it
	micro     int
	sized     sizedPlans
	update    *lowered.Plan // nil unless gradients are accumulated
}

func (r Recipe) microBatch() int { return cmp.Or(r.MicroBatch, r.BatchSize) }

func newStepper(p Problem) (*stepper, error) {
	r, resident := p.Recipe, p.Train.Examples.Resident()
	net := *p.Net
	net.Input.Streamed = resident == nil
	methods := map[string]lowered.Method{SGD: lowered.SGD, Adam: lowered.Adam, AdamW: lowered.AdamW}
	s := &stepper{
		feeder:   feeder{feeds: lowered.Feeds{}, input: net.Input, augment: r.Augment, draws: rng.New(p.Seed, "augment")},
		resident: resident, targets: p.Train.Targets, micro: r.microBatch(), sized: sizedPlans{},
		optimizer: graph.Optimizer{
			Method: methods[r.Optimizer], Momentum: r.Momentum, Nesterov: r.Nesterov,
			WeightDecay: r.WeightDecay, SpareVectors: p.SpareBiases, ClipNorm: r.ClipNorm,
		},
	}
	frozen, err := net.Frozen(r.Freeze)
	if err != nil {
		return nil, err
	}
	training := model.Training{Loss: p.Loss.Soft(r.LabelSmoothing, p.Distill), Optimizer: s.optimizer, Seed: p.Seed, Frozen: frozen}
	if r.Mixup > 0 {
		s.mixup = &mixup{r.Mixup, rng.New(p.Seed, "mixup")}
		s.mixup.apply(&training)
	}
	lower := net.StepPlan
	if r.MicroBatch > 0 {
		lower = net.MicroBatchPlan
		if s.update, err = net.UpdatePlan(training); err != nil {
			return nil, fmt.Errorf("planning the update: %w", err)
		}
	}
	rows := p.Train.Examples.Len()
	for _, batch := range []int{min(rows, r.BatchSize), rows % r.BatchSize} {
		err := s.sized.cover(batch, s.micro, func(rows int) (*lowered.Plan, error) { return lower(training, rows) })
		if err != nil {
			return nil, fmt.Errorf("planning a training step: %w", err)
		}
	}
	return s, nil
}

func (s *stepper) plans() []*lowered.Plan {
	if s.update == nil {
		return s.sized.all()
	}
	return append(s.sized.all(), s.update)
}

// open starts a session for plans, which include the stepper's own.
func (s *stepper) open(backend lowered.Backend, plans []*lowered.Plan, pinned []byte) (err error) {
	if s.session, err = backend.Open(plans, pinned); err != nil {
		return err
	}
	if s.feeder.input.Kind == dataset.Image && s.resident != nil {
		if err = s.session.Bind(graph.FeedImages, s.resident.Pixels); err != nil {
			_ = s.session.Close() // the first error says more
		}
	}
	return err
}

// step learns from one batch.
func (s *stepper) step(batch loader.Batch, epoch int, step graph.Step) error {
	feeds, rows := s.feeder.feeds, len(batch.At)
	for from := 0; from < rows; from += s.micro {
		to := min(from+s.micro, rows)
		part := loader.Batch{Table: batch.Table, Index: batch.Index[from:to], At: batch.At[from:to], Rows: batch.Rows[from:to]}
		s.feeder.feed(part, epoch)
		if s.mixup != nil {
			s.mixup.feed(feeds, s.targets, part.At, step.Number)
		} else {
			s.targets.feed(feeds, part.At)
		}
		step.Micro, step.Share = from/s.micro, float64(to-from)/float64(rows)
		s.optimizer.Feed(feeds, step)
		if err := s.session.Run(s.sized[to-from], feeds); err != nil {
			return err
		}
	}
	if s.update == nil {
		return nil
	}
	return s.session.Run(s.update, feeds)
}
