package report

import (
	"slices"

	"handoff/internal/pipeline/layout"
	"handoff/internal/results/figure"
)

// mostPanels is how many panels fit a page.
const mostPanels = 24

// placed is a figure, and what sets it apart from others of its kind.
type placed struct {
	Figure
	values []string // of each swept key, and then the task; empty for a key that the figure spans
}

// keysAndTask names the values of a placed figure.
func (s *sweep) keysAndTask() []string { return append(slices.Clone(s.keys), layout.TaskKey) }

// describe returns some values as they appear in a file's name.
func (s *sweep) describe(values []string) string {
	last := len(s.keys)
	var pairs []string
	for i, key := range s.keys {
		if values[i] != "" {
			pairs = append(pairs, key+"="+values[i])
		}
	}
	return join("_", values[last], join(",", pairs...))
}

// inPanels joins the figures that differ only in the key of report.panels, with a panel for each value.
func (s *sweep) inPanels(figures []placed) []Figure {
	keys := s.keysAndTask()
	key := slices.Index(keys, s.look.Panels)
	if key < 0 {
		return nil
	}
	var all []*Figure
	latest := map[string]*Figure{}
	for _, f := range figures {
		if len(f.plot.Panels) != 1 || f.values[key] == "" {
			continue
		}
		others := slices.Clone(f.values)
		others[key] = ""
		file := join("_", f.File, "by-"+keys[key], s.describe(others))
		if latest[file] == nil || len(latest[file].plot.Panels) == mostPanels {
			latest[file] = &Figure{File: file, Caption: join(": ", s.look.settings(keys, others), f.Caption+", by "+s.look.name(keys[key]))}
			all = append(all, latest[file])
		}
		panel := f.plot.Panels[0]
		panel.Title = s.look.setting(keys[key], f.values[key])
		latest[file].plot = figure.Figure{Panels: append(latest[file].plot.Panels, panel)}
	}
	var joined []Figure
	for _, f := range all {
		if len(f.plot.Panels) > 1 {
			joined = append(joined, *f)
		}
	}
	return joined
}
