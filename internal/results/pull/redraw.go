package pull

import (
	"context"
	"slices"

	"handoff/internal/fault"
	"handoff/internal/jobs/job"
	"handoff/internal/pipeline/config"
	"handoff/internal/pipeline/layout"
	"handoff/internal/storage/ledger"
)

// Redraw is Pull for a report that is made anew from the evaluations of one sweep, or of several side by
// side, with overrides of the form report.key=value.
func Redraw(ctx context.Context, l *ledger.Ledger, sweeps, overrides []string, out string) (*Pulled, error) {
	if len(sweeps) == 0 {
		return nil, fault.Inputf("name at least one sweep to report on")
	}
	p := &puller{ledger: l, options: Options{Out: out}, redraw: true}
	var layouts []layout.Layout
	var graphs []job.Graph
	for _, name := range sweeps {
		sweep, graph, plan, err := open(ctx, l, name)
		if err != nil {
			return nil, err
		}
		if slices.ContainsFunc(p.sweeps, func(other ledger.Sweep) bool { return other.ID == sweep.ID }) {
			return nil, fault.Inputf("the sweep %s is named twice", sweep.ID)
		}
		p.sweeps, layouts, graphs, p.configs = append(p.sweeps, sweep), append(layouts, plan), append(graphs, graph), append(p.configs, graph.Config)
	}
	settings, err := config.Redraw(p.configs, overrides)
	if err != nil {
		return nil, err
	}
	p.graph, p.layout = union(graphs), layouts[0]
	if len(sweeps) > 1 {
		if p.layout = layout.SideBySide(distinctNames(p.sweeps), layouts); settings.Panels == "" {
			settings.Panels = layout.SweepKey
		}
	}
	p.layout.Settings, p.configs, p.strict = settings.ReportSettings, settings.Configs, settings.Given
	return p.run(ctx)
}

// distinctNames returns each sweep's name, with its ID where another has that name too.
func distinctNames(sweeps []ledger.Sweep) []string {
	names := make([]string, len(sweeps))
	for i, sweep := range sweeps {
		names[i] = sweep.Name
		if slices.ContainsFunc(sweeps, func(other ledger.Sweep) bool { return other.Name == sweep.Name && other.ID != sweep.ID }) {
			names[i] += "-" + sweep.ID
		}
	}
	return names
}

// union returns the jobs and uploads of some graphs, each once, and all their configs.
func union(graphs []job.Graph) job.Graph {
	var all job.Graph
	seen := map[string]bool{}
	for _, g := range graphs {
		all.Config += g.Config
		for _, n := range g.Nodes {
			if !seen[n.Key] {
				all.Nodes, seen[n.Key] = append(all.Nodes, n), true
			}
		}
		for _, u := range g.Uploads {
			if !seen[u.Key] {
				all.Uploads, seen[u.Key] = append(all.Uploads, u), true
			}
		}
	}
	return all
}
