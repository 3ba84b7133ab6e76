package report

import (
	"context"
	"fmt"
	"slices"

	"handoff/internal/deferral/evaluate"
	"handoff/internal/deferral/stage"
	"handoff/internal/jobs/job"
	"handoff/internal/pipeline/layout"
)

// point holds what has finished of one sweep point.
type point struct {
	layout.Point
	trials    []trial  // in the order of the seeds, then of the evaluations, then of the tasks
	panels    []*panel // the same trials, gathered over seeds
	histories []*history
	notes     []string
	missing   []string

	metrics  []Statistic
	verdicts []Verdict
}

// trial is one task of one evaluation of one seed.
type trial struct {
	*evaluate.Task
	seed  int64
	names layout.Evaluation
	// stages and methods name the task's, as the CSVs do.
	stages, methods []string
}

// panel is one task of the cascade, or of the deferral methods, over all seeds that have finished.
type panel struct {
	evaluation int
	cascade    bool
	trial      // the first, which all are like
	trials     []trial
}

// history is the training of one model, over the seeds that have finished.
type history struct {
	model string
	seeds []stage.History
}

// load reads all points, which is the first half of a report's progress.
func load(ctx context.Context, spec layout.ReportSpec, in job.Inputs, progress func(job.Progress)) (*sweep, error) {
	s := &sweep{keys: spec.Keys}
	for i, planned := range spec.Points {
		p, err := loadPoint(ctx, planned, in)
		if err != nil {
			return nil, err
		}
		s.points = append(s.points, p)
		progress(job.Progress{Step: i + 1, Steps: 2 * len(spec.Points)})
	}
	return s, nil
}

func loadPoint(ctx context.Context, planned layout.Point, in job.Inputs) (*point, error) {
	p := &point{Point: planned}
	for _, run := range planned.Runs {
		for i, e := range run.Evaluations {
			if len(in.Files(e.Key)) == 0 {
				p.missing = append(p.missing, describeEvaluation(planned.Label, run.Seed, e))
				continue
			}
			result, err := evaluate.ReadResult(ctx, in, e.Key)
			if err != nil {
				return nil, err
			}
			if err := p.add(result, run.Seed, i, e); err != nil {
				return nil, fmt.Errorf("%s: %w", describeEvaluation(planned.Label, run.Seed, e), err)
			}
		}
		for _, model := range run.Models {
			if err := p.loadHistory(ctx, in, model); err != nil {
				return nil, err
			}
		}
	}
	p.metrics, p.verdicts = p.summarize(), p.judge()
	for _, t := range p.trials { // these are as long as the test set, and only verdicts need them
		if t.Units = nil; t.Single != nil {
			t.Single.CostInfluence = nil
		}
		for i := range t.Methods {
			t.Methods[i].Influence, t.Methods[i].CostInfluence = nil, nil
		}
	}
	return p, nil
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
			at, p.panels = len(p.panels), append(p.panels, &panel{evaluation: index, cascade: cascade, trial: t})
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

func (p *point) loadHistory(ctx context.Context, in job.Inputs, model layout.Model) error {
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
	p.histories[at].seeds = append(p.histories[at].seeds, h)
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
