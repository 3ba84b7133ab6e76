package report

import (
	"context"
	"fmt"
	"runtime"
	"slices"
	"strings"
	"sync"

	"golang.org/x/sync/errgroup"

	"handoff/internal/dataset"
	"handoff/internal/deferral/evaluate"
	"handoff/internal/deferral/stage"
	"handoff/internal/jobs/job"
	"handoff/internal/pipeline/layout"
)

// point holds what has finished of one sweep point.
type point struct {
	layout.Point
	look      *look
	title     string   // its label, in the user's words
	trials    []trial  // in the order of the seeds, then of the evaluations, then of the tasks
	panels    []*panel // the same trials, gathered over seeds
	histories []*history
	notes     []string
	missing   []string

	metrics  []Statistic
	verdicts []Verdict // as they are without any settings, for verdict.csv
	compared []Verdict // as the settings ask
}

// trial is one task of one evaluation of one seed.
type trial struct {
	*evaluate.Task
	seed  int64
	names layout.Evaluation
	// stages and methods name the task's, as the CSVs do.
	stages, methods []string
}

// isModel reports whether a stage is a model, and not a person.
func (t trial) isModel(stage int) bool { return strings.HasPrefix(t.stages[stage], layout.ModelPrefix) }

// panel is one task of the cascade, or of the deferral methods, over all seeds that have finished.
type panel struct {
	evaluation int
	cascade    bool
	trial      // the first, which all are like
	trials     []trial
	look       *look
	given      []string // the models that are the same with every seed
	leads      map[lead]bool
	aligned    *alignment // while the verdicts are being made
}

// history is the training of one model, over the seeds that have finished.
type history struct {
	model string
	seeds []int64
	runs  []stage.History // by seed
}

// load reads all points, which is the first half of a report's progress.
func load(ctx context.Context, spec layout.ReportSpec, in job.Inputs, progress func(job.Progress)) (*sweep, error) {
	s := &sweep{keys: spec.Keys, points: make([]*point, len(spec.Points)), look: &look{ReportSettings: spec.Settings}}
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(runtime.GOMAXPROCS(0))
	var mu sync.Mutex // guards done and the calls of progress
	done := job.Progress{Steps: 2 * len(spec.Points)}
	for i, planned := range spec.Points {
		s.points[i] = &point{Point: planned, look: s.look, title: s.look.settings(s.keys, planned.Values)}
		group.Go(func() error {
			if err := s.points[i].load(ctx, spec, in); err != nil {
				return err
			}
			mu.Lock()
			defer mu.Unlock()
			done.Step++
			progress(done)
			return ctx.Err()
		})
	}
	return s, group.Wait()
}

func (p *point) load(ctx context.Context, spec layout.ReportSpec, in job.Inputs) error {
	for _, run := range p.Runs {
		for i, e := range run.Evaluations {
			result, err := readEvaluation(ctx, spec, in, e.Key)
			if err != nil {
				return err
			}
			if result == nil {
				p.missing = append(p.missing, describeEvaluation(p.Label, run.Seed, e))
			} else if err := p.add(result, run.Seed, i, e); err != nil {
				return fmt.Errorf("%s: %w", describeEvaluation(p.Label, run.Seed, e), err)
			}
		}
		for _, model := range run.Models {
			if err := p.loadHistory(ctx, in, run.Seed, model); err != nil {
				return err
			}
		}
	}
	p.conclude()
	return nil
}

// readEvaluation returns nil if the evaluation, or an input that the metric is measured on, has not finished.
func readEvaluation(ctx context.Context, report layout.ReportSpec, in job.Inputs, key string) (*evaluate.Result, error) {
	j, remeasured := report.Evaluations[key]
	if len(in.Files(key)) == 0 {
		return nil, nil
	}
	result, err := evaluate.ReadResult(ctx, in, key)
	if err != nil || !remeasured {
		return result, err
	}
	for _, input := range j.Inputs {
		if len(in.Files(input)) == 0 {
			return nil, nil
		}
	}
	var spec evaluate.Spec
	if err := j.Decode(&spec); err != nil {
		return nil, err
	}
	criterion := report.Settings.Criterion()
	if criterion.Name == evaluate.MetricSystemAccuracy && spec.Cascade != nil {
		return result, nil
	}
	in = job.Renamed(in, j.Inputs)
	data, err := dataset.Load(ctx, in)
	if err != nil {
		return nil, err
	}
	return result, result.Remeasure(ctx, criterion, spec, data, in)
}

