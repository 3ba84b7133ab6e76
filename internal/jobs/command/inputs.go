package command

import (
	"context"
	"encoding/json"
	"fmt"
	"io/fs"
	"os"
	"path"

	"handoff/internal/dataset"
	"handoff/internal/deferral/stage"
	"handoff/internal/format/npy"
	"handoff/internal/jobs/job"
	"handoff/internal/jobs/workdir"
	"handoff/python"
)

// description is the content of jobFile.
type description struct {
	Version  int            `json:"version"`
	Role     Role           `json:"role"`
	Seed     int64          `json:"seed"`
	Params   map[string]any `json:"params"`
	Classes  []string       `json:"classes"`
	Tasks    []string       `json:"tasks"`
	Input    dataset.Input  `json:"input"`
	Rows     map[string]int `json:"rows"` // by split
	Wanted   []string       `json:"wanted"`
	Stages   []Stage        `json:"stages"`
	Deciding string         `json:"deciding,omitzero"`
}

func (s Spec) unpack(ctx context.Context, in job.Inputs, dir workdir.Dir) (*folder, error) {
	data, err := dataset.Load(ctx, in)
	if err != nil {
		return nil, err
	}
	f := &folder{Spec: s, dir: dir, in: in, data: data, splits: s.chooseSplits(data)}
	for _, name := range []string{FilesFolder, outputsFolder, checkpointsFolder} {
		if err := os.MkdirAll(dir.Path(name), 0o700); err != nil {
			return nil, err
		}
	}
	for _, step := range []func(context.Context) error{f.writeFiles, f.writeModule, f.writeExamples, f.writeColumns, f.describe} {
		if err := step(ctx); err != nil {
			return nil, fmt.Errorf("laying out the command's folder: %w", err)
		}
	}
	return f, nil
}

func (f *folder) describe(context.Context) error {
	d := description{
		Version: layoutVersion, Role: f.Role, Seed: f.Seed, Params: f.Params, Deciding: f.Deciding,
		Classes: append([]string{}, f.data.Info.Classes...), Tasks: f.data.Info.Tasks, Input: f.data.Info.Input,
		Rows: map[string]int{}, Stages: append([]Stage{}, f.Stages...),
	}
	if d.Params == nil {
		d.Params = map[string]any{}
	}
	for _, s := range f.splits {
		if d.Rows[s.name] = s.Len(); s.wanted {
			d.Wanted = append(d.Wanted, s.name)
		}
	}
	text, err := json.MarshalIndent(d, "", "  ")
	if err != nil {
		return err
	}
	return f.dir.Write(jobFile, append(text, '\n'))
}

func (f *folder) writeModule(context.Context) error {
	return fs.WalkDir(python.Module(), ".", func(name string, entry fs.DirEntry, err error) error {
		if err != nil || entry.IsDir() {
			return err
		}
		text, err := fs.ReadFile(python.Module(), name)
		if err != nil {
			return err
		}
		return f.dir.Write(path.Join(PythonFolder, name), text)
	})
}

// file returns the name of one of the split's files.
func (s split) file(names ...string) string {
	return path.Join(inputsFolder, s.name, path.Join(names...))
}

// writeColumns writes all that the program may know of each split, but for the examples.
func (f *folder) writeColumns(ctx context.Context) error {
	info := f.data.Info
	for _, s := range f.splits {
		files := map[string][]byte{s.file("rows.npy"): npy.Encode([]int{s.Len()}, info.FileRows(s.Rows))}
		if s.labelled && len(info.Classes) > 0 {
			files[s.file("y.npy")] = npy.Encode(info.Shape(s.Len()), npy.Int64s(s.Labels))
		}
		for i, other := range f.Stages {
			columns, err := f.stageColumns(ctx, StageInput(i), other, s)
			if err != nil {
				return err
			}
			for name, content := range columns {
				files[s.file(fmt.Sprint("stage-", i), name+".npy")] = content
			}
		}
		for name, content := range files {
			if err := f.dir.Write(name, content); err != nil {
				return err
			}
		}
	}
	return nil
}

// stageColumns returns the files of what the program may know of a stage's outcome on a split.
func (f *folder) stageColumns(ctx context.Context, input string, other Stage, s split) (map[string][]byte, error) {
	reader, err := stage.Open(ctx, f.in, input)
	// A good expert's answers, or a later stage's, are as good as the labels.
	if err != nil || !reader.Covers(s.of) || !s.labelled && !other.Asked {
		return nil, err
	}
	files, err := reader.ColumnFiles(ctx, s.of, s.Labels)
	if !s.labelled {
		delete(files, "quality")
	}
	if err == nil && reader.HasProbabilities(s.of) {
		files["probabilities"], err = reader.ProbabilitiesFile(ctx, s.of, s.Len())
	}
	return files, err
}
