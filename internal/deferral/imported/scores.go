package imported

import (
	"context"
	"crypto/sha256"
	"fmt"
	"math"
	"path/filepath"
	"slices"

	"handoff/internal/dataset"
	"handoff/internal/dataset/fingerprint"
	"handoff/internal/deferral/stage"
	"handoff/internal/fault"
	"handoff/internal/format/npy"
	"handoff/internal/jobs/job"
)

// uploadedScores is the one file of an upload of scores.
const uploadedScores = "scores.npy"

// ScoreFiles is the `scores:` of a rule or a method. Its files have the rows of those of Settings.
type ScoreFiles struct {
	Test  string `yaml:"test" path:"true"`
	Train string `yaml:"train" path:"true"`
}

// ShorthandKey lets one file stand for the whole setting.
func (ScoreFiles) ShorthandKey() string { return "test" }

// Validate asks for the one file that every use needs.
func (s ScoreFiles) Validate() error { return Settings{Test: s.Test}.Validate() }

// Scores reads the file as deferral scores, and returns an upload for each of some deciding stages. A row
// has a score for each task and, within a task, for each stage.
func (f *File) Scores(want Expected, stages int) ([]job.Upload, error) {
	want.scores = true
	f, err := f.fitted(want)
	if err != nil {
		return nil, err
	}
	switch width := want.Tasks * stages; {
	case f.Rows() != want.Rows:
		return nil, fault.Inputf("%s has shape %s, but there are %d %s", f.name, npy.FormatShape(f.shape()), want.Rows, want.RowsOf)
	case f.width() != width && stages > 1:
		return nil, fault.Inputf("%s has %d value(s) in a row, and needs %d, as %d stages decide; or list a file for each",
			f.name, f.width(), width, stages)
	case f.width() != width:
		return nil, fault.Inputf("%s has %d value(s) in a row, and needs %d: one score for each task, and for each of several experts", f.name, f.width(), width)
	}
	columns, seen := make([][]float64, stages), 0
	err = f.scan(1+blockValues/f.width(), func(values []float64) error {
		for _, v := range values {
			if math.IsNaN(v) {
				return fault.Inputf("%s: the score is missing or NaN; -inf means never to defer", f.where(seen/f.width()))
			}
			columns[seen%stages] = append(columns[seen%stages], v)
			seen++
		}
		return nil
	})
	if err != nil {
		return nil, err
	}
	uploads := make([]job.Upload, stages)
	for i, column := range columns {
		data := npy.Encode([]int{want.Rows, want.Tasks}, column)
		uploads[i] = job.Upload{
			Key: fingerprint.Of("upload", uploadVersion, "scores", sha256.Sum256(data)), Label: filepath.Base(f.name),
			Pack: func(ctx context.Context, out job.Outputs) error { return out.Write(ctx, uploadedScores, data) },
		}
	}
	return uploads, f.unchanged()
}

// ScoresSpec is the settings of a job that deals uploaded scores into the splits of one seed. It has the
// inputs of an import job, and leaves out a split whose file it was not given.
type ScoresSpec struct {
	Experts int `json:"experts"` // how many scores a task has: one for each member of a team
}

// Kind implements job.Spec.
func (ScoresSpec) Kind() (string, int) { return "scores", 1 }

// Run writes the scores.
func (s ScoresSpec) Run(ctx context.Context, env job.Env) error {
	data, err := dataset.Load(ctx, env)
	if err != nil {
		return err
	}
	info := stage.ScoresInfo{Tasks: len(data.Info.Tasks) * s.Experts}
	all := slices.Repeat([]float64{math.NaN()}, data.Info.Rows()*info.Tasks) // by row ID
	for input, first := range map[string]int{TrainInput: 0, TestInput: data.Info.TrainRows} {
		if len(env.Files(input)) == 0 {
			continue
		}
		content, err := env.Read(ctx, input, uploadedScores)
		if err != nil {
			return err
		}
		array, err := npy.Decode(content)
		if err != nil {
			return fmt.Errorf("reading the %s scores: %w", input, err)
		}
		copy(all[first*info.Tasks:], array.Float64s())
	}
	for _, split := range []stage.Split{stage.Holdout, stage.Calibration, stage.Test} {
		var scores []float64
		for _, id := range data.Splits()[string(split)].Rows {
			scores = append(scores, all[int(id)*info.Tasks:][:info.Tasks]...)
		}
		if len(scores) == 0 || split != stage.Test && math.IsNaN(scores[0]) {
			continue
		}
		if err := stage.WriteScores(ctx, env, split, info, scores); err != nil {
			return err
		}
	}
	return stage.WriteScoresInfo(ctx, env, info)
}
