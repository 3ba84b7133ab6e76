package imported

import (
	"context"
	"fmt"
	"runtime"
	"slices"

	"handoff/internal/dataset"
	"handoff/internal/deferral"
	"handoff/internal/deferral/stage"
	"handoff/internal/fault"
	"handoff/internal/format/npy"
	"handoff/internal/jobs/job"
)

// The inputs of an import job, besides the data's split. Each is the upload of one file.
const (
	TrainInput = "train"
	TestInput  = "test"
)

// cachedValues is how many values are converted at once: few enough to stay in the processor's cache.
const cachedValues = 1 << 14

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
	// TestOnly leaves out the held-out rows, which no file covers.
	TestOnly bool `json:"test_only,omitzero"`
}

// Kind implements job.Spec.
func (Spec) Kind() (string, int) { return "import", 1 }

// AnswersOnly reports whether the stage has no probabilities.
func (s Spec) AnswersOnly() bool { return s.any(func(f *Form) bool { return f.Kind == Answers }) }

// Columns returns what the stage's outcome holds: the least that either file gives.
func (s Spec) Columns() deferral.Columns {
	if s.AnswersOnly() {
		return deferral.PlainAnswers
	}
	columns := deferral.Classifier
	for _, f := range []*Form{s.Train, s.Test} {
		if f != nil {
			columns &= f.Columns()
		}
	}
	return columns
}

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
	wide := s.any(func(f *Form) bool { return f.Kind != Probabilities || f.Binary || !f.Narrow })
	if !s.Columns().Has(deferral.HasProbabilities) {
		d.info.Table = &stage.Table{Columns: s.Columns(), Unit: deferral.Unit{Name: "confidence"}}
	}
	for _, split := range []stage.Split{stage.Train, stage.Holdout, stage.Calibration, stage.Test} {
		rows := data.Splits()[string(split)].Rows
		switch {
		case len(rows) == 0, split == stage.Train && !s.TrainRows, split != stage.Test && s.TestOnly:
		case split == stage.Train, s.AnswersOnly(), d.info.Table != nil:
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

// writeAnswers writes a split's answers, with their confidences if the stage has no more than those.
func (d *dealing) writeAnswers(ctx context.Context, split stage.Split, rows []int32) error {
	o := deferral.Outcome{Answer: slices.Repeat([]int32{dataset.Missing}, len(rows)*d.info.Tasks)}
	if d.info.Table != nil {
		o.Confidence = make([]float64, len(o.Answer))
	}
	_, err := d.gather(ctx, rows, func(place int, p []float64) {
		for task := range d.info.Tasks {
			at, out := place*d.info.Tasks+task, deferral.Summarize(p[task*d.info.Classes:][:d.info.Classes], -1)
			if o.Answer[at] = out.Answer; o.Confidence != nil {
				o.Confidence[at] = out.Confidence
			}
		}
	})
	if err != nil {
		return err
	}
	return stage.WriteOutcome(ctx, d.env, split, d.info, o)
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

// cursor walks along the rows of the files, and those of a split.
type cursor struct {
	rows  []int32 // of the split, by rising ID
	place int     // the next of them
	id    int     // of the files' next row
	found int
	visit func(place int, p []float64)
}

// wants reports whether the split has a further row with an ID below end.
func (c *cursor) wants(end int) bool { return c.place < len(c.rows) && int(c.rows[c.place]) < end }

// gather visits the probabilities of those rows that the files cover, and returns how many they are.
func (d *dealing) gather(ctx context.Context, rows []int32, visit func(place int, p []float64)) (int, error) {
	c := &cursor{rows: rows, visit: visit}
	for _, file := range []struct {
		input      string
		form       *Form
		first, end int
	}{
		{TrainInput, d.Train, 0, d.data.Info.TrainRows},
		{TestInput, d.Test, d.data.Info.TrainRows, d.data.Info.Rows()},
	} {
		c.id = file.first
		c.place, _ = slices.BinarySearch(rows, int32(file.first))
		for _, name := range d.env.Files(file.input) {
			if file.form == nil || !c.wants(file.end) {
				break
			}
			if err := d.readBlock(ctx, file.input, name, *file.form, c); err != nil {
				return 0, fmt.Errorf("reading %s of the %s predictions: %w", name, file.input, err)
			}
			d.step++
			d.env.Report(job.Progress{Step: d.step})
			runtime.GC() // or spent blocks would pile up to the size of the split that is being filled
		}
	}
	return c.found, nil
}

func (d *dealing) readBlock(ctx context.Context, input, name string, form Form, c *cursor) error {
	file, err := d.env.Open(ctx, input, name)
	if err != nil {
		return err
	}
	defer file.Close()
	info, err := file.Stat()
	if err != nil {
		return err
	}
	block, err := npy.NewReader("it", file, info.Size())
	if err != nil {
		return err
	}
	p, width := make([]float64, d.info.Tasks*d.info.Classes), d.info.Tasks*form.width(d.info.Classes)
	if len(block.Shape) != 2 || block.Shape[1] != width {
		return fault.Final(fmt.Errorf("it has shape %s where rows of %d values are needed", npy.FormatShape(block.Shape), width))
	}
	for end := c.id + block.Shape[0]; c.id < end; {
		part, err := block.Next(1 + cachedValues/width)
		if err != nil {
			return err
		}
		for values := range slices.Chunk(part.Float64s(), width) {
			if c.id++; c.wants(c.id) {
				form.convertRow(p, values, d.info.Classes)
				c.visit(c.place, p)
				c.place, c.found = c.place+1, c.found+1
			}
		}
	}
	return ctx.Err()
}
