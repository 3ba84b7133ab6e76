package config

import (
	"maps"
	"reflect"
	"slices"
	"strings"

	"handoff/internal/dataset"
	"handoff/internal/dataset/source"
	"handoff/internal/deferral/expert"
	"handoff/internal/deferral/imported"
	"handoff/internal/deferral/logged"
	"handoff/internal/fault"
	"handoff/internal/nn/model"
	"handoff/internal/nn/train"
	"handoff/internal/pipeline/yamltree"
)

// The sources of stages that no field of Model stands for.
const (
	TrainedSource = "arch"
	ExpertSource  = "expert"
)

// Model is one entry of `models:`. A field with the tag source gives the model's outcome in place of
// a network, and the tag lists the other keys that go with it.
type Model struct {
	model.Settings
	Weights string         `yaml:"weights" path:"true"`
	Train   train.Settings `yaml:"train"` // with the top-level section as its defaults
	Data    ModelData      `yaml:"data"`
	Cost    float64        `yaml:"cost" min:"0"`

	StartFrom string   `yaml:"start_from"` // another model, whose trained weights are this one's first
	Distill   *Distill `yaml:"distill"`

	Predictions *imported.Settings `yaml:"predictions" source:"cost"`
	Columns     *logged.Settings   `yaml:"columns" source:"cost"`
	Program
}

// ModelData is the settings that choose one model's training rows.
type ModelData struct {
	Specialist *dataset.Specialist `yaml:"specialist"`
	// SkipBorrowed keeps the rows of data.borrow_test from the plain classifier.
	SkipBorrowed bool `yaml:"skip_borrowed"`
}

func sourceFields() []yamltree.Field {
	return slices.DeleteFunc(yamltree.Fields(reflect.TypeFor[Model]()), func(f yamltree.Field) bool { return f.Tag.Get("source") == "" })
}

func (m *Model) has(f yamltree.Field) bool {
	return !reflect.ValueOf(m).Elem().FieldByIndex(f.Index).IsZero()
}

// Source returns the key that says where the model's outcome comes from.
func (m *Model) Source() string {
	for _, f := range sourceFields() {
		if m.has(f) {
			return f.Key
		}
	}
	return TrainedSource
}

// Trained reports whether the model is a network of our own.
func (m *Model) Trained() bool { return m.Source() == TrainedSource }

// Imported reports whether the model's answers come from files of predictions.
func (m *Model) Imported() bool { return m != nil && m.Predictions != nil }

// Validate checks the architecture too, so that a model which no job uses is checked.
func (m *Model) Validate() error {
	if err := m.check(); err != nil {
		return err
	}
	var sources []string
	for _, source := range sourceFields() {
		if sources = append(sources, source.Key); !m.has(source) {
			continue
		}
		for _, f := range yamltree.Fields(reflect.TypeFor[Model]()) {
			if f.Key != source.Key && m.has(f) && !slices.Contains(strings.Fields(source.Tag.Get("source")), f.Key) {
				return fault.Setting(f.Key, "does not apply to a model with %s, which is not trained here", source.Key)
			}
		}
		return nil
	}
	if m.Arch == "" {
		return fault.Setting("", "needs %s, or an arch such as %s", strings.Join(sources, ", "), strings.Join(model.Architectures(), ", "))
	}
	if m.Train.Epochs == 0 && m.Weights == "" && m.StartFrom == "" {
		return fault.Setting("train.epochs", "0 epochs would leave the model untrained; give it weights, or train it")
	}
	_, err := m.Resolve()
	return err
}

// Source returns the source of the stage with a name.
func (s *Settings) Source(stage string) string {
	if s.Experts[stage] != nil {
		return ExpertSource
	}
	return s.Models[stage].Source()
}

// UsedStages lists the stages that are evaluated, the first stage first, and the models that play experts.
func (s *Settings) UsedStages() []string {
	var used []string
	if s.Cascade != nil {
		used = slices.Clone(s.Cascade.Models)
	}
	if s.Defer != nil {
		used = slices.Concat(used, []string{s.Defer.Model}, s.Team)
	}
	for _, name := range used {
		if e := s.Experts[name]; e != nil && e.Kind == expert.Model {
			used = append(used, e.Model)
		}
	}
	var once []string
	for _, name := range used {
		if !slices.Contains(once, name) {
			once = append(once, name)
		}
	}
	return once
}

// Cost returns the cost that the config gives a stage, or 0.
func (s *Settings) Cost(stage string) float64 {
	if e := s.Experts[stage]; e != nil {
		return e.Cost
	}
	return s.Models[stage].Cost
}

func (s *Settings) checkModel(key, name string) error {
	if _, ok := s.Models[name]; !ok {
		return fault.Setting(key, "%s", yamltree.Unknown("model", name, slices.Sorted(maps.Keys(s.Models))))
	}
	return nil
}

// checkLogged refuses columns where the data is no table, and agreement with a model that has none.
func (s *Settings) checkLogged() error {
	var models []string
	for _, name := range s.UsedStages() {
		if m := s.Models[name]; m != nil && m.Columns != nil {
			models = append(models, name)
		}
	}
	switch from := s.Data.LabelFrom; {
	case models != nil && !slices.Contains([]string{source.Log, "csv", "labels"}, s.Data.Source):
		return fault.Setting("models."+models[0]+".columns", "names columns of the data's table, and source %s has none; "+
			"use source log or csv, or give the model's file as its predictions", s.Data.Source)
	case from != "" && !slices.Contains(models, from):
		return fault.Setting("data.label_from", "%s", yamltree.Unknown("logged model", from, models))
	}
	return nil
}
