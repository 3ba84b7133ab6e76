package bundle

import (
	"context"
	"errors"
	"io"
	"slices"

	"handoff/internal/dataset/preprocess"
	"handoff/internal/deferral"
	"handoff/internal/deferral/imported"
	"handoff/internal/fault"
	"handoff/internal/nn/lowered"
	"handoff/internal/nn/train"
	"handoff/internal/pipeline/layout"
	"handoff/internal/pipeline/yamltree"
)

// Options says how to apply a bundle.
type Options struct {
	Backend lowered.Backend
	// Stage names the stage at which the inputs enter. If it is empty, the policy says.
	Stage string
	// As says what the files for an imported stage hold. If it is empty, they are read as the sweep's were.
	As imported.Kind
	// IDColumn names the column of a table that is passed through. If it is empty, it is the sweep's, or else "id".
	IDColumn string
	// Single decides each input by itself, so that prices stand in for the capacities.
	Single bool
	// Answers names a file of the expert's answers, for a policy that combines them with a model's probabilities.
	Answers string
	// Stdin is what the path "-" reads.
	Stdin io.Reader
	// Note is told how the files were read, and Warn what may be wrong with them. Either may be nil.
	Note, Warn func(string)
}

// Decision is what became of one task of one input.
type Decision struct {
	Input string
	ID    string // if the input has one
	Task  string
	// Stage is the stage that gave the answer, or else the one that must be asked for it.
	Stage      string
	Answered   bool
	Answer     string  // empty if the stage names no class
	Confidence float64 // in the stage's own unit; NaN if it has none
	// Score is the first that the policy read, or NaN if it read none. Deferred says that Stage comes
	// after the cascade's first, or after that of Options.Stage.
	Score    float64
	Deferred bool

	theExpert bool // Stage is a person who has no name
}

// prediction is one call of Predict.
type prediction struct {
	*Bundle
	Options
	entry      int // the stage that Options.Stage names, or deferral.BeforeAnyStage
	predictors map[string]*train.Predictor
	encoder    *preprocess.Encoder // if the bundle reads examples
	tallies    []tally             // by policy
	doubts     preprocess.Doubts
	streaming  bool // the inputs are decided as they arrive
}

// Predict decides the inputs in some files, and visits the decisions in order, a batch at a time. The
// files hold what the first stage takes: examples, its predictions, or a log.
func (b *Bundle) Predict(ctx context.Context, paths []string, options Options, visit func([]Decision) error) (err error) {
	p := &prediction{Bundle: b, Options: options, predictors: map[string]*train.Predictor{}, tallies: make([]tally, len(b.Policies))}
	for _, tell := range []*func(string){&p.Note, &p.Warn} {
		if *tell == nil {
			*tell = func(string) {}
		}
	}
	if p.entry, err = b.stageNamed(options.Stage); err != nil {
		return err
	}
	switch {
	case options.Answers != "" && !b.combines():
		return fault.Inputf("--answers is for the rule combine; under this policy an expert's answer stands as it is")
	case options.Single && !b.limited():
		p.Note("--single changes nothing, as no stage of this bundle has a capacity")
	}
	if b.Preprocessing != nil {
		if p.encoder, err = b.Preprocessing.Encoder(); err != nil {
			return err
		}
	}
	for name, n := range b.networks {
		p.predictors[name] = &train.Predictor{Backend: options.Backend, Net: n.Network, Weights: n.weights}
		defer func() { err = errors.Join(err, p.predictors[name].Close()) }()
	}
	counting := func(decisions []Decision) error {
		p.count(decisions)
		return visit(decisions)
	}
	if b.pools() {
		err = p.predictPooled(ctx, paths, counting)
	} else {
		err = p.read(ctx, paths, func(inputs *batch) error {
			decisions, err := p.decide(ctx, inputs)
			if err != nil {
				return err
			}
			return counting(decisions)
		})
	}
	if err == nil {
		p.review()
	}
	return err
}

// stageNamed returns the place of a stage that takes inputs, or deferral.BeforeAnyStage for no name.
func (b *Bundle) stageNamed(name string) (int, error) {
	var names []string
	for stage, name := range b.Stages {
		if b.kindOf(stage) != layout.Expert {
			names = append(names, name)
		}
	}
	switch {
	case name == "":
		return deferral.BeforeAnyStage, nil
	case !slices.Contains(names, name):
		return 0, fault.Inputf("--stage: %s", yamltree.Unknown("stage", name, names))
	}
	return slices.Index(b.Stages, name), nil
}
