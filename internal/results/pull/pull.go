// Package pull copies a sweep's results from the store into a folder.
package pull

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"maps"
	"path"
	"slices"
	"strings"
	"sync"

	"handoff/internal/fault"
	"handoff/internal/jobs/job"
	"handoff/internal/pipeline/layout"
	"handoff/internal/results/destination"
	"handoff/internal/results/figure"
	"handoff/internal/results/report"
	"handoff/internal/storage"
	"handoff/internal/storage/ledger"
)

// Options says where results go, and which of the large ones are wanted.
type Options struct {
	Out         string
	Weights     bool
	Predictions bool
}

// Pulled is what a pull found. Its Missing also names absent weights and predictions, and failed jobs.
type Pulled struct {
	*report.Summary
	Sweep ledger.Sweep
}

// puller works from one reading of the store's manifests.
type puller struct {
	ledger  *ledger.Ledger
	options Options

	out        *destination.Folder
	configName string

	sweeps    []ledger.Sweep              // several only if they are reported on side by side
	graph     job.Graph                   // of them all
	layout    layout.Layout               // likewise
	configs   []string                    // by sweep
	redraw    bool                        // whether to pass over the stored report
	strict    []string                    // the keys of `report:` that the command line sets
	manifests map[string]*ledger.Manifest // of the finished jobs and uploads, by key
}

// Pull writes all that has finished of the sweep with this ID or name, in the place of any earlier results.
func Pull(ctx context.Context, l *ledger.Ledger, sweep string, options Options) (*Pulled, error) {
	record, graph, plan, err := open(ctx, l, sweep)
	if err != nil {
		return nil, err
	}
	p := &puller{ledger: l, options: options, sweeps: []ledger.Sweep{record}, graph: graph, layout: plan, configs: []string{graph.Config}}
	return p.run(ctx)
}

func open(ctx context.Context, l *ledger.Ledger, idOrName string) (sweep ledger.Sweep, graph job.Graph, plan layout.Layout, err error) {
	if sweep, err = l.FindSweep(ctx, idOrName); err == nil {
		graph, err = l.Graph(ctx, sweep.ID)
	}
	if err == nil {
		plan, err = layout.Decode(graph.Layout)
	}
	return sweep, graph, plan, err
}

func (p *puller) run(ctx context.Context) (_ *Pulled, err error) {
	if p.out, p.configName, err = openFolder(ctx, p.options.Out); err != nil {
		return nil, err
	}
	defer p.out.Close()

	// Reading a damaged result withdraws it, so the next pass treats it as one that has not finished.
	var damage []error
	for {
		before := len(p.manifests)
		if err := p.readManifests(ctx); err != nil {
			return nil, err
		}
		if len(damage) > 0 && len(p.manifests) >= before {
			return nil, damage[len(damage)-1]
		}
		summary, err := p.pull(ctx, damage)
		if err == nil {
			return &Pulled{Summary: summary, Sweep: p.sweeps[0]}, nil
		}
		if !errors.Is(err, storage.ErrDamaged) {
			return nil, err
		}
		damage = append(damage, err)
	}
}

func (p *puller) readManifests(ctx context.Context) error {
	var mu sync.Mutex
	p.manifests = map[string]*ledger.Manifest{}
	return ledger.Each(ctx, ledger.Keys(p.graph), func(ctx context.Context, _ int, key string) error {
		m, err := p.ledger.Result(ctx, key)
		if errors.Is(err, fs.ErrNotExist) || errors.Is(err, storage.ErrDamaged) {
			return nil
		}
		mu.Lock()
		defer mu.Unlock()
		p.manifests[key] = m
		return err
	})
}

// inputs opens those of the named results that have finished, and reports whether all have.
func (p *puller) inputs(ctx context.Context, keys map[string]string) (job.Inputs, bool, error) {
	finished := maps.Clone(keys)
	maps.DeleteFunc(finished, func(_, key string) bool { return p.manifests[key] == nil })
	in, err := p.ledger.Inputs(ctx, finished)
	return in, len(finished) == len(keys), err
}

