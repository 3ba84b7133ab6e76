package imported

import (
	"context"
	"fmt"
	"slices"

	"handoff/internal/dataset"
	"handoff/internal/deferral"
	"handoff/internal/fault"
	"handoff/internal/job"
	"handoff/internal/npy"
	"handoff/internal/stage"
)

// The inputs of an import job, besides the data's split. Each is the upload of one file.
const (
	TrainInput = "train"
	TestInput  = "test"
)

// Spec is the settings of an import job, which deals the rows of uploaded predictions into the
// splits of one seed.
type Spec struct {
	// Train and Test describe the predictions for the data's training file and for its test file.
	// Either may be absent.
	Train *Form `json:"train,omitzero"`
	Test  *Form `json:"test,omitzero"`
	// TrainRows adds the answers on the training rows, which an expert needs. A row that no file
	// covers has none.
	TrainRows bool `json:"train_rows,omitzero"`
}

// Kind implements job.Spec.
func (Spec) Kind() (string, int) { return "import", 1 }

// AnswersOnly reports whether the stage has no probabilities.
func (s Spec) AnswersOnly() bool { return s.any(func(f *Form) bool { return f.Kind == Answers }) }

func (s Spec) any(matches func(*Form) bool) bool {
	return s.Train != nil && matches(s.Train) || s.Test != nil && matches(s.Test)
}

// dealing is an import job under way.
type dealing struct {
	Spec
	env  job.Env
	data *dataset.Data
	info stage.Info
	step int
}

// Run writes the stage.
func (s Spec) Run(ctx context.Context, env job.Env) error {
	data, err := dataset.Load(ctx, env)
	if err != nil {
		return err
	}
	d := &dealing{Spec: s, env: env, data: data, info: stage.Info{Tasks: len(data.Info.Tasks), Classes: len(data.Info.Classes)}}
	// Whatever is computed keeps double precision: in single, many confidences would tie at 1.
	wide := s.any(func(f *Form) bool { return *f != Form{Kind: Probabilities, Narrow: true} })
	for _, split := range []stage.Split{stage.Train, stage.Holdout, stage.Calibration, stage.Test} {
		rows := data.Splits()[string(split)].Rows
		switch {
		case len(rows) == 0, split == stage.Train && !s.TrainRows:
		case split == stage.Train, s.AnswersOnly():
			err = d.writeAnswers(ctx, split, rows)
		case wide:
			err = writeProbabilities[float64](ctx, d, split, rows)
		default:
			err = writeProbabilities[float32](ctx, d, split, rows)
		}
		if err != nil {
			return err
		}
	}
	return stage.WriteInfo(ctx, env, d.info)
}

func (d *dealing) writeAnswers(ctx context.Context, split stage.Split, rows []int32) error {
	answers := slices.Repeat([]int32{dataset.Missing}, len(rows)*d.info.Tasks)
	_, err := d.gather(ctx, rows, func(place int, p []float64) {
		for task := range d.info.Tasks {
			answers[place*d.info.Tasks+task] = deferral.Summarize(p[task*d.info.Classes:][:d.info.Classes], -1).Answer
		}
	})
	if err != nil {
		return err
	}
	return stage.WriteAnswers(ctx, d.env, split, d.info, answers)
}

func writeProbabilities[T float32 | float64](ctx context.Context, d *dealing, split stage.Split, rows []int32) error {
	width := d.info.Tasks * d.info.Classes
	all := make([]T, len(rows)*width)
	found, err := d.gather(ctx, rows, func(place int, p []float64) {
		for i, v := range p {
			all[place*width+i] = T(v)
		}
	})
	if err != nil {
		return err
	}
	if found < len(rows) {
		return fault.Final(fmt.Errorf("the predictions lack %d of the %d %s rows", len(rows)-found, len(rows), split))
	}
	return stage.WriteProbabilities(ctx, d.env, split, d.info, all)
}

// gather visits the probabilities of those rows, given by rising IDs, that the files cover. It
// returns how many they are.
func (d *dealing) gather(ctx context.Context, rows []int32, visit func(place int, p []float64)) (found int, err error) {
	p := make([]float64, d.info.Tasks*d.info.Classes)
	for _, file := range []struct {
		input      string
		form       *Form
		first, end int
	}{
		{TrainInput, d.Train, 0, d.data.Info.TrainRows},
		{TestInput, d.Test, d.data.Info.TrainRows, d.data.Info.Rows()},
	} {
		place, _ := slices.BinarySearch(rows, int32(file.first))
		for _, name := range d.env.Files(file.input) {
			if file.form == nil || place == len(rows) || int(rows[place]) >= file.end {
				break
			}
			values := make([]float64, d.info.Tasks*file.form.width(d.info.Classes))
			block, err := d.readBlock(ctx, file.input, name, len(values))
			if err != nil {
				return 0, err
			}
			for ; place < len(rows) && int(rows[place]) < file.first+block.Shape[0]; place, found = place+1, found+1 {
				for i := range values {
					values[i] = block.At((int(rows[place])-file.first)*len(values) + i)
				}
				file.form.convertRow(p, values, d.info.Classes)
				visit(place, p)
			}
			file.first += block.Shape[0]
		}
	}
	return found, nil
}

func (d *dealing) readBlock(ctx context.Context, input, name string, width int) (*npy.Array, error) {
	d.step++
	d.env.Report(job.Progress{Step: d.step})
	data, err := d.env.Read(ctx, input, name)
	if err != nil {
		return nil, err
	}
	block, err := npy.Decode(data)
	if err == nil && (len(block.Shape) != 2 || block.Shape[1] != width) {
		err = fault.Final(fmt.Errorf("it has shape %s where rows of %d values are needed", npy.FormatShape(block.Shape), width))
	}
	if err != nil {
		return nil, fmt.Errorf("reading %s of the %s predictions: %w", name, input, err)
	}
	return block, nil
}
