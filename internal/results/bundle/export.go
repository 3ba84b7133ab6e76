package bundle

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"slices"
	"strings"

	"handoff/internal/dataset"
	"handoff/internal/dataset/preprocess"
	"handoff/internal/deferral"
	"handoff/internal/deferral/evaluate"
	"handoff/internal/deferral/stage"
	"handoff/internal/fault"
	"handoff/internal/jobs/job"
	"handoff/internal/nn/train"
	"handoff/internal/pipeline/layout"
	"handoff/internal/version"
)

// Sweep is what exporting needs of a recorded sweep.
type Sweep struct {
	ID    string
	Graph job.Graph
	// Open opens the results with some keys, by name. Its error wraps fs.ErrNotExist if one of them
	// has not finished.
	Open func(ctx context.Context, keys map[string]string) (job.Inputs, error)
}

// open opens one result, under its key.
func (s Sweep) open(ctx context.Context, key string) (job.Inputs, error) {
	return s.Open(ctx, map[string]string{key: key})
}

// exporter builds one bundle.
type exporter struct {
	*Bundle
	selection
	sweep      Sweep
	choice     Choice
	sources    map[string]layout.Source
	evaluation job.Job
	data       *dataset.Data
	models     map[string]string // their names, by the key of their job
	advised    []string          // the rules that were taken on advice
}

var errUnfit = errors.New("the stored evaluation does not fit its settings")

// Export freezes one policy of a sweep for each task. It also returns warnings, the bundle's own among them.
func Export(ctx context.Context, sweep Sweep, choice Choice) (*Bundle, []string, error) {
	e := &exporter{Bundle: &Bundle{files: map[string][]byte{}}, sweep: sweep, choice: choice, models: map[string]string{}}
	err := e.open(ctx)
	if err == nil {
		err = e.build(ctx)
	}
	if errors.Is(err, fs.ErrNotExist) {
		err = fmt.Errorf("the evaluation of this point and seed has not finished; see 'handoff status %s' (%w)", sweep.ID, err)
	}
	if err != nil {
		return nil, nil, err
	}
	if err := e.load(); err != nil {
		return nil, nil, fmt.Errorf("the stored results do not make a bundle: %w", err)
	}
	warnings := e.Warnings()
	if e.has(func(m Model) bool { return m.Kind == layout.Network && m.Precision != train.FP32 }) {
		warnings = append(warnings, "the networks were evaluated in bf16 and what is exported runs in fp32, so an input near the threshold may be decided otherwise")
	}
	return e.Bundle, warnings, nil
}

// open resolves the choice, and reads what describes its data.
func (e *exporter) open(ctx context.Context) error {
	l, err := layout.Decode(e.sweep.Graph.Layout)
	if e.sources = l.Sources; err == nil && l.Sources == nil {
		e.sources, err = impliedSources(e.sweep.Graph)
	}
	if err == nil {
		e.selection, err = choose(ctx, e.sweep, l, e.choice)
	}
	if err != nil {
		return err
	}
	for _, n := range e.sweep.Graph.Nodes {
		if n.Key == e.method.names.Key {
			e.evaluation = n.Job
		}
	}
	in, err := e.sweep.Open(ctx, e.evaluation.Inputs)
	if err != nil {
		return err
	}
	if e.data, err = dataset.Load(ctx, in); err != nil {
		return err
	}
	e.Manifest = Manifest{
		Format: formatName, Version: formatVersion, Classes: e.data.Info.Classes, Tasks: e.data.Info.Tasks,
		Stages: e.method.names.Stages, Table: l.Tables[e.method.names.Key], Models: map[string]Model{},
	}
	e.Preprocessing, err = preprocess.Load(ctx, in)
	return err
}

func (e *exporter) build(ctx context.Context) error {
	var spec evaluate.Spec
	key, result := e.method.names.Key, e.method.result
	in, err := e.sweep.open(ctx, key)
	if err = cmp.Or(err, e.evaluation.Decode(&spec)); err != nil {
		return err
	}
	recipes, err := result.ReadRecipes(ctx, in, key, spec)
	if err != nil {
		return err
	}
	for i, task := range result.Tasks {
		p, err := e.policy(ctx, task, recipes[i])
		if err == nil {
			err = e.addModels(ctx, &p)
		}
		if err != nil {
			return err
		}
		e.Policies = append(e.Policies, p)
	}
	e.Origin = Origin{version.String(), e.sweep.ID, e.sweep.Graph.Name, e.point.Label, e.run.Seed, cmp.Or(e.method.name, strings.Join(e.advised, ",")), e.target}
	if !e.readsExamples() {
		e.Preprocessing = nil
	}
	if !e.routes() {
		e.Table.Text, e.Table.Features = "", nil
	}
	return nil
}