// conclude makes the statistics and the verdicts. It then drops the columns that only those need, as each
// has a value for every test row, and a sweep may have many points.
func (p *point) conclude() {
	for _, q := range p.panels {
		q.given = p.givenModels(q)
	}
	p.metrics, p.verdicts = p.summarize(), p.judge(layout.ReportSettings{})
	if p.compared = p.verdicts; p.look.Baseline != "" || p.look.Metric != "" || p.look.Methods != nil {
		p.compared = p.judge(p.look.ReportSettings)
	}
	for _, v := range p.compared {
		v.markLeads()
	}
	for _, q := range p.panels {
		q.aligned = nil
	}
	for _, t := range p.trials {
		if t.Units = nil; t.Single != nil {
			t.Single.CostInfluence = nil
		}
		for i := range t.Methods {
			t.Methods[i].Influence, t.Methods[i].CostInfluence, t.Methods[i].Remeasured = nil, nil, nil
		}
	}
}

// givenModels returns the panel's models that no seed trains: those that are imported, logged, or have
// pretrained weights and no epochs.
func (p *point) givenModels(q *panel) []string {
	var given []string
	for i, name := range q.names.Stages {
		trained := slices.ContainsFunc(p.histories, func(h *history) bool { return h.model == name })
		perSeed := slices.ContainsFunc(p.Runs[0].Models, func(m layout.Model) bool { return m.Name == name && m.PerSeed })
		if !trained && !perSeed && q.isModel(i) {
			given = append(given, name)
		}
	}
	return given
}

func describeEvaluation(label string, seed int64, e layout.Evaluation) string {
	what := "the cascade"
	if len(e.Methods) > 0 {
		what = "the deferral methods"
	}
	return fmt.Sprintf("%s of %s", what, DescribeRun(label, seed))
}

// DescribeRun names one seed of the point with that label.
func DescribeRun(label string, seed int64) string {
	if label == "" {
		return fmt.Sprintf("seed %d", seed)
	}
	return fmt.Sprintf("%s, seed %d", label, seed)
}

func (p *point) add(result *evaluate.Result, seed int64, index int, e layout.Evaluation) error {
	for _, note := range result.Notes {
		if !slices.Contains(p.notes, note) {
			p.notes = append(p.notes, note)
		}
	}
	cascade := len(e.Methods) == 0
	for i := range result.Tasks {
		t := trial{Task: &result.Tasks[i], seed: seed, names: e, stages: e.StageLabels(), methods: e.Methods}
		if cascade {
			for _, m := range t.Methods {
				t.methods = append(t.methods, m.Rule)
			}
		}
		at := slices.IndexFunc(p.panels, func(q *panel) bool { return q.evaluation == index && q.Name == t.Name })
		if at < 0 {
			at, p.panels = len(p.panels), append(p.panels, &panel{evaluation: index, cascade: cascade, trial: t, look: p.look, leads: map[lead]bool{}})
		}
		q := p.panels[at]
		if len(t.stages) != len(t.Stages) || len(t.Stages) < 2 || len(t.methods) != len(t.Methods) ||
			!slices.Equal(t.methods, q.methods) || !slices.Equal(t.stages, q.stages) {
			return fmt.Errorf("the result has %d stages and %d methods, which the sweep's layout does not name", len(t.Stages), len(t.Methods))
		}
		p.trials, q.trials = append(p.trials, t), append(q.trials, t)
	}
	return nil
}

func (p *point) loadHistory(ctx context.Context, in job.Inputs, seed int64, model layout.Model) error {
	if !slices.Contains(in.Files(model.Train), stage.HistoryFile) {
		return nil
	}
	var h stage.History
	if err := job.ReadJSON(ctx, in, model.Train, stage.HistoryFile, &h); err != nil {
		return err
	}
	if len(h.Epochs) == 0 {
		return nil
	}
	at := slices.IndexFunc(p.histories, func(h *history) bool { return h.model == model.Name })
	if at < 0 {
		at, p.histories = len(p.histories), append(p.histories, &history{model: model.Name})
	}
	p.histories[at].seeds, p.histories[at].runs = append(p.histories[at].seeds, seed), append(p.histories[at].runs, h)
	return nil
}

// tasks returns the names of the point's tasks.
func (p *point) tasks() []string {
	var names []string
	for _, q := range p.panels {
		if !slices.Contains(names, q.Name) {
			names = append(names, q.Name)
		}
	}
	return names
}
