package config

import (
	"os"
	"slices"
	"strings"

	"handoff/internal/pipeline/layout"
	"handoff/internal/pipeline/yamltree"
)

// Redrawn is the `report:` section with which stored sweeps are drawn again.
type Redrawn struct {
	layout.ReportSettings
	// Given lists the keys that the overrides set.
	Given []string
	// Configs holds each sweep's resolved config. That of a single sweep has the overrides in it.
	Configs []string
}

// Redraw applies overrides of the form report.key=value to the resolved configs of some sweeps. Where
// their sections differ, the first that has a setting, or a label, gives it.
func Redraw(configs, overrides []string) (*Redrawn, error) {
	dir, err := os.Getwd()
	if err != nil {
		return nil, err
	}
	var root *yamltree.Node
	for _, text := range slices.Backward(configs) {
		own, err := yamltree.Parse([]byte(text), yamltree.Position{Source: "the stored config", Line: 1, Dir: dir})
		if err != nil {
			return nil, err
		}
		section, labels := own.Get(reportKey).Over(root.Get(reportKey)), own.Get(reportKey, "labels").Over(root.Get(reportKey, "labels"))
		if labels != nil {
			section = section.Put(yamltree.Entry{Position: labels.Position, Key: "labels", Node: labels})
		}
		if root = own; section != nil {
			root = own.Put(yamltree.Entry{Position: section.Position, Key: reportKey, Node: section})
		}
	}
	r := &Redrawn{Configs: configs}
	for _, arg := range overrides {
		e, err := yamltree.ParseAssignment("--set", arg, dir)
		if err != nil {
			return nil, err
		}
		if !within(e.Key, reportKey) {
			return nil, e.Errorf(e.Key, "only keys under report can change without running the sweep again, as in report.metric=area@0.3")
		}
		if root, err = withOverride(root, e); err != nil {
			return nil, err
		}
		if path := strings.Split(e.Key, "."); len(path) > 1 {
			r.Given = append(r.Given, path[1])
		} else {
			for _, setting := range e.Node.Entries {
				r.Given = append(r.Given, setting.Key)
			}
		}
	}
	var h header
	if err := root.Only(reportKey).Decode(&h); err != nil {
		return nil, err
	}
	if r.ReportSettings = h.Report; len(configs) == 1 && len(overrides) > 0 {
		r.Configs = []string{root.YAML()}
	}
	return r, nil
}
