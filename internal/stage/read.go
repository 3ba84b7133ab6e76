package stage

import (
	"bufio"
	"context"
	"encoding/binary"
	"fmt"
	"io"
	"math"
	"slices"
	"strings"

	npyio "codeberg.org/sbinet/npyio/npy"

	"handoff/internal/deferral"
	"handoff/internal/fault"
	"handoff/internal/job"
)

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
// the split has that many rows. It holds one row at a time, so p is valid only during the call.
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
	if err := r.scan(ctx, bufio.NewReaderSize(file, 1<<18), shape, visit); err != nil {
		return fmt.Errorf("reading %s of input %s: %w", name, r.input, err)
	}
	return nil
}

func (r *Reader) scan(ctx context.Context, file io.Reader, shape []int, visit func(row, task int, p []float64)) error {
	array, err := npyio.NewReader(file)
	if err != nil {
		return err
	}
	header := array.Header.Descr
	if !slices.Equal(header.Shape, shape) {
		return fault.Final(fmt.Errorf("it has shape %v where the data needs %v", header.Shape, shape))
	}
	size, decode := r.decoder(strings.Trim(header.Type, "'"))
	if decode == nil {
		return fault.Final(fmt.Errorf("it has elements of type %s", header.Type))
	}
	raw, p := make([]byte, size), make([]float64, r.Classes)
	for row := range shape[0] {
		if row%1024 == 0 && ctx.Err() != nil {
			return ctx.Err()
		}
		for task := range r.Tasks {
			if _, err := io.ReadFull(file, raw); err != nil {
				return err
			}
			decode(p, raw)
			if slices.ContainsFunc(p, func(v float64) bool { return !(v >= 0 && v <= math.MaxFloat64) }) {
				return fault.Final(fmt.Errorf("row %d has a probability that is negative, infinite or NaN", row))
			}
			visit(row, task, p)
		}
	}
	return nil
}

// decoder returns how many bytes one task of one row takes, and how to turn them into probabilities.
func (r *Reader) decoder(elementType string) (int, func(p []float64, raw []byte)) {
	switch elementType {
	case "<f4":
		return 4 * r.Classes, func(p []float64, raw []byte) {
			for i := range p {
				p[i] = float64(math.Float32frombits(binary.LittleEndian.Uint32(raw[4*i:])))
			}
		}
	case "<f8":
		return 8 * r.Classes, func(p []float64, raw []byte) {
			for i := range p {
				p[i] = math.Float64frombits(binary.LittleEndian.Uint64(raw[8*i:]))
			}
		}
	case "<i4":
		return 4, func(p []float64, raw []byte) {
			clear(p)
			if answer := int32(binary.LittleEndian.Uint32(raw)); answer >= 0 && int(answer) < len(p) {
				p[answer] = 1
			}
		}
	}
	return 0, nil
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
