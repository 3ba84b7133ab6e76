package planner

import (
	"encoding/json"
	"fmt"
	"maps"
	"strconv"
	"strings"

	"handoff/internal/dataset"
	"handoff/internal/dataset/fingerprint"
	"handoff/internal/deferral"
	"handoff/internal/fault"
	"handoff/internal/jobs/command"
	"handoff/internal/jobs/job"
	"handoff/internal/pipeline/config"
	"handoff/internal/pipeline/layout"
)

func init() {
	sources[config.CommandSource] = func(r *run, name string) stageSource { return commandSource{r, name} }
}

// commandSource is a model that the user's own program trains and runs.
type commandSource struct {
	*run
	name string
}

func (commandSource) columns() deferral.Columns { return deferral.Classifier }

func (s commandSource) plan(trainRows bool) (planned, error) {
	specialist, err := s.specialist(s.name)
	if err != nil {
		return planned{}, err
	}
	spec := command.Spec{Role: command.Model, Specialist: specialist, TrainRows: trainRows}
	key, err := s.addCommand("models."+s.name, s.name, &s.Models[s.name].Program, spec, nil)
	s.record(layout.Model{Name: s.name, Stage: key, PerSeed: true})
	s.exportable[key] = layout.Source{Kind: layout.Imported} // the user runs the model, and brings its probabilities
	return planned{stage: key}, err
}

// specialist returns the choice of a model's training rows.
func (r *run) specialist(model string) (*dataset.SpecialistSpec, error) {
	spec, err := r.Models[model].Data.Specialist.Resolve(r.info)
	return spec, fault.Under("models."+model+".data.specialist", err)
}

// addCommand adds the job of the program written at key. stages holds the job of each of spec.Stages.
func (r *run) addCommand(key, what string, p *config.Program, spec command.Spec, stages []string) (string, error) {
	if spec.Role != command.Rule && len(r.info.Classes) == 0 && !r.info.Placeholder {
		return "", fault.Setting(key, "gives probabilities, and the data has no classes; name its label column")
	}
	files, err := r.programFiles(p)
	if err != nil {
		return "", fault.Under(key, err)
	}
	inputs := map[string]string{}
	if files.Key != "" {
		inputs[command.FilesInput] = r.builder.AddUpload(files)
	}
	if r.log != nil && r.log.texts != nil {
		inputs[command.TextsInput] = r.builder.AddUpload(*r.log.texts)
	}
	if r.log != nil && r.log.inputs != nil && r.log.shared.Features != nil {
		inputs[command.FeaturesInput] = r.builder.AddUpload(*r.log.inputs)
	}
	for i, stage := range stages {
		inputs[command.StageInput(i)] = stage
	}
	spec.Args, spec.Seed = p.Command, r.seed
	spec.Params, _ = keepFloats(p.Params).(map[string]any)
	return r.add(what, spec, job.CommandOn(p.GPUs), dataset.Examples, inputs), nil
}

// programFiles reads a program's files, once for a sweep.
func (r *run) programFiles(p *config.Program) (job.Upload, error) {
	key := fingerprint.Of(p.Command, p.Files)
	if upload, done := r.programs[key]; done {
		return upload, nil
	}
	files, err := command.FindFiles(r.FilesFrom, p.Files)
	if err != nil {
		return job.Upload{}, fault.Under("files", err)
	}
	for _, arg := range p.Command {
		if files.Lacks(arg) {
			r.warn("a command names %s, which is not among its files, so it will not find that", arg)
		}
	}
	r.programs[key], err = files.Upload()
	return r.programs[key], fault.Under("files", err)
}

// keepFloats returns a value whose JSON has 1.0 where the config did, as Python tells that from 1.
func keepFloats(value any) any {
	switch v := value.(type) {
	case float64:
		if text := strconv.FormatFloat(v, 'g', -1, 64); strings.Trim(text, "-0123456789") == "" {
			return json.Number(fmt.Sprint(text, ".0"))
		}
	case []any:
		items := make([]any, len(v))
		for i := range v {
			items[i] = keepFloats(v[i])
		}
		return items
	case map[string]any:
		entries := maps.Clone(v)
		for name := range entries {
			entries[name] = keepFloats(v[name])
		}
		return entries
	}
	return value
}
