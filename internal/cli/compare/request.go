// Package compare writes the config that 'handoff compare' stands for, and blames that config's
// errors on the flags that wrote it.
package compare

import (
	"fmt"
	"math"
	"path/filepath"
	"reflect"
	"slices"
	"strconv"
	"strings"

	"github.com/goccy/go-yaml"

	"handoff/internal/fault"
	"handoff/internal/format/npy"
	"handoff/internal/pipeline/yamltree"
)

// Name is the name of the config, and so of the sweep unless the request has another.
const Name = "compare"

const defaultHoldout = 0.5

// Request is the command's arguments and flags. What is empty is left to its default.
type Request struct {
	Log         Log
	Files       []string // cheapest first
	Labels      string
	LabelColumn []string
	Classes     []string
	As          string
	Holdout     *float64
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
	r.Log.Models = trimmed(r.Log.Models)
	if err := r.check(); err != nil {
		return nil, err
	}
	targets, err := parseTargets(r.Targets)
	if err != nil {
		return nil, err
	}
	names, entries, data := r.Log.Models, []section(nil), r.Log.data()
	if r.Log.Path != "" {
		if entries, err = r.Log.models(); err != nil {
			return nil, err
		}
	} else {
		names, data = modelNames(r.Files), section{"source": "labels", "path": r.Labels, "holdout": defaultHoldout}
		for _, file := range r.Files {
			entries = append(entries, section{"predictions": present(section{"test": file, "as": r.As})})
		}
	}
	if at := slices.Index(names, r.Log.LabelFrom); r.Names != nil {
		if names = r.Names; at >= 0 {
			data["label_from"] = names[at]
		}
	}
	var models yaml.MapSlice
	for i, model := range entries {
		if r.Costs != nil {
			model["cost"] = r.Costs[i]
		}
		models = append(models, yaml.MapItem{Key: names[i], Value: model})
	}
	data["label"], data["classes"] = r.LabelColumn, r.Classes
	if present(data); r.Holdout != nil {
		data["holdout"] = *r.Holdout
	}
	if r.Calibration > 0 {
		data["calibration"] = r.Calibration
	}
	cascade := present(section{"models": names, "rules": trimmed(r.Rules)})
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
	logged, count, what := r.Log.Path != "", len(r.Files), "files"
	if logged {
		count, what = len(r.Log.Models), "models"
	}
	switch {
	case logged && (len(r.Files) > 0 || r.Labels+r.As != ""):
		return fault.Inputf("--log holds every model and the labels, so it takes no other files, --labels or --as; name its models with --models")
	case !logged && !reflect.ValueOf(r.Log).IsZero():
		return fault.Inputf("--log: name the log that --models, --test-log and the flags for its columns are about")
	case logged && !areDistinct(r.Log.Models):
		return fault.Inputf("--models: they must differ, and none may be empty")
	case !logged && len(r.Files) < 2:
		return fault.Inputf("give the predictions of two or more models, cheapest first, as in: handoff compare --labels labels.npy small.npy large.npy\n" +
			"or a log, as in: handoff compare --log calls.jsonl --models small,large")
	case !logged && r.Labels == "":
		return fault.Inputf("--labels: name the file with the true labels, in the predictions' row order")
	case r.Holdout != nil && !isFraction(*r.Holdout):
		return fault.Inputf("--holdout: needs a fraction of the rows, at least 0 and below 1, not %v", *r.Holdout)
	case !isFraction(r.Calibration):
		return fault.Inputf("--calibration: needs a fraction of the rows, at least 0 and below 1, not %v", r.Calibration)
	case r.Costs != nil && len(r.Costs) != count:
		return fault.Inputf("--costs: needs a number for each of the %d %s, and has %d", count, what, len(r.Costs))
	case slices.ContainsFunc(r.Costs, func(cost float64) bool { return !(cost > 0 && cost <= math.MaxFloat64) }):
		return fault.Inputf("--costs: each must be a number above 0")
	case r.Names != nil && len(r.Names) != count:
		return fault.Inputf("--names: needs a name for each of the %d %s, and has %d", count, what, len(r.Names))
	case r.Names != nil && !areDistinct(r.Names):
		return fault.Inputf("--names: they must differ, and none may be empty")
	}
	return nil
}

func trimmed(names []string) []string {
	var all []string
	for _, name := range names {
		all = append(all, strings.TrimSpace(name))
	}
	return all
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

// modelNames names each model after its file, in the shortest way that tells them apart. No model gets
// the name "expert", which the first release kept for a person, as scripts rely on the names that it gave.
func modelNames(files []string) []string {
	stem := func(file string) string {
		if _, array := npy.SplitName(file); array != "" {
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
		if areDistinct(names) && !slices.Contains(names, "expert") {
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
