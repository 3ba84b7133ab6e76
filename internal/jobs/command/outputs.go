package command

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"math"
	"os"
	"path"
	"slices"

	"gonum.org/v1/gonum/floats"

	"handoff/internal/deferral/stage"
	"handoff/internal/fault"
	"handoff/internal/format/npy"
	"handoff/internal/jobs/job"
)

// sumTolerance lets probabilities through that were computed in half precision.
const sumTolerance = 0.05

// choices returns how many scores a row has for a task: a method gives one for each expert.
func (s Spec) choices() int {
	if s.Role != Method {
		return 1
	}
	return len(slices.DeleteFunc(slices.Clone(s.Stages), func(other Stage) bool { return !other.Expert }))
}

// collect checks what the program wrote, and stores it as a stage, a set of scores or both.
func (f *folder) collect(ctx context.Context, out job.Outputs) (err error) {
	tasks := len(f.data.Info.Tasks)
	info, scores := stage.Info{Tasks: tasks, Classes: len(f.data.Info.Classes)}, stage.ScoresInfo{Tasks: tasks * f.choices()}
	for _, s := range f.splits {
		if s.wanted && f.Role != Rule {
			err = f.collectProbabilities(ctx, out, s, info)
		}
		if s.wanted && f.Role != Model && err == nil {
			err = f.collectScores(ctx, out, s, scores)
		}
		if err != nil {
			return err
		}
	}
	if f.Role != Rule {
		err = stage.WriteInfo(ctx, out, info)
	}
	if f.Role != Model && err == nil {
		err = stage.WriteScoresInfo(ctx, out, scores)
	}
	return err
}

// unfit is the error of a program that ended well and did not keep the contract. It would do so again.
func unfit(format string, args ...any) error {
	return fault.Final(fmt.Errorf("the command "+format, args...))
}

func (s split) output(what string) string { return path.Join(outputsFolder, s.name+"."+what+".npy") }

func (f *folder) wrote(s split, what string) bool {
	_, err := os.Stat(f.dir.Path(s.output(what)))
	return !errors.Is(err, fs.ErrNotExist)
}

// readOutput returns an array of a split, which has this shape and no NaN.
func (f *folder) readOutput(s split, what string, shape []int) (values []float64, err error) {
	if !f.wrote(s, what) {
		return nil, unfit("wrote no %s for the %s rows; call job.write(%[2]q, %[1]s=...), or save %[3]s", what, s.name, s.output(what))
	}
	r, err := npy.Open(f.dir.Path(s.output(what)))
	if err != nil {
		return nil, unfit("wrote %s that cannot be read: %v", what, err)
	}
	defer r.Close()
	if r.IsText() {
		return nil, unfit("wrote text as the %s of the %s rows", what, s.name)
	}
	if !slices.Equal(r.Shape, shape) && !slices.Equal(r.Shape, append(slices.Clone(shape), 1)) {
		return nil, unfit("wrote %s of shape %s for the %s rows, which need shape %s", what, npy.FormatShape(r.Shape), s.name, npy.FormatShape(shape))
	}
	array, err := r.Next(s.Len())
	if err != nil {
		return nil, unfit("wrote %s that cannot be read: %v", what, err)
	}
	values = array.Float64s()
	if i := slices.IndexFunc(values, math.IsNaN); i >= 0 {
		return nil, unfit("wrote NaN in the %s of %s row %d", what, s.name, i/(len(values)/s.Len()))
	}
	return values, nil
}

func (f *folder) collectScores(ctx context.Context, out job.Outputs, s split, info stage.ScoresInfo) error {
	shape := f.data.Info.Shape(s.Len())
	if f.choices() > 1 {
		shape = append(shape, f.choices())
	}
	scores, err := f.readOutput(s, "score", shape)
	if err != nil {
		return err
	}
	return stage.WriteScores(ctx, out, s.of, info, scores)
}

func (f *folder) collectProbabilities(ctx context.Context, out job.Outputs, s split, info stage.Info) error {
	what, normalize := "probabilities", checkProbabilities
	if f.wrote(s, "logits") {
		if f.wrote(s, what) {
			return unfit("wrote both probabilities and logits for the %s rows", s.name)
		}
		what, normalize = "logits", softmax
	}
	p, err := f.readOutput(s, what, append(f.data.Info.Shape(s.Len()), info.Classes))
	if err != nil {
		return err
	}
	for cell := range s.Len() * info.Tasks {
		if problem := normalize(p[cell*info.Classes:][:info.Classes]); problem != "" {
			return unfit("wrote %s for %s row %d %s", what, s.name, cell/info.Tasks, problem)
		}
	}
	if narrow, exact := npy.Narrow(p); exact {
		return stage.WriteProbabilities(ctx, out, s.of, info, narrow)
	}
	return stage.WriteProbabilities(ctx, out, s.of, info, p)
}

// checkProbabilities does not scale them to sum to 1, which would break ties that the model has.
func checkProbabilities(p []float64) (problem string) {
	switch sum := floats.Sum(p); {
	case slices.Min(p) < 0:
		return "that are negative; write logits as logits"
	case !(math.Abs(sum-1) <= sumTolerance):
		return fmt.Sprintf("that sum to %.4g; write logits as logits", sum)
	}
	return ""
}

// softmax works in place, and in double precision so that confidences near 1 do not tie.
func softmax(logits []float64) (problem string) {
	highest := slices.Max(logits)
	if math.IsInf(highest, 0) {
		return "whose largest is infinite"
	}
	for class, v := range logits {
		logits[class] = math.Exp(v - highest)
	}
	sum := floats.Sum(logits)
	for class := range logits {
		logits[class] /= sum
	}
	return ""
}
