// Package config reads a sweep's YAML, and expands its grid and cases into checked points.
package config

import (
	"fmt"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"handoff/internal/fault"
	"handoff/internal/jobs/job"
	"handoff/internal/pipeline/layout"
	"handoff/internal/pipeline/yamltree"
)

// Sweep is a config, expanded.
type Sweep struct {
	Name     string
	Seeds    []int64
	Device   string   // auto, cpu or cuda
	Keys     []string // the swept keys, after "case" if there are cases
	Points   []Point
	Report   layout.ReportSettings
	Warnings []string

	root *yamltree.Node
}

// header is the settings that hold for a whole sweep, and so cannot be swept.
type header struct {
	Name   string         `yaml:"name"`
	Seeds  []int64        `yaml:"seeds" min:"0"`
	Device string         `yaml:"device" enum:"auto,cpu,cuda"`
	Grid   *yamltree.Node `yaml:"sweep"`
	Cases  *yamltree.Node `yaml:"cases"`

	FilesFrom string `yaml:"files_from" path:"true"`

	Report layout.ReportSettings `yaml:"report"`
}

var headerKeys = []string{"name", "seeds", "device", "files_from", "sweep", "cases", reportKey}

func (h *header) Validate() error {
	if h.Seeds != nil && len(h.Seeds) == 0 {
		return fault.Setting("seeds", "list at least one seed")
	}
	if strings.ContainsAny(h.Name, "\r\n") || len(h.Name) > 200 {
		return fault.Setting("name", "a name is one line of at most 200 bytes")
	}
	return fault.Under("seeds", distinct(h.Seeds))
}

// Load reads a config, and applies overrides of the form dotted.key=value. Relative paths in
// those are relative to the working directory.
func Load(src Source, overrides []string) (*Sweep, error) {
	file, err := yamltree.Parse(src.Text, yamltree.Position{Source: src.Name, Line: 1, Dir: src.Dir})
	if err != nil {
		return nil, err
	}
	if file.Kind != yamltree.Map {
		return nil, file.Errorf("", "a config is a YAML map with data, models, and cascade or defer; 'handoff init' lists examples")
	}
	root, changes, err := override(file, overrides)
	if err != nil {
		return nil, err
	}
	if err := root.CheckKeys(new(document)); err != nil {
		return nil, err
	}
	h := header{Name: strings.TrimSuffix(filepath.Base(src.Name), filepath.Ext(src.Name)), Seeds: []int64{0}, Device: "auto", FilesFrom: src.Dir}
	if err := root.Only(headerKeys...).Decode(&h); err != nil {
		return nil, err
	}
	s := &Sweep{Name: h.Name, Seeds: h.Seeds, Device: h.Device, Report: h.Report, root: root}
	axes, err := readAxes(h)
	if err != nil {
		return nil, err
	}
	if err := checkChangedModels(file, changes, axes); err != nil {
		return nil, err
	}
	if err := s.expand(axes); err != nil {
		return nil, err
	}
	if err := s.checkReport(slices.ContainsFunc(overrides, func(arg string) bool { return !strings.HasPrefix(arg, reportKey) })); err != nil {
		return nil, err
	}
	for i := range s.Points {
		s.Points[i].FilesFrom = h.FilesFrom
	}
	s.warnOfShadows(file)
	return s, s.checkEffects()
}

// document is every top-level key.
type document struct {
	header
	Settings
}

// expand makes one point for each combination of the axes' choices. The last axis varies fastest.
func (s *Sweep) expand(axes []axis) error {
	runs := len(s.Seeds)
	for _, a := range axes {
		s.Keys = append(s.Keys, a.key)
		if runs *= len(a.choices); runs > job.MaxJobs {
			return a.at.Errorf("", "the sweep has more than the limit of %d jobs; split it into several", job.MaxJobs)
		}
	}
	base := s.root.Without(headerKeys...)
	for i := range runs / len(s.Seeds) {
		chosen := make([]choice, len(axes))
		for k, rest := len(axes)-1, i; k >= 0; k-- {
			n := len(axes[k].choices)
			chosen[k], rest = axes[k].choices[rest%n], rest/n
		}
		point, err := newPoint(base, chosen)
		if err != nil {
			return err
		}
		s.Points = append(s.Points, point)
	}
	return nil
}

// YAML returns a config that runs this sweep again from any folder, on the given device.
func (s *Sweep) YAML(device job.Device) string {
	pinned := &yamltree.Node{Kind: yamltree.Map, Entries: []yamltree.Entry{
		{Key: "name", Node: yamltree.Text(s.root.Position, s.Name)},
		{Key: "device", Node: yamltree.Text(s.root.Position, string(device))},
	}}
	if found, _ := s.Commands(); found {
		pinned = pinned.Put(yamltree.Entry{Key: "files_from", Node: yamltree.Text(s.root.Position, s.Points[0].FilesFrom)})
	}
	return pinned.Over(s.root).YAML()
}

// distinct blames the first item of a list that repeats an earlier one.
func distinct[T comparable](items []T) error {
	seen := make(map[T]bool, len(items))
	for i, item := range items {
		if seen[item] {
			return fault.Setting(strconv.Itoa(i), "%s is listed twice", fmt.Sprint(item))
		}
		seen[item] = true
	}
	return nil
}

func isHeaderKey(dotted string) bool {
	first, _, _ := strings.Cut(dotted, ".")
	return slices.Contains(headerKeys, first)
}
