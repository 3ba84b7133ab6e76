package bundle

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"handoff/internal/dataset"
	"handoff/internal/deferral"
	"handoff/internal/deferral/evaluate"
	"handoff/internal/fault"
	"handoff/internal/pipeline/layout"
)

// A batch of inputs is decided at once, so that those which are deferred are enough to run a network on.
const (
	maxBatchRows  = 4096
	maxBatchBytes = 64 << 20
)

// batch is some inputs, and all that is known of them.
type batch struct {
	names         []string
	ids           []string         // nil if they have none
	examples      *dataset.Table   // if networks can run on them
	inputs        *deferral.Inputs // if a policy routes on them
	expertAnswers []int32          // if a policy combines, and the inputs come with the expert's answers
	// given holds, by model, what it says of rows x tasks: as the files have it, or as far as it has been run.
	given map[string]*outputs
}

func (b *Bundle) batchRows(inputValues int) int {
	rowBytes := 4*inputValues + 8*len(b.Tasks)*max(len(b.Classes), 1)
	return max(1, min(maxBatchRows, maxBatchBytes/rowBytes))
}

// firstRead returns the stage whose kind of input the files hold.
func (p *prediction) firstRead() int {
	if p.entry != deferral.BeforeAnyStage {
		return p.entry
	}
	first := slices.MinFunc(p.Policies, func(a, b Policy) int { return a.First - b.First }).First
	if p.kindOf(first) == layout.Expert { // any inputs will do, as all are sent there
		return max(0, slices.IndexFunc(p.Policies[0].Stages, func(model string) bool { return p.Models[model].Kind != layout.Expert }))
	}
	return first
}

// read visits the inputs in some files, in order.
func (p *prediction) read(ctx context.Context, paths []string, visit func(*batch) error) error {
	stage := p.firstRead()
	kind := p.kindOf(stage)
	switch {
	case p.routing() && p.routesOnLog():
		kind = layout.Logged
	case p.routing():
		kind = layout.Network
	}
	switch {
	case kind != layout.Imported && p.As != "":
		return fault.Inputf("--as is for the predictions of an imported model, and %s takes none here", p.Stages[stage])
	case kind == layout.Expert || kind == layout.Network && p.encoder == nil:
		return fault.Inputf("no stage of this bundle takes inputs")
	case kind == layout.Imported && stage > 0 && p.entry != stage:
		p.Note(fmt.Sprintf("the policy starts at %s, so the inputs are taken to be its predictions", p.Stages[stage]))
	}
	r := reader{p, stage, kind, visit}
	for len(paths) > 0 {
		var err error
		// Images and arrays are read together, as a batch may span many files.
		together := slices.IndexFunc(paths, func(path string) bool { return !r.holdsExamples(path) })
		if together < 0 {
			together = len(paths)
		}
		switch {
		case paths[0] == standardInput:
			together, err = 1, r.readStdin(ctx)
		case together == 0:
			together, err = 1, r.readFile(ctx, paths[0], paths[0])
		default:
			err = r.readExamples(paths[:together], func(name string) string { return name })
		}
		if paths = paths[together:]; err != nil {
			return err
		}
	}
	return nil
}

// routing reports whether the inputs themselves choose their first stage.
func (p *prediction) routing() bool { return p.entry == deferral.BeforeAnyStage && p.routes() }

// reader reads the inputs of one stage.
type reader struct {
	*prediction
	stage int
	kind  string // of the source whose inputs the files must hold
	visit func(*batch) error
}

// holdsExamples reports whether a file is for readExamples.
func (r reader) holdsExamples(path string) bool {
	return path != standardInput && r.kind == layout.Network && !r.encoder.TakesTable(path)
}

// readFile reads one file, which the user knows by a name.
func (r reader) readFile(ctx context.Context, name, path string) error {
	switch {
	case r.kind == layout.Imported:
		return r.readPredictions(ctx, name, path)
	case r.holdsExamples(path):
		return r.readExamples([]string{path}, func(row string) string { return name + strings.TrimPrefix(row, path) })
	}
	t, err := r.openTable(ctx, name, path)
	if err != nil {
		return err
	}
	return r.readTable(t, 0)
}

// readExamples reads images, arrays and lines of text.
func (r reader) readExamples(paths []string, rename func(string) string) error {
	if r.IDColumn != "" {
		return fault.Inputf("--id-column is for a table, and %s has no named columns", rename(paths[0]))
	}
	for read, err := range r.encoder.Files(paths, r.batchRows(r.encoder.Input.RowLen())) {
		if err != nil {
			return err
		}
		b := &batch{given: map[string]*outputs{}}
		for _, name := range read.Names {
			b.names = append(b.names, rename(name))
		}
		r.addExamples(b, read.Table)
		if err := r.visit(b); err != nil {
			return err
		}
	}
	return nil
}

func (r reader) addExamples(b *batch, examples *dataset.Table) {
	if b.examples = examples; r.routing() && !r.routesOnLog() && evaluate.CanRouteOn(r.encoder.Input) {
		b.inputs = evaluate.InputsOf(r.encoder.Input, examples)
	}
}
