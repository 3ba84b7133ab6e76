package stage

import (
	"context"
	"fmt"
	"math"
	"slices"

	"handoff/internal/deferral"
	"handoff/internal/fault"
	"handoff/internal/format/npy"
	"handoff/internal/jobs/job"
)

// valuesPerRead bounds the memory of a scan.
const valuesPerRead = 1 << 15

// Reader reads the stage in one input of a job.
type Reader struct {
	Info
	in    job.Inputs
	input string
}

// Open returns a reader of the stage in an input.
func Open(ctx context.Context, in job.Inputs, input string) (*Reader, error) {
	var stored storedInfo
	if err := job.ReadJSON(ctx, in, input, infoFile, &stored); err != nil {
		return nil, err
	}
	if err := checkVersion("stage", input, stored.Version); err != nil {
		return nil, err
	}
	if stored.Tasks < 1 || stored.Classes < 1 && stored.Table == nil {
		return nil, fmt.Errorf("the stage in input %s has %d tasks of %d classes", input, stored.Tasks, stored.Classes)
	}
	return &Reader{Info: stored.Info, in: in, input: input}, nil
}

func (r *Reader) has(file string) bool { return slices.Contains(r.in.Files(r.input), file) }

// CostsByRow reports whether each row has a cost of its own.
func (r *Reader) CostsByRow() bool { return r.has(string(Test) + ".cost.npy") }

// NamesClasses reports whether Scan has anything to visit on a split.
func (r *Reader) NamesClasses(split Split) bool {
	return r.has(probabilitiesFile(split)) || r.has(answersFile(split))
}

// Scan calls visit with the probabilities of each row and task of a split, in order, and checks that
// the split has that many rows. It holds few rows at a time, and p is valid only during the call.
func (r *Reader) Scan(ctx context.Context, split Split, rows int, visit func(row, task int, p []float64)) error {
	if rows == 0 {
		return nil
	}
	name, shape := probabilitiesFile(split), []int{rows, r.Tasks, r.Classes}
	if r.has(answersFile(split)) && !r.has(name) {
		name, shape = answersFile(split), shape[:2]
	}
	file, err := r.in.Open(ctx, r.input, name)
	if err != nil {
		return err
	}
	defer file.Close()
	info, err := file.Stat()
	if err != nil {
		return err
	}
	array, err := npy.NewReader(name+" of input "+r.input, file, info.Size())
	if err != nil {
		return err
	}
	if !slices.Equal(array.Shape, shape) {
		return fault.Final(fmt.Errorf("%s of input %s has shape %v where the data needs %v", name, r.input, array.Shape, shape))
	}
	for cell := 0; cell < rows*r.Tasks; {
		if err := ctx.Err(); err != nil {
			return err
		}
		part, err := array.Next(1 + valuesPerRead/(r.Tasks*r.Classes))
		if err != nil {
			return err
		}
		for p := range slices.Chunk(r.probabilities(part), r.Classes) {
			if slices.ContainsFunc(p, func(v float64) bool { return !(v >= 0 && v <= math.MaxFloat64) }) {
				return fault.Final(fmt.Errorf("row %d in %s of input %s has a probability that is negative, infinite or NaN", cell/r.Tasks, name, r.input))
			}
			visit(cell/r.Tasks, cell%r.Tasks, p)
			cell++
		}
	}
	return nil
}

// probabilities returns the content of some rows, with plain answers made one-hot.
func (r *Reader) probabilities(part *npy.Array) []float64 {
	values := part.Float64s()
	if len(part.Shape) == 3 {
		return values
	}
	p := make([]float64, len(values)*r.Classes)
	for i, answer := range values {
		if answer >= 0 && answer < float64(r.Classes) {
			p[i*r.Classes+int(answer)] = 1
		}
	}
	return p
}

// Outcome reads a split, whatever its source. labels and the result are both rows x tasks.
func (r *Reader) Outcome(ctx context.Context, split Split, labels []int32) (o deferral.Outcome, err error) {
	if len(labels) == 0 {
		return o, nil
	}
	if r.Table == nil || r.Table.Columns.Has(deferral.HasProbabilities) {
		if o, err = r.summarize(ctx, split, labels); err != nil || r.Table == nil {
			return o, err
		}
	}
	o.Columns, o.Unit, o.Signals = r.Table.Columns, r.Table.Unit, make([][]float64, len(r.Table.Signals))
	shape := []int{len(labels) / r.Tasks, r.Tasks}
	for name, column := range storedColumns(split, &o) {
		if r.has(name) {
			array, err := readArray(ctx, r.in, r.input, name, shape)
			if err != nil {
				return o, err
			}
			*column = array.Float64s()
		}
	}
	if o.Answer == nil && r.has(answersFile(split)) {
		array, err := readArray(ctx, r.in, r.input, answersFile(split), shape)
		if err != nil {
			return o, err
		}
		if o.Answer, err = array.Ints(); err != nil {
			return o, err
		}
	}
	if o.Quality == nil {
		for i, answer := range o.Answer {
			o.Quality = append(o.Quality, deferral.Grade(answer, labels[i]))
		}
	}
	if slices.ContainsFunc(append(o.AllSignals(), o.Quality), func(column []float64) bool { return column == nil }) {
		return o, fault.Final(fmt.Errorf("input %s lacks a column of its %s rows", r.input, split))
	}
	return o, nil
}

func (r *Reader) summarize(ctx context.Context, split Split, labels []int32) (deferral.Outcome, error) {
	if int(slices.Max(labels)) >= r.Classes {
		return deferral.Outcome{}, fault.Final(fmt.Errorf("input %s has %d classes, too few for label %d", r.input, r.Classes, slices.Max(labels)))
	}
	o := deferral.NewClassifierOutcome(len(labels))
	if !r.has(probabilitiesFile(split)) {
		o.Columns = deferral.PlainAnswers
	}
	err := r.Scan(ctx, split, len(labels)/r.Tasks, func(row, task int, p []float64) {
		i := row*r.Tasks + task
		o.Set(i, deferral.Summarize(p, labels[i]))
	})
	return o, err
}

func readArray(ctx context.Context, in job.Inputs, input, name string, shape []int) (*npy.Array, error) {
	data, err := in.Read(ctx, input, name)
	if err != nil {
		return nil, err
	}
	array, err := npy.Decode(data)
	if err != nil {
		return nil, fmt.Errorf("reading %s of input %s: %w", name, input, err)
	}
	if !slices.Equal(array.Shape, shape) {
		return nil, fault.Final(fmt.Errorf("%s of input %s has shape %v where the data needs %v", name, input, array.Shape, shape))
	}
	return array, nil
}