// addModels adds all that a policy's recipe names, and has it name those models instead. Scripts see
// the models' numbers in Summaries, so the order is fixed: stages, scores, and then models of the expert.
func (e *exporter) addModels(ctx context.Context, p *Policy) (err error) {
	inputs := p.Stages
	if len(inputs) != len(e.Stages) {
		return errUnfit
	}
	p.Stages, p.Scorers = make([]string, len(inputs)), slices.Clone(p.Scorers)
	for i, input := range inputs {
		if p.Stages[i], err = e.addModel(ctx, e.evaluation.Inputs[input], "the stage "+e.Stages[i]); err != nil {
			return err
		}
	}
	what := "the score of " + cmp.Or(e.method.name, strings.Join(e.advised, ","))
	for i := range p.Scorers {
		c := &p.Scorers[i]
		if key := e.evaluation.Inputs[c.Stored]; e.sources[key].Kind == layout.Rule {
			c.Stored, err = e.addRule(ctx, key, c.Stage, p.Task)
		} else if c.Stored != "" {
			c.Stored, err = e.addModel(ctx, key, what)
		}
		if err == nil && c.Rejector != "" {
			c.Rejector, err = e.addModel(ctx, e.evaluation.Inputs[c.Rejector], what)
		}
		if err != nil {
			return err
		}
		if c.Rejector != "" && e.Models[p.Stages[c.Stage]].Kind == layout.Imported {
			return fault.Inputf("%s needs both the predictions of %s and the examples, and predict takes one or the other; it cannot be exported",
				e.method.name, e.Stages[c.Stage])
		}
	}
	for i, name := range p.Stages {
		if m, key := e.Models[name], e.sources[e.evaluation.Inputs[inputs[i]]].ExpertModel; key != "" {
			if m.ExpertModel, err = e.addModel(ctx, key, what); err != nil {
				return err
			}
			e.Models[name] = m
		}
	}
	return nil
}

// addModel adds the model whose outcome is the result with a key, unless it is there already, and
// returns its name. what says what it is for.
func (e *exporter) addModel(ctx context.Context, key, what string) (name string, err error) {
	if name, added := e.models[key]; added {
		return name, nil
	}
	source, exportable := e.sources[key]
	if !exportable {
		return "", fault.Inputf("%s cannot be exported: it comes from your own command or files, which a bundle cannot run on a new input", what)
	}
	name = modelName(len(e.models))
	e.models[key] = name
	m := Model{Source: source}
	if m.Weights != "" {
		m.Weights = name + ".safetensors"
		err = cmp.Or(e.copyFile(ctx, m.Weights, source.Weights, stage.WeightsFile), e.readIfThere(ctx, key, train.TemperaturesFile, &m.Temperatures))
	}
	e.Models[name] = m
	return name, err
}

// addRule adds one task's network of a trained rule, and returns its name.
func (e *exporter) addRule(ctx context.Context, key string, stage, task int) (string, error) {
	name := fmt.Sprintf("rule-%d-task-%d", stage, task)
	m := Model{Source: layout.Source{Kind: layout.Rule, Weights: name + ".safetensors"}}
	err := cmp.Or(e.copyFile(ctx, m.Weights, key, train.PosthocWeightsFile(task)), e.readIfThere(ctx, key, train.PosthocInputFile(task), &m.Input))
	m.Input = cmp.Or(m.Input, &deferral.RuleInput{Classes: len(e.Classes)})
	e.Models[name] = m
	return name, err
}

func (e *exporter) copyFile(ctx context.Context, to, key, name string) error {
	in, err := e.sweep.open(ctx, key)
	if err == nil {
		e.files[to], err = in.Read(ctx, key, name)
	}
	return err
}

func (e *exporter) readIfThere(ctx context.Context, key, name string, into any) error {
	in, err := e.sweep.open(ctx, key)
	if err != nil || !slices.Contains(in.Files(key), name) {
		return err
	}
	return job.ReadJSON(ctx, in, key, name, into)
}
