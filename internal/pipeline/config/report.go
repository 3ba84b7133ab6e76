package config

import (
	"fmt"
	"slices"
	"strconv"
	"strings"

	"handoff/internal/deferral"
	"handoff/internal/deferral/evaluate"
	"handoff/internal/fault"
	"handoff/internal/pipeline/layout"
	"handoff/internal/pipeline/yamltree"
)

const (
	reportKey = "report"
	// labelPrefix begins an override of one label, whose name may itself hold dots.
	labelPrefix = reportKey + ".labels."
)

// withOverride applies one --set argument to a tree.
func withOverride(root *yamltree.Node, e yamltree.Entry) (*yamltree.Node, error) {
	if name, ok := strings.CutPrefix(e.Key, labelPrefix); ok {
		labels := root.Get(reportKey, "labels").Over(&yamltree.Node{Position: e.Position, Kind: yamltree.Map})
		e.Key, e.Node = strings.TrimSuffix(labelPrefix, "."), labels.Put(yamltree.Entry{Position: e.Position, Key: name, Node: e.Node})
	}
	return root.With(e)
}

// checkReport refuses a `report:` section that names what the sweep lacks. Where overrides may be what
// took that away, the file's own setting is dropped with a warning instead, so that any shipped config
// can be cut down from the command line.
func (s *Sweep) checkReport(overridden bool) error {
	for {
		path, problem := s.unfitReport()
		if problem == "" {
			return nil
		}
		key, n := reportKey+"."+strings.Join(path, "."), s.root.Get(reportKey).Get(path...)
		if n == nil { // a list of one, written as its bare item
			n = s.root.Get(reportKey, path[0])
		}
		if !overridden || n.IsArgument() {
			return s.root.Locate(fault.Setting(key, "%s", problem))
		}
		s.Warnings = append(s.Warnings, fmt.Sprintf("%s.%s goes without %s, which this sweep lacks", reportKey, path[0], n.Label()))
		section := s.root.Get(reportKey).Without(path[0])
		if list := *s.root.Get(reportKey, path[0]); len(list.Items) > 1 {
			list.Items = slices.DeleteFunc(slices.Clone(list.Items), func(item *yamltree.Node) bool { return item == n })
			section = section.Put(yamltree.Entry{Position: list.Position, Key: path[0], Node: &list})
		}
		s.root = s.root.Put(yamltree.Entry{Position: section.Position, Key: reportKey, Node: section})
		s.Report = layout.ReportSettings{}
		if err := section.Decode(&s.Report); err != nil {
			return err
		}
	}
}

// unfitReport returns the first setting of `report:` that no point can follow, and why.
func (s *Sweep) unfitReport() (path []string, problem string) {
	var names []string
	defers := false
	for _, p := range s.Points {
		names, defers = append(names, p.methodNames()...), defers || p.Defer != nil
	}
	names = slices.Compact(slices.Sorted(slices.Values(names)))
	r := s.Report
	if r.Baseline != "" && !slices.Contains(names, r.Baseline) {
		return []string{"baseline"}, yamltree.Unknown("method", r.Baseline, names)
	}
	for i, name := range r.Methods {
		if !slices.Contains(names, name) {
			return []string{"methods", strconv.Itoa(i)}, yamltree.Unknown("method", name, names)
		}
	}
	if keys := append(slices.Clone(s.Keys), layout.TaskKey); r.Panels != "" && !slices.Contains(keys, r.Panels) {
		return []string{"panels"}, yamltree.Unknown("swept key", r.Panels, keys)
	}
	if r.Metric == evaluate.MetricSystemAccuracy && !defers {
		return []string{"metric"}, "system_accuracy needs a defer section, as a cascade's rules have no threshold of their own; try accuracy@0.2"
	}
	return nil, ""
}

// methodNames lists what the results of a point may call its rules and methods.
func (s *Settings) methodNames() []string {
	var names []string
	if c := s.Cascade; c != nil {
		if names = append([]string{deferral.Confidence, deferral.Random}, c.ruleNames()...); c.Rules == nil {
			names = deferral.Names()
		}
	}
	if s.Defer != nil {
		for _, m := range s.Defer.Methods {
			names = append(names, m.Name)
		}
	}
	return names
}
