// Package command runs a user's own program as a job: a model, a cascade's rule or a method of learning
// to defer. The program gets its data and gives its outcome through files in one folder, whose layout
// docs/own-code.md specifies.
package command

import (
	"context"
	"errors"
	"fmt"

	"handoff/internal/dataset"
	"handoff/internal/deferral/stage"
	"handoff/internal/fault"
	"handoff/internal/jobs/job"
	"handoff/internal/jobs/workdir"
)

// layoutVersion is the version of the folder's layout, and of the kind of job.
const layoutVersion = 1

// What a job's folder holds.
const (
	jobFile           = "job.json"
	progressFile      = "progress.json"
	inputsFolder      = "inputs"
	outputsFolder     = "outputs"
	checkpointsFolder = "checkpoints"
	// FilesFolder holds the user's files, and is the program's working directory.
	FilesFolder = "files"
	// PythonFolder holds the module handoff.
	PythonFolder = "python"
)

// FolderVariable tells the program where its folder is.
const FolderVariable = "HANDOFF_JOB"

// FilesInput is the input that holds the user's files.
const FilesInput = "files"

// StageInput names the input that holds the outcome of Spec.Stages[i].
func StageInput(i int) string { return fmt.Sprint("stage.", i) }

// Role is the part that a program plays in a sweep.
type Role string

// The roles.
const (
	Model  Role = "model"  // gives probabilities
	Rule   Role = "rule"   // gives scores
	Method Role = "method" // gives both
)

// Spec is the settings of a command job. Its class of device says how many GPUs it has.
type Spec struct {
	Role   Role           `json:"role"`
	Args   []string       `json:"args"`
	Params map[string]any `json:"params,omitempty"`
	Seed   int64          `json:"seed"`

	Specialist *dataset.SpecialistSpec `json:"specialist,omitzero"`
	// TrainRows asks for answers on the training rows too, as an expert needs them.
	TrainRows bool `json:"train_rows,omitzero"`
	// Stages lists those whose outcomes the program may read.
	Stages []Stage `json:"stages,omitempty"`
	// Deciding names the stage that a rule's scores speak for leaving.
	Deciding string `json:"deciding,omitzero"`
}

// Stage is another stage of the sweep, as a program sees it.
type Stage struct {
	Name string `json:"name"`
	// Asked says that the stage has run by the time that the program decides, so that its outputs are
	// known on the calibration and test rows too.
	Asked  bool `json:"asked,omitzero"`
	Expert bool `json:"expert,omitzero"`
}

// Kind implements job.Spec.
func (Spec) Kind() (string, int) { return "command", layoutVersion }

// folder is a job's folder, and what it was made from.
type folder struct {
	Spec
	dir    workdir.Dir
	in     job.Inputs
	data   *dataset.Data
	splits []split
}

// split is some rows that the program is given.
type split struct {
	name string
	dataset.Split
	of       stage.Split
	labelled bool // the program may see the labels
	wanted   bool // it must answer on these rows
}

// Run lays out the job's folder, runs the program in it, and stores what that wrote.
func (s Spec) Run(ctx context.Context, env job.Env) error {
	var place *job.Workplace
	if host, ok := env.(job.Host); ok {
		place = host.Workplace()
	}
	if place == nil || len(s.Args) == 0 {
		return fault.Final(errors.New("the job names no program, or its worker does not allow commands"))
	}
	f, err := s.unpack(ctx, env, workdir.Dir(place.Dir))
	if err != nil {
		return err
	}
	e := &execution{folder: f, env: env, place: place}
	if err := e.run(ctx); err != nil {
		return err
	}
	if err := f.collect(ctx, env); err != nil {
		return err
	}
	return f.recordEnvironment(ctx, env, e.program)
}

// Unpack lays out the folder of a job in dir, for running its program by hand.
func (s Spec) Unpack(ctx context.Context, in job.Inputs, dir string) error {
	_, err := s.unpack(ctx, in, workdir.Dir(dir))
	return err
}

// chooseSplits lists the splits that have rows.
func (s Spec) chooseSplits(data *dataset.Data) (splits []split) {
	whole := s.TrainRows && s.Specialist != nil
	all := []split{
		{"train", s.Specialist.Apply(s.Seed, data.Train), stage.Train, true, s.TrainRows && !whole},
		{"holdout", data.Holdout, stage.Holdout, true, true},
		{"calibration", data.Calibration, stage.Calibration, false, true},
		{"test", data.Test, stage.Test, false, true},
	}
	if whole { // a specialist answers on rows that it does not train on
		all = append(all, split{"whole_train", data.Train, stage.Train, false, true})
	}
	for _, one := range all {
		if one.Len() > 0 {
			splits = append(splits, one)
		}
	}
	return splits
}
