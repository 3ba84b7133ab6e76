package bundle

import (
	"context"
	"fmt"
	"slices"

	"handoff/internal/deferral/imported"
	"handoff/internal/fault"
	"handoff/internal/nn/lowered"
	"handoff/internal/pipeline/yamltree"
)

// A window of inputs is decided at once, so that those which are deferred make up whole batches.
const (
	maxWindowRows  = 4096
	maxWindowBytes = 64 << 20
)

// Options says how to apply a bundle.
type Options struct {
	Backend lowered.Backend
	// Stage names the stage at which the inputs enter. It is the first if empty.
	Stage string
	// As says what the files for an imported stage hold. It is worked out if empty.
	As imported.Kind
	// Note, if set, is told how each such file was read.
	Note func(string)
}

// Decision is what became of one task of one input.
type Decision struct {
	Input string
	Task  string
	// Stage is the stage that gave the answer, or else the one that must be asked for it.
	Stage      string
	Answered   bool
	Answer     string
	Confidence float64
	// Score is that of the stage at which the input entered, and Deferred says that it is above the
	// threshold. The last stage has no score, which is NaN.
	Score    float64
	Deferred bool
}

// Predict decides the inputs in some files, and visits the decisions in order, a window at a time.
// The files hold examples if the inputs enter at a network, and its predictions if they enter at an
// imported model.
func (b *Bundle) Predict(ctx context.Context, paths []string, options Options, visit func([]Decision) error) error {
	stages := b.Policies[0].Stages
	start, err := b.entrance(options.Stage)
	if err != nil {
		return err
	}
	decide := func(w *window) error {
		w.Bundle, w.backend, w.start = b, options.Backend, start
		decisions, err := w.decide(ctx)
		if err != nil {
			return err
		}
		return visit(decisions)
	}
	if b.kindOf(stages[start].Model) == importedKind {
		for _, path := range paths {
			if err := b.readPredictions(ctx, path, stages[start], options, decide); err != nil {
				return err
			}
		}
		return nil
	}
	if options.As != "" {
		return fault.Inputf("--as is for the predictions of an imported model, and %s takes examples", stages[start].Name)
	}
	encoder, err := b.Preprocessing.Encoder()
	if err != nil {
		return err
	}
	for batch, err := range encoder.Files(paths, b.windowRows(encoder.Input.RowLen())) {
		if err == nil {
			err = decide(&window{names: batch.Names, examples: batch.Table})
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// entrance returns the depth of the stage with a name.
func (b *Bundle) entrance(name string) (int, error) {
	var names []string
	for _, s := range b.Policies[0].Stages {
		if b.kindOf(s.Model) != expertKind {
			names = append(names, s.Name)
		}
	}
	depth := slices.Index(names, name)
	if name != "" && depth < 0 {
		return 0, fault.Inputf("--stage: %s", yamltree.Unknown("stage", name, names))
	}
	return max(depth, 0), nil
}

func (b *Bundle) windowRows(inputValues int) int {
	rowBytes := 4*inputValues + 8*len(b.Tasks)*len(b.Classes)
	return max(1, min(maxWindowRows, maxWindowBytes/rowBytes))
}

// readPredictions gives decide the rows of a file of an imported stage's predictions.
func (b *Bundle) readPredictions(ctx context.Context, path string, s Stage, options Options, decide func(*window) error) error {
	file, err := imported.Open(path, 0)
	if err != nil {
		return fmt.Errorf("%w\n  (%s is an imported model, so its inputs are files of its predictions)", err, s.Name)
	}
	want := imported.Expected{Classes: b.Classes, Tasks: len(b.Tasks), As: options.As}
	// A few lone values do not show what they are, so they are taken to be what they were before.
	if form := b.Models[s.Model].Form; want.As == "" && form != nil && form.Binary && file.Classes(want.Tasks) == 0 {
		want.As = form.Kind
	}
	predictions, err := file.Check(ctx, want)
	if err != nil {
		return err
	}
	if predictions.Kind == imported.Answers && s.Score != nil {
		return fault.Inputf("%s holds plain answers, and the rule needs the probabilities or logits of %s", path, s.Name)
	}
	if options.Note != nil {
		options.Note(predictions.String())
	}
	w, row, most := &window{}, 0, b.windowRows(0)
	return predictions.Scan(ctx, func(probabilities []float64) error {
		row++
		w.names, w.given = append(w.names, fmt.Sprintf("%s:%d", path, row)), append(w.given, probabilities...)
		if len(w.names) < most && row < file.Rows() {
			return nil
		}
		full := w
		w = &window{}
		return decide(full)
	})
}
