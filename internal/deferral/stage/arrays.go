package stage

import (
	"context"
	"slices"

	"handoff/internal/deferral"
	"handoff/internal/format/npy"
	"handoff/internal/jobs/job"
)

// Covers reports whether the stage has an outcome on a split.
func (r *Reader) Covers(split Split) bool {
	return r.NamesClasses(split) || r.has(string(split)+".quality.npy")
}

// HasScores reports whether the scores in an input cover a split. A user's file may cover only some.
func HasScores(in job.Inputs, input string, split Split) bool {
	return slices.Contains(in.Files(input), scoresFile(split))
}

// HasProbabilities reports whether the stage has more than plain answers on a split.
func (r *Reader) HasProbabilities(split Split) bool { return r.has(probabilitiesFile(split)) }

// shape is that of an array for users, in which a single task has no axis.
func (r *Reader) shape(rows int, last ...int) []int {
	if r.Tasks == 1 {
		return append([]int{rows}, last...)
	}
	return append([]int{rows, r.Tasks}, last...)
}

// ProbabilitiesFile returns a split's probabilities as a .npy file for users. The values are in single
// precision unless that would change one.
func (r *Reader) ProbabilitiesFile(ctx context.Context, split Split, rows int) ([]byte, error) {
	var wide []float64
	err := r.Scan(ctx, split, rows, func(row, task int, p []float64) {
		if row == 0 && task == 0 { // the file has proved to be this large
			wide = make([]float64, 0, rows*r.Tasks*len(p))
		}
		wide = append(wide, p...)
	})
	if err != nil {
		return nil, err
	}
	if narrow, exact := npy.Narrow(wide); exact {
		return npy.Encode(r.shape(rows, r.Classes), narrow), nil
	}
	return npy.Encode(r.shape(rows, r.Classes), wide), nil
}

// ColumnFiles returns the other columns of a split as .npy files for users, by name: answer, quality,
// confidence, cost and signals, as far as the stage has them. labels is rows x tasks.
func (r *Reader) ColumnFiles(ctx context.Context, split Split, labels []int32) (map[string][]byte, error) {
	o, err := r.Outcome(ctx, split, labels)
	if err != nil {
		return nil, err
	}
	rows, files := len(labels)/r.Tasks, map[string][]byte{}
	if !o.Columns.Has(deferral.HasConfidence) {
		o.Confidence = nil
	}
	for name, column := range map[string][]float64{"quality": o.Quality, "confidence": o.Confidence, "cost": o.Cost} {
		if column != nil {
			files[name] = npy.Encode(r.shape(rows), column)
		}
	}
	if o.Answer != nil {
		files["answer"] = npy.Encode(r.shape(rows), npy.Int64s(o.Answer))
	}
	if len(o.Signals) > 0 {
		files["signals"] = npy.Encode(r.shape(rows, len(o.Signals)), npy.Stack(o.Signals))
	}
	return files, nil
}
