// Package compare writes the config that 'handoff compare' stands for, and puts that config's
// errors back into the command's own terms.
package compare

import (
	"fmt"
	"math"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/goccy/go-yaml"

	"handoff/internal/deferral/imported"
	"handoff/internal/fault"
	"handoff/internal/pipeline/yamltree"
)

// Name is the name of the config, and so of the sweep unless the request has another.
const Name = "compare"

// Request is the command's arguments and flags. What is empty is left to its default.
type Request struct {
	Files       []string // cheapest first
	Labels      string
	LabelColumn []string
	Classes     []string
	As          string
	Holdout     float64
	Calibration float64
	Rules       []string
	Costs       []float64
	Targets     []string
	Names       []string // of the models
	Name        string   // of the sweep
}

type section = map[string]any

// Config returns the request as YAML.
func (r Request) Config() ([]byte, error) {
	if err := r.check(); err != nil {
		return nil, err
	}
	targets, err := parseTargets(r.Targets)
	if err != nil {
		return nil, err
	}
	names := r.Names
	if names == nil {
		names = modelNames(r.Files)
	}
	var models yaml.MapSlice
	for i, file := range r.Files {
		model := section{"predictions": present(section{"test": file, "as": r.As})}
		if r.Costs != nil {
			model["cost"] = r.Costs[i]
		}
		models = append(models, yaml.MapItem{Key: names[i], Value: model})
	}
	data := present(section{"source": "labels", "path": r.Labels, "label": r.LabelColumn, "classes": r.Classes, "holdout": r.Holdout})
	if r.Calibration > 0 {
		data["calibration"] = r.Calibration
	}
	cascade := present(section{"models": names, "rules": r.rules()})
	if targets != nil {
		cascade["targets"] = targets
	}
	// JSON quotes every string, so no file's name can be taken for YAML.
	return yaml.MarshalWithOptions(present(section{"name": r.Name, "device": "cpu", "data": data, "models": models, "cascade": cascade}), yaml.JSON())
}

// present drops the empty strings and lists from a section.
func present(s section) section {
	for key, value := range s {
		if list, isList := value.([]string); isList && len(list) == 0 || value == "" {
			delete(s, key)
		}
	}
	return s
}

func (r Request) check() error {
	isFraction := func(v float64) bool { return v >= 0 && v < 1 }
	switch {
	case len(r.Files) < 2:
		return fault.Inputf("give the predictions of two or more models, cheapest first, as in: handoff compare --labels labels.npy small.npy large.npy")
	case r.Labels == "":
		return fault.Inputf("--labels: name the file with the true labels, in the predictions' row order")
	case !isFraction(r.Holdout):
		return fault.Inputf("--holdout: needs a fraction of the rows, at least 0 and below 1, not %v", r.Holdout)
	case !isFraction(r.Calibration):
		return fault.Inputf("--calibration: needs a fraction of the rows, at least 0 and below 1, not %v", r.Calibration)
	case r.Costs != nil && len(r.Costs) != len(r.Files):
		return fault.Inputf("--costs: needs a number for each of the %d files, and has %d", len(r.Files), len(r.Costs))
	case slices.ContainsFunc(r.Costs, func(cost float64) bool { return !(cost > 0 && cost <= math.MaxFloat64) }):
		return fault.Inputf("--costs: each must be a number above 0")
	case r.Names != nil && len(r.Names) != len(r.Files):
		return fault.Inputf("--names: needs a name for each of the %d files, and has %d", len(r.Files), len(r.Names))
	case r.Names != nil && !areDistinct(r.Names):
		return fault.Inputf("--names: they must differ, and none may be empty")
	}
	return nil
}

func (r Request) rules() []string {
	var names []string
	for _, name := range r.Rules {
		names = append(names, strings.TrimSpace(name))
	}
	return names
}

// parseTargets reads targets as operating_points.csv spells them: min_accuracy=0.95, or with the
// probability of the guarantee, min_accuracy=0.95@0.99.
func parseTargets(texts []string) ([]section, error) {
	kinds := []string{"max_deferral", "min_accuracy", "max_cost", "cost"}
	var targets []section
	for _, text := range texts {
		kind, numbers, _ := strings.Cut(text, "=")
		if kind = strings.TrimSpace(kind); !slices.Contains(kinds, kind) {
			return nil, fault.Inputf("--target: %s", yamltree.Unknown("target", kind, kinds))
		}
		target, keys := section{}, []string{kind, "probability"}
		for i, number := range strings.SplitN(numbers, "@", len(keys)) {
			v, err := strconv.ParseFloat(strings.TrimSpace(number), 64)
			if err != nil || math.IsNaN(v) || math.IsInf(v, 0) {
				return nil, fault.Inputf("--target: %q needs a number, as in min_accuracy=0.95", text)
			}
			target[keys[i]] = v
		}
		targets = append(targets, target)
	}
	return targets, nil
}

// modelNames names each model after its file, in the shortest way that tells them apart.
func modelNames(files []string) []string {
	stem := func(file string) string {
		if _, array := imported.SplitName(file); array != "" {
			return array
		}
		return strings.TrimSuffix(filepath.Base(file), filepath.Ext(file))
	}
	folder := func(file string) string { return strings.Trim(filepath.Base(filepath.Dir(file)), "./") }
	names := make([]string, len(files))
	for _, name := range []func(string) string{stem, folder, filepath.Base} {
		for i, file := range files {
			names[i] = name(file)
		}
		if areDistinct(names) && !slices.Contains(names, "expert") { // in the results, that would look like a person
			return names
		}
	}
	for i, file := range files {
		names[i] = fmt.Sprintf("%s-%d", stem(file), i+1)
	}
	return names
}

func areDistinct(names []string) bool {
	taken := append([]string{""}, names...)
	return len(slices.Compact(slices.Sorted(slices.Values(taken)))) == len(taken)
}

// position matches the place in the config with which an error begins, and the key that it blames.
var position = regexp.MustCompile(`^` + Name + `:\d+: (?:(models\.[^\n]*?\.predictions(?:\.as)?|[\w.]+): )?`)

// Reword makes an input error speak of flags where it spoke of the config's settings.
func Reword(err error) error {
	if !fault.IsInput(err) {
		return err
	}
	text := err.Error()
	if match := position.FindStringSubmatch(text); match != nil {
		text = flagFor(match[1]) + text[len(match[0]):]
	}
	return fault.Inputf("%s", strings.NewReplacer(
		"data.holdout", "--holdout", "data.classes", "--classes", "data.decimal", "--set data.decimal",
		`"as: logits"`, "--as logits", `"as: probabilities"`, "--as probabilities",
	).Replace(text))
}

// flagFor returns how a message about a key begins. One about a file names the file itself.
func flagFor(key string) string {
	if strings.HasSuffix(key, ".predictions.as") {
		return "--as: "
	}
	for _, f := range []struct{ key, flag string }{
		{"data.label", "--label-column"}, {"data.classes", "--classes"}, {"data.holdout", "--holdout"},
		{"data.calibration", "--calibration"}, {"data", "--labels"},
		{"cascade.rules", "--rules"}, {"cascade.targets", "--target"}, {"name", "--name"},
	} {
		if key == f.key || strings.HasPrefix(key, f.key+".") {
			return f.flag + ": "
		}
	}
	return ""
}
