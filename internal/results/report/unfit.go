package report

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"handoff/internal/deferral/evaluate"
	"handoff/internal/fault"
	"handoff/internal/pipeline/yamltree"
)

// unfit returns, by key, why the results cannot follow a setting of `report:`.
func (s *sweep) unfit() map[string]string {
	var names []string
	measured := false
	for _, p := range s.points {
		for _, q := range p.panels {
			for _, e := range q.entries() {
				if !slices.Contains(names, e.name()) {
					names = append(names, e.name())
				}
			}
		}
		measured = measured || slices.ContainsFunc(p.compared, func(v Verdict) bool { return v.Metric == s.look.Metric })
	}
	problems := map[string]string{}
	if keys := s.keysAndTask(); s.look.Panels != "" && !slices.Contains(keys, s.look.Panels) {
		problems["panels"] = yamltree.Unknown("swept key", s.look.Panels, keys)
	}
	if names == nil { // nothing has finished
		return problems
	}
	for key, given := range map[string][]string{"baseline": {s.look.Baseline}, "methods": s.look.Methods} {
		if i := slices.IndexFunc(given, func(name string) bool { return name != "" && !slices.Contains(names, name) }); i >= 0 {
			problems[key] = yamltree.Unknown("method", given[i], names)
		}
	}
	if s.look.Metric != "" && !measured && problems["methods"] == "" {
		problems["metric"] = fmt.Sprintf("the baseline and the methods have no %s, which needs %s", s.look.Metric, map[string]string{
			evaluate.MetricSystemAccuracy: "methods with a threshold of their own, as those of defer have; for a cascade, try accuracy@0.2",
			evaluate.MetricCostArea:       "costs, a deployable baseline and a fitted rule such as chain; try area@last",
			evaluate.AreaToLast:           "a cost for each stage, and a last stage that costs more than the first",
		}[s.look.Metric])
	}
	return problems
}

// checkSettings refuses the settings among strict that the results cannot follow. The rest become notes,
// as a report that ends hours of training should not fail over them.
func (s *sweep) checkSettings(strict []string) (notes []string, err error) {
	problems := s.unfit()
	for _, key := range slices.Sorted(maps.Keys(problems)) {
		if slices.Contains(strict, key) {
			err = errors.Join(err, fault.Inputf("report.%s: %s", key, problems[key]))
		}
		notes = append(notes, fmt.Sprintf("report.%s is not followed: %s", key, problems[key]))
	}
	return notes, err
}

// lookNotes says which labels named nothing, which methods are not shown, and which characters the figures cannot draw.
func (s *sweep) lookNotes(summary *Summary) []string {
	const mostShown = 20
	var notes, unused []string
	for _, key := range slices.Sorted(maps.Keys(s.look.Labels)) {
		if _, used := s.look.used.Load(key); !used && s.look.Labels[key] != "" {
			unused = append(unused, key)
		}
	}
	if unused != nil && len(summary.Missing) == 0 {
		notes = append(notes, "report.labels has labels for names that the report does not show: "+strings.Join(unused, ", "))
	}
	var hidden []string
	for _, p := range s.points {
		for _, q := range p.panels {
			hidden = append(hidden, slices.DeleteFunc(slices.Clone(q.methods), func(name string) bool {
				return s.look.Methods == nil || slices.Contains(s.look.Methods, name) || slices.Contains(hidden, name)
			})...)
		}
	}
	if len(hidden) > 0 {
		notes = append(notes, "report.methods leaves out "+inWords(hidden)+"; metrics.csv and curves.csv have every method")
	}
	var lacking []rune
	for _, section := range summary.sections() {
		for _, f := range section.Figures {
			lacking = append(lacking, f.plot.Undrawable()...)
		}
	}
	if lacking = slices.Compact(slices.Sorted(slices.Values(lacking))); lacking != nil {
		notes = append(notes, fmt.Sprintf("the PDF and PNG figures show boxes for characters that their font lacks (%s); "+
			"set report.font to a .ttf, .otf or .ttc file that has them, such as Noto Sans CJK, and pull or report again",
			string(lacking[:min(len(lacking), mostShown)])))
	}
	return notes
}