func (p *puller) pull(ctx context.Context, damage []error) (*report.Summary, error) {
	p.out.Discard()
	files := &reportFiles{out: p.out}
	if err := p.fetchReport(ctx, files); err != nil {
		return nil, err
	}
	summary, err := report.DecodeSummary(files.summary)
	if err != nil {
		return nil, err
	}
	summary.Notes = append(summary.Notes, files.notes...)
	// A stored report may be from a release that named the folders otherwise.
	if names := layout.PointNames(p.layout.Points); len(names) == len(summary.Points) {
		for i, name := range names {
			summary.Points[i].Point = name
		}
	}
	missing, err := p.fetchModels(ctx)
	if err != nil {
		return nil, err
	}
	summary.Missing = append(summary.Missing, missing...)
	for _, err := range damage {
		summary.Notes = append(summary.Notes, err.Error())
	}
	if err := p.addFailures(ctx, summary); err != nil {
		return nil, err
	}
	if err := p.addCompute(summary); err != nil {
		return nil, err
	}
	if err := p.writeConfig(summary); err != nil {
		return nil, err
	}
	if err := p.writeProvenance(ctx, summary.Missing); err != nil {
		return nil, err
	}
	keep := p.keeper(summary)
	page, err := p.page(summary).Render()
	if err != nil {
		return nil, err
	}
	if err := p.out.Write(pageFile, page); err != nil {
		return nil, err
	}
	if err = p.out.Commit(p.layout.Report, keep); fault.IsInput(err) {
		err = fmt.Errorf("%w\nThe results are in the store, and 'handoff pull %s --out DIR' fetches them", err, p.sweeps[0].ID)
	}
	return summary, err
}

func (p *puller) page(summary *report.Summary) report.Page {
	var names, ids []string
	for _, sweep := range p.sweeps {
		names, ids = append(names, sweep.Name), append(ids, sweep.ID)
	}
	return report.Page{
		Summary: summary, Title: strings.Join(names, ", "), ID: strings.Join(ids, ", "),
		Config: strings.Join(p.configs, "---\n"), Reading: p.layout.Reading, Read: p.out.Read,
	}
}

// fetchReport copies the report job's files. It reports on what has finished itself if there are none, if
// they are from a release that made fewer, or if they need this machine's font.
func (p *puller) fetchReport(ctx context.Context, files *reportFiles) error {
	m, font := p.manifests[p.layout.Report], p.layout.Settings.Font
	if m != nil && !p.redraw && font == "" && slices.Contains(m.Names(), report.ComparisonsFile) {
		return ledger.Each(ctx, m.Names(), func(ctx context.Context, _ int, name string) error {
			data, err := p.ledger.ReadFile(ctx, m, name)
			if err != nil {
				return err
			}
			return files.Write(ctx, name, data)
		})
	}
	spec, keys := p.layout.ReportJob(p.graph.Nodes)
	in, _, err := p.inputs(ctx, keys)
	if err != nil {
		return err
	}
	options := report.Options{Strict: p.strict}
	if font != "" {
		if options.Font, err = figure.LoadFont(font); err != nil && slices.Contains(p.strict, "font") {
			return fault.Inputf("report.font: %w", err)
		} else if err != nil {
			files.notes = append(files.notes, "report.font is not followed: "+err.Error())
		}
	}
	return options.Build(ctx, spec, in, files, func(job.Progress) {})
}

// reportFiles is the job.Outputs that puts a report in the folder, but for its summary.
type reportFiles struct {
	out     *destination.Folder
	summary []byte
	notes   []string
}

// Write implements job.Outputs. It takes only what a report is made of, whatever a store holds.
func (r *reportFiles) Write(_ context.Context, name string, data []byte) error {
	if name == report.SummaryFile {
		r.summary = data
		return nil
	}
	extensions := map[string][]string{"": {".csv"}, "figures/": {".pdf", ".svg", ".png", ".csv"}, "tables/": {".tex", ".md"}}
	if dir, _ := path.Split(name); !slices.Contains(extensions[dir], path.Ext(name)) {
		return fmt.Errorf("the stored report holds a file named %q, which is no part of a report", name)
	}
	return r.out.Write(name, data)
}

// Stream implements job.Outputs. A report's files are small.
func (r *reportFiles) Stream(ctx context.Context, name string, write func(io.Writer) error) error {
	var content bytes.Buffer
	if err := write(&content); err != nil {
		return err
	}
	return r.Write(ctx, name, content.Bytes())
}

func (p *puller) addFailures(ctx context.Context, summary *report.Summary) error {
	var lines []string
	for _, sweep := range p.sweeps {
		control, err := p.ledger.Control(ctx, sweep.ID)
		if err != nil {
			return err
		}
		failures, err := p.ledger.Failures(ctx, control)
		if err != nil {
			return err
		}
		for _, f := range failures {
			if p.manifests[f.Key] == nil {
				lines = append(lines, fmt.Sprintf("%s, which failed: %s", f.Label, f.Error))
			}
		}
	}
	slices.Sort(lines)
	summary.Missing = slices.Insert(summary.Missing, 0, slices.Compact(lines)...) // causes first, as a terminal cuts the list short
	return nil
}
