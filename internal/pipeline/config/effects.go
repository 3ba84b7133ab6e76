package config

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	"handoff/internal/nn/train"
	"handoff/internal/pipeline/yamltree"
)

// condition is what a setting needs of the others in order to change anything, at one point.
type condition struct {
	path  []string // where the setting is, if it is given
	met   bool
	needs string
	on    *yamltree.Node // the setting that decides it, if one does
}

// conditions lists those of the point. Models come before the methods that inherit from them.
func (p *Point) conditions() []condition {
	var all []condition
	training := func(s train.Settings, section ...string) {
		add := func(key string, met bool, needs, on string) {
			path, given := append(slices.Clone(section), key), p.root.Get(section...)
			if given.Get(key) == p.root.Get("train", key) {
				path = []string{"train", key}
			}
			all = append(all, condition{path, met, needs, given.Get(on)})
		}
		add("momentum", s.Optimizer == train.SGD, "without optimizer: sgd", "optimizer")
		if s.Optimizer == train.SGD {
			add("nesterov", s.Momentum > 0, "without a momentum above 0", "momentum")
		} else {
			add("nesterov", false, "without optimizer: sgd", "optimizer")
		}
		add("milestones", s.Schedule == train.Anneal, "without schedule: anneal", "schedule")
		add("anneal_factor", s.Schedule == train.Anneal, "without schedule: anneal", "schedule")
		add("temperature_scaling", section[0] == "models", "on a net that defers", "")
	}
	for _, name := range slices.Sorted(maps.Keys(p.Models)) {
		if m := p.Models[name]; m.Trained() {
			training(m.Train, "models", name, "train")
		}
	}
	for i, path := range methodPaths(p.root) {
		if own := p.Defer.Methods[i].Train; own != nil {
			training(*own, append(path, "train")...)
		}
	}

	d := p.Data
	hasSideFile := d.AnswersFile+d.VotesFile+d.GroupFile != ""
	for _, name := range p.Team {
		hasSideFile = hasSideFile || p.Experts[name].File != ""
		for _, key := range []string{"answered", "resample"} {
			const needs = "without defer: a cascade reads no answers on training rows"
			all = append(all, condition{append(p.expertPath(name), key), p.Defer != nil, needs, p.root.Get("defer")})
		}
	}
	isCorrupted := d.LabelNoise != nil || d.LongTail != nil || d.NoisyLabels != "" || d.NoisyLabel != nil
	return append(all,
		condition{[]string{"data", "corrupt"}, isCorrupted, "without label_noise, long_tail or noisy labels", nil},
		condition{[]string{"data", "file_rows"}, hasSideFile, "without a file of answers, votes or groups", nil},
	)
}

// methodPaths returns where each written entry of `defer.methods` is.
func methodPaths(root *yamltree.Node) [][]string {
	methods := root.Get("defer", "methods")
	switch {
	case methods.IsNull():
		return nil
	case methods.Kind != yamltree.List: // a list of one may be its bare item
		return [][]string{{"defer", "methods"}}
	}
	paths := make([][]string, len(methods.Items))
	for i := range paths {
		paths[i] = []string{"defer", "methods", strconv.Itoa(i)}
	}
	return paths
}

// checkEffects refuses the settings that change nothing at any point. Points share the nodes of what
// they inherit, so a node stands for one written setting. One of the file's that an override has put
// out of use is dropped instead, as the user has already said what is meant.
func (s *Sweep) checkEffects() error {
	var idle []*yamltree.Node
	reasons, used := map[*yamltree.Node]condition{}, map[*yamltree.Node]bool{}
	for i := range s.Points {
		for _, c := range s.Points[i].conditions() {
			n := s.Points[i].root.Get(c.path...)
			_, seen := reasons[n]
			switch {
			case n.IsNull() || n.Value == false:
			case c.met:
				used[n] = true
			case !seen:
				idle, reasons[n] = append(idle, n), c
			}
		}
	}
	var errs []error
	for _, n := range slices.DeleteFunc(idle, func(n *yamltree.Node) bool { return used[n] }) {
		c := reasons[n]
		if c.on != nil && c.on.IsArgument() && !n.IsArgument() {
			if pruned := s.root.Prune(n); pruned != s.root {
				s.root = pruned
				continue
			}
		}
		errs = append(errs, n.Errorf(strings.Join(c.path, "."), "has no effect %s", c.needs))
	}
	return errors.Join(errs...)
}

// warnOfShadows points out a key of `train:` that is swept or set, and that every model overrides.
func (s *Sweep) warnOfShadows(file *yamltree.Node) {
	var changed []string
	inherited := map[string]bool{}
	for _, p := range s.Points {
		for _, e := range dotted(p.root.Get("train")) {
			if !e.Node.IsNull() && e.Node != file.Get("train", e.Key) && !slices.Contains(changed, e.Key) {
				changed = append(changed, e.Key)
			}
			for name := range p.Models {
				inherited[e.Key] = inherited[e.Key] || p.root.Get("models", name, "train", e.Key) == e.Node
			}
		}
	}
	for _, key := range changed {
		if !inherited[key] {
			s.Warnings = append(s.Warnings, fmt.Sprintf("train.%s changes nothing, as no model inherits it; set models.NAME.train.%[1]s", key))
		}
	}
}
