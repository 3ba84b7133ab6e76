// Package planner turns a config into the graph of jobs that answers it. It checks the settings
// against the data on the way, so that whatever it accepts can run.
package planner

import (
	"cmp"
	"context"
	"fmt"
	"log/slog"
	"os"
	"slices"
	"strings"

	"handoff/internal/dataset"
	"handoff/internal/dataset/source"
	"handoff/internal/deferral/evaluate"
	"handoff/internal/deferral/imported"
	"handoff/internal/fault"
	"handoff/internal/jobs/job"
	"handoff/internal/nn/model"
	"handoff/internal/pipeline/config"
	"handoff/internal/pipeline/layout"
)

// Options is what planning needs besides the config.
type Options struct {
	Device job.Device
	// AllowAbsent lists the jobs even if files are missing, and downloads nothing.
	AllowAbsent bool
	Log         *slog.Logger
}

// Plan is a planned sweep.
type Plan struct {
	Graph      job.Graph
	Precisions []string // those that the base models use
	Notes      []string // how files were read
	Warnings   []string
	// Provisional says that files are missing, so that the keys are not the real ones.
	Provisional bool
}

type planner struct {
	Options
	Plan
	builder  job.Builder
	sources  *source.Opener
	networks map[string]*model.Network // by their configuration: building one takes a while
	weights  map[string]*weightsFile   // by path
	essences map[string]string         // by key
	programs map[string]job.Upload     // the commands' files, by their settings
	metric   string                    // that the verdict compares
	commands bool                      // whether the sweep has any
	imports  imports
	leftOut  map[string]bool
	logs     map[string]*openedLog // by what is read of them
	log      *openedLog            // of the point that is being planned, if it has logged models
	// exportable becomes layout.Layout.Sources. Each source of a stage or of scores adds its own.
	exportable map[string]layout.Source
	tables     map[string]layout.Table // becomes layout.Layout.Tables
}

// New plans a sweep.
func New(ctx context.Context, sweep *config.Sweep, options Options) (*Plan, error) {
	p := &planner{
		Options:  options,
		Plan:     Plan{Warnings: slices.Clone(sweep.Warnings)},
		sources:  source.NewOpener(source.Options{AllowAbsent: options.AllowAbsent, Log: options.Log}),
		networks: map[string]*model.Network{}, weights: map[string]*weightsFile{}, logs: map[string]*openedLog{},
		essences: map[string]string{}, programs: map[string]job.Upload{}, leftOut: map[string]bool{},
		imports: imports{files: map[predictionsFile]*imported.File{}, checked: map[string]*imported.Predictions{}, scores: map[string][]job.Upload{}},
		metric:  cmp.Or(sweep.Report.Metric, evaluate.MetricArea),
	}
	if font := sweep.Report.Font; font != "" && !options.AllowAbsent {
		if _, err := os.Stat(font); err != nil {
			p.warn("report.font will not be followed when pulling on this machine: %v", err)
		}
	}
	p.exportable, p.tables = map[string]layout.Source{}, map[string]layout.Table{}
	p.commands, _ = sweep.Commands()
	results := layout.Layout{Keys: sweep.Keys, Settings: sweep.Report, Sources: p.exportable, Tables: p.tables}
	for i := range sweep.Points {
		point := &sweep.Points[i]
		runs, err := p.point(ctx, point, sweep.Seeds)
		if err != nil {
			return nil, point.Locate(err)
		}
		results.Points = append(results.Points, layout.Point{Label: point.Label, Values: point.Values, Runs: runs})
	}
	if err := p.checkSweptKeys(sweep, results.Points); err != nil {
		return nil, err
	}
	spec, inputs := results.ReportJob(p.builder.Graph().Nodes)
	results.Report = p.builder.Add("report", spec, job.Light, inputs)
	if err := p.builder.Err(); err != nil {
		return nil, err
	}
	p.Graph = p.builder.Graph()
	p.Graph.Name, p.Graph.Config = sweep.Name, sweep.YAML(options.Device)
	var err error
	results.Reading = p.reading()
	p.Graph.Layout, err = results.Encode()
	return &p.Plan, err
}

func (p *planner) warn(format string, args ...any) { note(&p.Warnings, fmt.Sprintf(format, args...)) }

func note(list *[]string, item string) {
	if !slices.Contains(*list, item) {
		*list = append(*list, item)
	}
}

func (p *planner) point(ctx context.Context, point *config.Point, seeds []int64) ([]layout.Run, error) {
	src, err := p.openData(ctx, point, seeds[0])
	if err != nil {
		return nil, err
	}
	p.Provisional = p.Provisional || src.Info.Placeholder
	p.noteReading(src.Notes, src.LeftOut, src.Warnings)
	var runs []layout.Run
	for _, seed := range seeds {
		r := &run{ctx: ctx, planner: p, Point: point, source: src, info: src.Info, seed: seed, data: src.Plan(&p.builder, seed), stages: map[string]planned{}}
		r.previews = map[string]*dataset.Data{}
		r.result = layout.Run{Seed: seed, Data: r.data.Inputs(0)}
		for _, section := range []func() error{r.importModels, r.cascade, r.deferral, p.builder.Err, ctx.Err} {
			if err := section(); err != nil {
				return nil, err
			}
		}
		runs = append(runs, r.result)
	}
	return runs, nil
}

// run is one seed of one point, while it is being planned.
type run struct {
	*planner
	*config.Point
	ctx      context.Context // of the call of New, which a run does not outlive
	source   *source.Source
	info     dataset.Info
	seed     int64
	data     source.Planned
	stages   map[string]planned       // by name
	previews map[string]*dataset.Data // by expert, loaded when first needed
	result   layout.Run
}

// add adds a job that reads the data it needs and the given inputs, of which empty ones are left out.
func (r *run) add(what string, spec job.Spec, device job.Device, need dataset.Need, inputs map[string]string) string {
	all := r.data.Inputs(need)
	for name, key := range inputs {
		if key != "" {
			all[name] = key
		}
	}
	kind, _ := spec.Kind()
	label := strings.Join(strings.Fields(fmt.Sprintf("%s %s %s seed=%d", kind, what, r.Label, r.seed)), " ")
	key := r.builder.Add(label, spec, device, all)
	r.noteEssence(key, spec, device, need, inputs)
	return key
}

// needHoldout refuses a setting that is fitted on held-out rows when there are none.
func (r *run) needHoldout(key, what string) error {
	if r.source.Sizes.Holdout > 0 || r.info.Placeholder {
		return nil
	}
	return fault.Setting(key, "%s needs held-out rows, and there are none; set --holdout, or holdout under data in a config", what)
}
