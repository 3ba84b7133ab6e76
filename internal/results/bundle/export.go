package bundle

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"slices"

	"handoff/internal/dataset"
	"handoff/internal/dataset/preprocess"
	"handoff/internal/deferral/evaluate"
	"handoff/internal/deferral/expert"
	"handoff/internal/deferral/imported"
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

// exporter builds one bundle.
type exporter struct {
	*Bundle
	selection
	sweep  Sweep
	jobs   map[string]job.Job // by key
	models map[string]int     // by the key of their stage
	// rounded says that a network was evaluated at less than the precision that predicting uses.
	rounded bool
}

var errUnfit = errors.New("the stored evaluation does not fit its settings")

// Export freezes one method of a sweep. It also returns warnings, the bundle's own among them.
func Export(ctx context.Context, sweep Sweep, choice Choice) (*Bundle, []string, error) {
	l, err := layout.Decode(sweep.Graph.Layout)
	if err != nil {
		return nil, nil, err
	}
	e := &exporter{Bundle: &Bundle{files: map[string][]byte{}}, sweep: sweep, jobs: map[string]job.Job{}, models: map[string]int{}}
	for _, n := range sweep.Graph.Nodes {
		e.jobs[n.Key] = n.Job
	}
	if e.selection, err = choose(l, e.jobs, choice); err != nil {
		return nil, nil, err
	}
	e.Format, e.Version = formatName, formatVersion
	e.Origin = Origin{version.String(), sweep.ID, sweep.Graph.Name, e.point.Label, e.run.Seed, e.method.name, e.target}
	err = e.build(ctx, choice.Threshold)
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
	if e.rounded {
		warnings = append(warnings, "the networks were evaluated in bf16 and predict runs in fp32, so an input near the threshold may be decided otherwise")
	}
	return e.Bundle, warnings, nil
}

func (e *exporter) build(ctx context.Context, threshold *float64) error {
	key := e.method.names.Key
	in, err := e.open(ctx, key)
	if err != nil {
		return err
	}
	result, err := evaluate.ReadResult(ctx, in, key)
	if err != nil {
		return err
	}
	if err := e.describeData(ctx); err != nil {
		return err
	}
	for _, task := range result.Tasks {
		if e.method.index >= len(task.Methods) {
			return errUnfit
		}
		outcome := task.Methods[e.method.index]
		policy := Policy{Task: slices.Index(e.Tasks, task.Name)}
		if err := e.setThreshold(&policy, outcome, threshold); err != nil {
			return err
		}
		if e.method.spec.Cascade != nil {
			policy.Stages, err = e.cascadeStages(ctx, policy.Task)
		} else {
			policy.Stages, err = e.deferStages(ctx, outcome.Candidate)
		}
		if err != nil {
			return err
		}
		e.Policies = append(e.Policies, policy)
	}
	if !slices.ContainsFunc(e.Models, func(m Model) bool { return m.Kind == networkKind }) {
		e.Preprocessing = nil
	}
	return nil
}

func (e *exporter) describeData(ctx context.Context) error {
	in, err := e.sweep.Open(ctx, e.run.Data)
	if err != nil {
		return err
	}
	data, err := dataset.Load(ctx, in)
	if err != nil {
		return err
	}
	e.Classes, e.Tasks = data.Info.Classes, data.Info.Tasks
	e.Preprocessing, err = preprocess.Load(ctx, in)
	return err
}

func (e *exporter) setThreshold(p *Policy, outcome evaluate.Outcome, given *float64) error {
	switch e.target {
	case givenThreshold:
		p.Threshold, p.TestDeferralRate, p.TestAccuracy = evaluate.Number(*given), evaluate.Undefined(), evaluate.Undefined()
	case ownThreshold:
		if p.Threshold = outcome.Threshold; !p.Threshold.Defined() {
			return fault.Inputf("%s has no threshold of its own, as there were no held-out rows to tune one on; give --threshold", e.method.name)
		}
		p.TestDeferralRate, p.TestAccuracy = 1-outcome.Value(evaluate.MetricCoverage), outcome.Value(evaluate.MetricSystemAccuracy)
	default:
		at := slices.IndexFunc(outcome.Points, func(point evaluate.OperatingPoint) bool { return point.Target.String() == e.target })
		if at < 0 {
			return errUnfit
		}
		point := outcome.Points[at]
		p.Threshold, p.TestDeferralRate, p.TestAccuracy = point.Threshold, point.Test.Rate, point.Test.Accuracy
		if point.Target.Cost == nil {
			p.Certified = &point.Certified
		}
	}
	return nil
}

// keyOf returns the key of one of the evaluation's inputs.
func (e *exporter) keyOf(input string) string { return e.jobs[e.method.names.Key].Inputs[input] }

