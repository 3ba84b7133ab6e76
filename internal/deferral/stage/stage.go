// Package stage defines the stored form of a stage's outcome, which every source writes, and of a
// rule's deferral scores. One result may hold both.
//
// Rows are in the order of the split that they belong to.
package stage

import (
	"context"
	"fmt"
	"io"

	"handoff/internal/deferral"
	"handoff/internal/format/npy"
	"handoff/internal/jobs/job"
)

// version is the version of the stored form of stages and scores.
const version = 1

// Split names a set of rows. Evaluation reads each of Holdout, Calibration and Test that has rows.
type Split string

// The splits.
const (
	Train       Split = "train"
	Holdout     Split = "holdout"
	Calibration Split = "calibration"
	Test        Split = "test"
)

// infoFile holds a stage's Info.
const infoFile = "stage.json"

// Info describes a stage.
type Info struct {
	Tasks   int     `json:"tasks"`
	Classes int     `json:"classes"`       // 0 if the stage names none
	Cost    float64 `json:"cost,omitzero"` // of one example, in multiply-adds unless given; 0 if unknown

	// Table describes a stage that WriteOutcome wrote. The others have probabilities or plain answers alone.
	Table *Table `json:"table,omitzero"`
}

// Table describes the columns of a stage that has more, or less, than probabilities.
type Table struct {
	Columns deferral.Columns `json:"columns"`
	Unit    deferral.Unit    `json:"unit,omitzero"`     // of the confidence
	Signals []string         `json:"signals,omitempty"` // the names of the further ones
}

type storedInfo struct {
	Version int `json:"version"`
	Info
}

func probabilitiesFile(split Split) string { return string(split) + ".probabilities.npy" }
func answersFile(split Split) string       { return string(split) + ".answers.npy" }

// WriteInfo adds the description of a stage to a job's result. Every stage needs it.
func WriteInfo(ctx context.Context, out job.Outputs, info Info) error {
	return job.WriteJSON(ctx, out, infoFile, storedInfo{Version: version, Info: info})
}

// WriteProbabilities adds a split's probabilities, rows x tasks x classes, to a job's result. They
// keep their width: narrowing imported float64 values would create ties.
func WriteProbabilities[T float32 | float64](ctx context.Context, out job.Outputs, split Split, info Info, p []T) error {
	return writeRows(ctx, out, probabilitiesFile(split), p, info.Tasks, info.Classes)
}

// WriteAnswers is WriteProbabilities for a stage that gives plain answers, rows x tasks, such as an
// expert. They are read as one-hot probabilities; -1, for no answer, as all zeros.
func WriteAnswers(ctx context.Context, out job.Outputs, split Split, info Info, answers []int32) error {
	return writeRows(ctx, out, answersFile(split), answers, info.Tasks)
}

// WriteOutcome adds the quality, cost, answers, confidence and signals of a split to a job's result,
// as far as the outcome has them. Each is rows x tasks, and info needs its Table. Without a quality the
// answers are graded against the labels. Probabilities, if there are any, go through WriteProbabilities.
func WriteOutcome(ctx context.Context, out job.Outputs, split Split, info Info, o deferral.Outcome) error {
	for name, column := range storedColumns(split, &o) {
		if *column == nil {
			continue
		}
		if err := writeRows(ctx, out, name, *column, info.Tasks); err != nil {
			return err
		}
	}
	if o.Answer == nil {
		return nil
	}
	return WriteAnswers(ctx, out, split, info, o.Answer)
}

// storedColumns returns an outcome's columns of numbers, by file.
func storedColumns(split Split, o *deferral.Outcome) map[string]*[]float64 {
	file := func(name string) string { return string(split) + "." + name + ".npy" }
	columns := map[string]*[]float64{file("quality"): &o.Quality, file("cost"): &o.Cost, file("confidence"): &o.Confidence}
	for i := range o.Signals {
		columns[file(fmt.Sprint("signal-", i))] = &o.Signals[i]
	}
	return columns
}

func writeRows[T float32 | float64 | int32](ctx context.Context, out job.Outputs, name string, values []T, row ...int) error {
	width := 1
	for _, n := range row {
		width *= n
	}
	if width <= 0 || len(values)%width != 0 {
		return fmt.Errorf("writing %s: %d values do not make rows of shape %v", name, len(values), row)
	}
	return out.Stream(ctx, name, func(w io.Writer) error { return npy.Write(w, append([]int{len(values) / width}, row...), values) })
}

func checkVersion(what, input string, got int) error {
	if got != version {
		return fmt.Errorf("the %s in input %s has version %d, and this release reads version %d", what, input, got, version)
	}
	return nil
}
