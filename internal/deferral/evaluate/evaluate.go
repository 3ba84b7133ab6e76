package evaluate

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"handoff/internal/dataset"
	"handoff/internal/deferral"
	"handoff/internal/deferral/stage"
	"handoff/internal/fault"
	"handoff/internal/jobs/job"
)

// evaluator holds what all tasks of one job share.
type evaluator struct {
	spec      Spec
	reader    *reader
	chain     []Stage // a cascade's stages, or the plain classifier and the experts, with their costs
	costKnown bool
	negative  int32 // the class whose false positives are counted, or -1
	notes     []string
	criterion *Criterion // if set, nothing else is measured of a method
}

// Run evaluates the stages and scores in a job's inputs against the labels in data. It calls
// progress after each method of each task.
func Run(ctx context.Context, spec Spec, data *dataset.Data, in job.Inputs, progress func(job.Progress)) (*Result, error) {
	return runDraws(ctx, evaluator{spec: spec}, data, in, progress)
}

func (e *evaluator) run(ctx context.Context, data *dataset.Data, in job.Inputs, progress func(job.Progress)) (*Result, error) {
	e.reader = newReader(in, data)
	if err := e.prepare(ctx); err != nil {
		return nil, err
	}
	result := &Result{Version: resultVersion}
	for index, name := range data.Info.Tasks {
		t, err := e.newTask(ctx, index)
		if err != nil {
			return nil, err
		}
		if t.test.empty() {
			t.note("no test row has both a label and an answer from every stage, so there are no results")
			continue
		}
		task, err := t.run(ctx, func(done, total int) {
			progress(job.Progress{Step: index*total + done, Steps: len(data.Info.Tasks) * total})
		})
		if err != nil && name != "" {
			err = fmt.Errorf("task %s: %w", name, err)
		}
		if err != nil {
			return nil, err
		}
		result.Tasks = append(result.Tasks, task)
	}
	if len(result.Tasks) == 0 {
		return nil, fault.Inputf("no test row has both a label and an answer from every stage")
	}
	result.Notes = e.notes
	return result, nil
}

func (e *evaluator) prepare(ctx context.Context) error {
	switch cascade, defers := e.spec.Cascade, e.spec.Defer; {
	case cascade != nil && defers == nil && len(cascade.Stages) >= 2:
		e.chain = withTeam(cascade.Stages, cascade.Team)
	case defers != nil && cascade == nil && defers.Baseline >= 0 && defers.Baseline < len(defers.Methods):
		e.chain = withTeam(append([]Stage{defers.Model, defers.Expert}, defers.Others...), 1+len(defers.Others))
	default:
		return fault.Final(errors.New("an evaluation needs either a cascade of two or more stages, or deferral methods with a baseline"))
	}
	if len(e.chain) > deferral.MaxStages {
		return fault.Inputf("the cascade has %d stages, and the limit is %d", len(e.chain), deferral.MaxStages)
	}
	for _, target := range e.spec.Targets {
		if err := target.Validate(); err != nil {
			return fault.Under("targets", err)
		}
	}
	classes := e.reader.data.Info.Classes
	e.negative = int32(slices.Index(classes, e.spec.Negative))
	switch {
	case e.spec.Negative == "" && len(classes) == 2:
		e.negative = 0
	case e.spec.Negative != "" && e.negative < 0:
		return fault.Inputf("the negative class %q is not among the classes %q", e.spec.Negative, classes)
	}
	return e.readCosts(ctx)
}

// task evaluates one task.
type task struct {
	*evaluator
	name                       string
	holdout, calibration, test *rows
	votes                      votes // of the chain on the test rows, if they are ranked
	rivals                     int   // how many of the methods can be deployed
	unitOf                     []int // the place of each test row's unit in Task.Units
	unitCount                  int
	shared                     *CostRange // if the methods are compared over cost
}

func (e *evaluator) newTask(ctx context.Context, index int) (*task, error) {
	t := &task{evaluator: e, name: e.reader.data.Info.Tasks[index], calibration: &rows{}}
	var err error
	if t.test, err = e.reader.rows(ctx, stage.Test, index, e.chain); err != nil {
		return nil, err
	}
	if n := t.test.unanswered; n > 0 {
		whom := "a stage"
		if teamSize(e.chain) > 0 {
			whom = "a model, or from all the experts,"
		}
		t.note(fmt.Sprintf("%d of %d labelled test rows lack an answer from %s and are left out", n, n+len(t.test.cells), whom))
	}
	if t.holdout, err = e.reader.rows(ctx, stage.Holdout, index, e.chain); err != nil {
		return nil, err
	}
	if len(e.spec.Targets) > 0 {
		t.calibration, err = e.reader.rows(ctx, stage.Calibration, index, e.chain)
	}
	return t, err
}

func (e *evaluator) note(text string) {
	if !slices.Contains(e.notes, text) {
		e.notes = append(e.notes, text)
	}
}

func (t *task) note(text string) {
	if t.name != "" {
		text = t.name + ": " + text
	}
	t.evaluator.note(text)
}

// ranked reports whether a system has an AU-ROC.
func (t *task) ranked(s deferral.System) bool {
	return len(t.reader.data.Info.Classes) == 2 && !slices.ContainsFunc(s.Stages, func(o deferral.Outcome) bool { return o.Positive == nil })
}

func (t *task) run(ctx context.Context, progress func(done, total int)) (Task, error) {
	system, err := t.test.system(ctx, t.chain)
	if err != nil {
		return Task{}, err
	}
	t.noteTeam(system)
	pooled := system.Pooled()
	result := Task{Name: t.name, Team: system.Team, Ceiling: deferral.NewCurve(pooled, pooled.BestMoves()).Area()}
	if t.ranked(system) {
		t.votes = sortVotes(system)
	}
	for stage := range system.Stages {
		result.Stages = append(result.Stages, t.measureStage(system, stage))
	}
	if t.costKnown {
		result.Costs = system.Costs
	}
	var methods []method
	if t.spec.Cascade != nil {
		result.Confidences = describeConfidences(system, t.spec.Focus)
		methods, result.Baseline, err = t.rules(ctx, system)
	} else {
		result.Baseline = t.spec.Defer.Baseline
		methods, err = t.tunedMethods(ctx)
	}
	if err != nil {
		return Task{}, err
	}
	for _, m := range methods {
		if !m.outcome.Diagnostic {
			t.rivals++
		}
	}
	result.Units, t.unitOf = unitIndex(t.test.units)
	t.unitCount = len(result.Units)
	if t.costKnown && t.criterion == nil && slices.ContainsFunc(methods, method.fitted) {
		t.shared = sharedRange(system.Costs)
	}
	for i, m := range methods {
		outcome, err := t.measure(ctx, m)
		if err = errors.Join(err, ctx.Err()); err != nil {
			return Task{}, err
		}
		result.Methods = append(result.Methods, outcome)
		progress(i+1, len(methods))
	}
	if t.shared != nil {
		err = t.addSingle(ctx, &result)
	}
	return result, err
}