func (e *exporter) cascadeStages(ctx context.Context, task int) ([]Stage, error) {
	cascade := e.method.spec.Cascade
	rule := cascade.Rules[e.method.index]
	stages := make([]Stage, len(cascade.Stages))
	for depth, evaluated := range cascade.Stages {
		s := &stages[depth]
		s.Name = e.method.names.Stages[depth]
		var err error
		if s.Model, err = e.model(ctx, e.keyOf(evaluated.Input)); err != nil || depth == len(stages)-1 {
			return stages, err
		}
		s.Score = &Score{Rule: rule.Name}
		if depth < len(rule.Scores) {
			s.Score.RuleWeights = fmt.Sprintf("rule-%d-task-%d.safetensors", depth, task)
			if err := e.copyFile(ctx, s.Score.RuleWeights, e.keyOf(rule.Scores[depth]), train.PosthocWeightsFile(task)); err != nil {
				return nil, err
			}
		}
	}
	return stages, nil
}

func (e *exporter) deferStages(ctx context.Context, chosen int) ([]Stage, error) {
	d := e.method.spec.Defer
	candidates := d.Methods[e.method.index].Candidates
	if chosen < 0 || chosen >= len(candidates) {
		return nil, errUnfit
	}
	c := candidates[chosen]
	if c.Scores != "" && c.Scores != c.Classifier {
		return nil, errUnfit
	}
	first := Stage{Name: e.method.names.Stages[0], Score: &Score{Own: c.Scores != "", MinusConfidence: c.MinusConfidence}}
	last := Stage{Name: expertKind}
	var errs [4]error
	first.Model, errs[0] = e.model(ctx, e.keyOf(c.Classifier))
	last.Model, errs[1] = e.model(ctx, e.keyOf(d.Expert.Input))
	first.Score.Rejector, errs[2] = e.helper(ctx, e.keyOf(c.Rejector))
	first.Score.ExpertModel, errs[3] = e.helper(ctx, e.jobs[e.keyOf(c.Classifier)].Inputs[train.ExpertModelInput])
	if err := cmp.Or(errs[:]...); err != nil {
		return nil, err
	}
	if e.kindOf(first.Model) == importedKind && first.Score.Rejector != nil {
		return nil, fault.Inputf("%s needs both the predictions of %s and the examples, and predict takes one or the other; it cannot be exported",
			e.method.name, first.Name)
	}
	return []Stage{first, last}, nil
}

// helper is model for a key that may be empty.
func (e *exporter) helper(ctx context.Context, key string) (*int, error) {
	if key == "" {
		return nil, nil
	}
	index, err := e.model(ctx, key)
	return &index, err
}

// model adds the model whose answers are the result with a key, unless it is there already.
func (e *exporter) model(ctx context.Context, key string) (int, error) {
	if index, ok := e.models[key]; ok {
		return index, nil
	}
	index, j := len(e.Models), e.jobs[key]
	m := Model{Kind: expertKind}
	var err error
	switch j.Kind {
	case kindOfJob(train.ExtractSpec{}):
		m, err = e.network(ctx, key, fmt.Sprintf("model-%d.safetensors", index))
	case kindOfJob(imported.Spec{}):
		var spec imported.Spec
		err = j.Decode(&spec)
		m = Model{Kind: importedKind, Form: cmp.Or(spec.Test, spec.Train)}
	case kindOfJob(expert.Spec{}):
	default:
		err = errUnfit
	}
	e.models[key], e.Models = index, append(e.Models, m)
	return index, err
}

func kindOfJob(spec job.Spec) string {
	name, _ := spec.Kind()
	return name
}

// network describes the network that an extract job ran, and copies its weights into a file.
func (e *exporter) network(ctx context.Context, key, file string) (Model, error) {
	var spec train.ExtractSpec
	m := Model{Kind: networkKind, Weights: file, Loss: &spec.Loss}
	if err := e.jobs[key].Decode(&spec); err != nil {
		return m, err
	}
	e.rounded = e.rounded || spec.Precision != train.FP32
	if err := e.copyFile(ctx, file, e.jobs[key].Inputs[train.WeightsInput], stage.WeightsFile); err != nil {
		return m, err
	}
	in, err := e.open(ctx, key)
	if err == nil && slices.Contains(in.Files(key), train.TemperaturesFile) {
		err = job.ReadJSON(ctx, in, key, train.TemperaturesFile, &m.Temperatures)
	}
	return m, err
}

func (e *exporter) copyFile(ctx context.Context, to, key, name string) error {
	in, err := e.open(ctx, key)
	if err == nil {
		e.files[to], err = in.Read(ctx, key, name)
	}
	return err
}

// open opens one result, under its key.
func (e *exporter) open(ctx context.Context, key string) (job.Inputs, error) {
	return e.sweep.Open(ctx, map[string]string{key: key})
}
