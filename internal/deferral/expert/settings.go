// Package expert gives the answers of the person, real or simulated, to whom a model may defer.
package expert

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"handoff/internal/dataset"
	"handoff/internal/fault"
	"handoff/internal/pipeline/yamltree"
)

// The kinds of expert.
const (
	Classes = "classes" // right on some classes, and guesses on the others
	Groups  = "groups"  // right with a probability that depends on the row's group
	Votes   = "votes"   // one draw from the row's human votes
	Answers = "answers" // recorded answers, which some rows may lack
	Model   = "model"   // another stage
)

// Settings is the `expert:` section, or one entry of `experts:`.
type Settings struct {
	Kind     string            `yaml:"kind" enum:"classes,groups,votes,answers,model"`
	First    *int              `yaml:"first" min:"0"`
	Classes  dataset.ClassList `yaml:"classes"`
	Accuracy Accuracy          `yaml:"accuracy"`
	File     string            `yaml:"file" path:"true"`
	Column   []string          `yaml:"column"`
	Model    string            `yaml:"model"`
	Group    string            `yaml:"group"`
	Answered *float64          `yaml:"answered" min:"0" max:"1"`
	Redraw   int               `yaml:"redraw" min:"0"`
	Draws    int               `yaml:"draws" min:"1" max:"100"`
	Resample bool              `yaml:"resample"`
	Cost     float64           `yaml:"cost" min:"0"`
	// Capacity is the largest share of a batch that the expert may be asked about.
	Capacity *float64 `yaml:"capacity" min:"0" max:"1"`
	// Long says that File has a line for each row and expert.
	Long *dataset.LongTable `yaml:"long"`
}

// Limit returns the capacity, or nil if the expert can take every row.
func (s Settings) Limit() *float64 {
	if s.Capacity == nil || *s.Capacity == 1 {
		return nil
	}
	return s.Capacity
}

// Accuracy is one probability, or one for each group.
type Accuracy struct {
	All     *float64
	ByGroup map[string]float64
}

// UnmarshalSetting implements yamltree.Unmarshaler.
func (a *Accuracy) UnmarshalSetting(value any) error {
	groups, byGroup := value.(map[string]any)
	if !byGroup {
		p, err := probability(value)
		a.All = &p
		return err
	}
	a.ByGroup = map[string]float64{}
	for _, group := range slices.Sorted(maps.Keys(groups)) {
		var err error
		if a.ByGroup[group], err = probability(groups[group]); err != nil {
			return fault.Under(group, err)
		}
	}
	return nil
}

func probability(value any) (float64, error) {
	p, ok := value.(float64)
	if whole, isWhole := value.(int64); isWhole {
		p, ok = float64(whole), true
	}
	if !ok || !(p >= 0 && p <= 1) {
		return 0, fmt.Errorf("needs a number from 0 to 1, not %v", value)
	}
	return p, nil
}

// Validate refuses the settings that the kind would ignore, and asks for those that it needs.
func (s Settings) Validate() error {
	if s.Kind == "" {
		return fault.Setting("", "needs a kind: classes, groups, votes, answers or model")
	}
	for _, key := range []struct {
		name  string
		set   bool
		kinds []string
	}{
		{"first", s.First != nil, []string{Classes}},
		{"classes", s.Classes != nil, []string{Classes}},
		{"accuracy", s.Accuracy.All != nil || s.Accuracy.ByGroup != nil, []string{Classes, Groups}},
		{"file", s.File != "", []string{Groups, Votes, Answers}},
		{"column", s.Column != nil, []string{Groups, Votes, Answers}},
		{"long", s.Long != nil, []string{Answers}},
		{"model", s.Model != "", []string{Model}},
		{"group", s.Group != "", []string{Model}},
		{"draws", s.Draws > 1, []string{Classes, Groups, Votes}},
		{"resample", s.Resample, []string{Votes}},
		{"redraw", s.Redraw != 0, []string{Classes, Groups, Votes}},
	} {
		if key.set && !slices.Contains(key.kinds, s.Kind) {
			return fault.Setting(key.name, "applies to an expert of kind %s, and this one is of kind %s", strings.Join(key.kinds, " or "), s.Kind)
		}
	}
	switch {
	case s.Kind == Classes && s.Accuracy.ByGroup != nil:
		return fault.Setting("accuracy", "needs one number: the accuracy on the expert's classes")
	case s.Kind == Classes:
		return dataset.ClassSet{First: s.First, Classes: s.Classes}.Validate()
	case s.Kind == Groups && len(s.Accuracy.ByGroup) == 0:
		return fault.Setting("accuracy", "needs a number for each group, as in {aae: 0.75, other: 0.9}")
	case s.Kind == Model && s.Model == "":
		return fault.Setting("model", "name the model that plays the expert")
	case s.Long != nil && (s.File == "" || s.Column != nil):
		return fault.Setting("long", "needs a file, and takes the place of column")
	case s.Kind != Votes && len(s.Column) > 1:
		return fault.Setting("column", "needs one column")
	}
	return nil
}

// Resolve checks the settings against the data, and returns the spec of the expert's job.
func (s Settings) Resolve(info dataset.Info) (Spec, error) {
	spec := Spec{Type: s.Kind, Redraw: s.Redraw, Resample: s.Resample}
	if s.Answered != nil && *s.Answered < 1 {
		spec.Answered = s.Answered
	}
	var err error
	switch {
	case s.Kind == Classes:
		spec.Accuracy = []float64{*cmp.Or(s.Accuracy.All, new(1.0))}
		spec.Classes, err = dataset.ClassSet{First: s.First, Classes: s.Classes}.Resolve(info)
	case info.Placeholder:
		spec.Accuracy = slices.Sorted(maps.Values(s.Accuracy.ByGroup))
	case s.Kind == Groups:
		spec.Accuracy, err = accuracyByGroup(s.Accuracy.ByGroup, info)
	case s.Kind == Votes && !info.HasVotes:
		err = fault.Setting("kind", "the data has no votes; name their file or columns")
	case s.Kind == Answers && !info.HasAnswers:
		err = fault.Setting("kind", "the data has no answers; name their file or column")
	case s.Group != "":
		group, missing := findGroup(s.Group, info)
		spec.Group, err = &group, fault.Under("group", missing)
	}
	return spec, err
}

func accuracyByGroup(given map[string]float64, info dataset.Info) ([]float64, error) {
	accuracy := slices.Repeat([]float64{-1}, len(info.Groups))
	for _, name := range slices.Sorted(maps.Keys(given)) {
		group, err := findGroup(name, info)
		if err != nil {
			return nil, fault.Under("accuracy."+name, err)
		}
		accuracy[group] = given[name]
	}
	if group := slices.Index(accuracy, -1); group >= 0 {
		return nil, fault.Setting("accuracy", "has no number for the group %q", info.Groups[group])
	}
	return accuracy, nil
}

func findGroup(name string, info dataset.Info) (int, error) {
	if len(info.Groups) == 0 {
		return 0, errors.New("the data has no groups; name their column or file")
	}
	group, found := dataset.NewClassIndex(info.Groups).Named(name)
	if !found {
		return 0, errors.New(yamltree.Unknown("group", name, info.Groups))
	}
	return group, nil
}
