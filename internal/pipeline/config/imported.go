package config

import (
	"fmt"
	"reflect"

	"handoff/internal/deferral/expert"
	"handoff/internal/fault"
	"handoff/internal/pipeline/yamltree"
)

// Imported reports whether the model's answers come from files, and not from a network.
func (m *Model) Imported() bool { return m != nil && m.Predictions != nil }

// validateImported refuses the settings of a network beside predictions.
func (m *Model) validateImported() error {
	for _, f := range yamltree.Fields(reflect.TypeFor[Model]()) {
		if f.Key != "predictions" && f.Key != "cost" && !reflect.ValueOf(*m).FieldByIndex(f.Index).IsZero() {
			return fault.Setting(f.Key, "does not apply to a model with predictions, which is not trained here")
		}
	}
	return nil
}

// checkImported refuses the uses of imported predictions that would need their network.
func (s *Settings) checkImported() error {
	if e := s.Expert; e != nil && e.Kind == expert.Model && e.Group != "" && s.Models[e.Model].Imported() {
		return fault.Setting("expert.group", "trains the expert's model on one group, and %s is only predictions", e.Model)
	}
	d := s.Defer
	if d == nil {
		return nil
	}
	for i, m := range d.Methods {
		key := fmt.Sprint("defer.methods.", i)
		switch {
		case m.Loss() != "" && s.Models[d.Model].Imported():
			return fault.Setting(key, "%s trains the model, and %s is only predictions; list methods from %s, %s, %s and %s",
				m.Method, d.Model, ModelConfidence, GroupOracle, CompareConfidence, LearnedOracle)
		case m.Trains() && s.Models[d.SecondModel].Imported():
			return fault.Setting(key, "%s takes any second net from %s, which is only predictions; name a model with an arch as defer.second_model",
				m.Method, d.SecondModel)
		}
	}
	return nil
}
