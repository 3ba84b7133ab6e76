package stage

import (
	"context"
	"fmt"
	"slices"

	"handoff/internal/deferral"
	"handoff/internal/format/npy"
	"handoff/internal/jobs/job"
)

// The files that hold deferral.Inputs. The words of all rows lie end to end.
const (
	wordsFile    = "words.npy"
	lengthsFile  = "lengths.npy"
	featuresFile = "features.npy"
)

// WriteInputs stores what a rule may route on, for every row of the data in the order of their IDs.
func WriteInputs(ctx context.Context, out job.Outputs, in *deferral.Inputs) error {
	if in.Features != nil {
		if err := writeRows(ctx, out, featuresFile, slices.Concat(in.Features...), len(in.Features[0])); err != nil {
			return err
		}
	}
	if in.Words == nil {
		return nil
	}
	lengths := make([]int32, len(in.Words))
	for row, words := range in.Words {
		lengths[row] = int32(len(words))
	}
	if err := writeRows(ctx, out, lengthsFile, lengths); err != nil {
		return err
	}
	return writeRows(ctx, out, wordsFile, slices.Concat(in.Words...))
}

// ReadInputs reads what WriteInputs wrote for data with so many rows.
func ReadInputs(ctx context.Context, in job.Inputs, input string, rows int) (*deferral.Inputs, error) {
	arrays := map[string]*npy.Array{}
	for _, name := range in.Files(input) {
		data, err := in.Read(ctx, input, name)
		if err != nil {
			return nil, err
		}
		if arrays[name], err = npy.Decode(data); err != nil {
			return nil, fmt.Errorf("reading %s of input %s: %w", name, input, err)
		}
	}
	inputs, unfit := &deferral.Inputs{}, fmt.Errorf("input %s does not describe the data's %d rows", input, rows)
	if a := arrays[featuresFile]; a != nil && a.Len() >= rows {
		inputs.Features = slices.Collect(slices.Chunk(a.Float32s(), a.Len()/rows))
	}
	if arrays[wordsFile] != nil && arrays[lengthsFile] != nil {
		words, err := arrays[wordsFile].Ints()
		if err != nil {
			return nil, err
		}
		for _, length := range arrays[lengthsFile].Float64s() {
			if length < 0 || int(length) > len(words) {
				return nil, unfit
			}
			inputs.Words, words = append(inputs.Words, words[:int(length)]), words[int(length):]
		}
	}
	if inputs.Len() != rows {
		return nil, unfit
	}
	return inputs, nil
}
