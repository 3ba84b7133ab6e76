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
	if err := job.ReadJSON(ctx, in, input, InfoFile, &stored); err != nil {
		return nil, err
	}
	if err := checkVersion("stage", input, stored.Version); err != nil {
		return nil, err
	}
	if stored.Tasks < 1 || stored.Classes < 1 {
		return nil, fmt.Errorf("the stage in input %s has %d tasks of %d classes", input, stored.Tasks, stored.Classes)
	}
	return &Reader{Info: stored.Info, in: in, input: input}, nil
}

// Scan calls visit with the probabilities of each row and task of a split, in order, and checks that
// the split has that many rows. It holds few rows at a time, and p is valid only during the call.
func (r *Reader) Scan(ctx context.Context, split Split, rows int, visit func(row, task int, p []float64)) error {
	if rows == 0 {
		return nil
	}
	name, shape := probabilitiesFile(split), []int{rows, r.Tasks, r.Classes}
	if slices.Contains(r.in.Files(r.input), answersFile(split)) {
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

// Outputs summarises a split. labels and the result are both rows x tasks.
func (r *Reader) Outputs(ctx context.Context, split Split, labels []int32) ([]deferral.Output, error) {
	if len(labels) > 0 && int(slices.Max(labels)) >= r.Classes {
		return nil, fault.Final(fmt.Errorf("input %s has %d classes, too few for label %d", r.input, r.Classes, slices.Max(labels)))
	}
	outputs := make([]deferral.Output, len(labels))
	err := r.Scan(ctx, split, len(labels)/r.Tasks, func(row, task int, p []float64) {
		i := row*r.Tasks + task
		outputs[i] = deferral.Summarize(p, labels[i])
	})
	return outputs, err
}
