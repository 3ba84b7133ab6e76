package config

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"

	"handoff/internal/deferral/evaluate"
	"handoff/internal/deferral/methods"
	"handoff/internal/fault"
	"handoff/internal/nn/train"
	"handoff/internal/pipeline/yamltree"
)

// Defer is the `defer:` section.
type Defer struct {
	Model string `yaml:"model"`
	// SecondModel is the model of the nets that predict the expert or reject; Model if not given.
	SecondModel string            `yaml:"second_model"`
	Methods     []Method          `yaml:"methods"`
	Negative    string            `yaml:"negative"`
	Targets     []evaluate.Target `yaml:"targets"`
}

// Method is one entry of `defer.methods`.
type Method struct {
	Method    string    `yaml:"method"`
	Name      string    `yaml:"name"`
	Threshold Threshold `yaml:"threshold"`
	TuneFor   string    `yaml:"tune_for"`
	// OwnConfidence takes the confidence of the model that plays the expert in place of a second net's.
	OwnConfidence bool `yaml:"own_confidence"`
	OwnMethod

	// The rest is for the methods that train with a deferral loss.
	Alpha     []float64       `yaml:"alpha" min:"0"`
	Costs     [][]float64     `yaml:"costs" min:"0"`
	QueryCost float64         `yaml:"query_cost" min:"0"`
	Budget    *float64        `yaml:"budget" min:"0" max:"1"`
	Impute    string          `yaml:"impute" enum:"probability,argmax"`
	Train     *train.Settings `yaml:"train"` // with the model's as its defaults
	// FromPlain starts from the plain classifier, or from one trained for PlainEpochs if that is set.
	FromPlain   bool `yaml:"from_plain"`
	PlainEpochs int  `yaml:"plain_epochs" min:"1" max:"1000000"`
	// StartFrom names an earlier method, whose trained weights are this one's first.
	StartFrom string `yaml:"start_from"`
}

// Threshold is a number, "tuned", or left to the method.
type Threshold struct {
	Value *float64
	Tuned bool
}

// UnmarshalSetting implements yamltree.Unmarshaler.
func (t *Threshold) UnmarshalSetting(value any) error {
	switch v := value.(type) {
	case int64:
		t.Value = new(float64(v))
	case float64:
		t.Value = &v
	default:
		if t.Tuned = value == "tuned"; !t.Tuned {
			return errors.New(`needs a number, or "tuned" to choose one on the held-out rows`)
		}
	}
	return nil
}

// Methods lists the methods of learning to defer.
func Methods() []string { return methods.Names(func(methods.Method) bool { return true }) }

// Kind returns what the method trains, and how it decides.
func (m *Method) Kind() methods.Method {
	kind := methods.Lookup(m.Method)
	if m.OwnConfidence {
		kind.SecondNet, kind.Team = train.Labels, methods.Cannot
	}
	return kind
}

// ShorthandKey implements yamltree.Shorthand.
func (*Method) ShorthandKey() string { return "method" }

// lossKeys lists the settings of the methods that train with a deferral loss.
func (m *Method) lossKeys() []given {
	return []given{
		{"alpha", m.Alpha != nil}, {"costs", m.Costs != nil}, {"query_cost", m.QueryCost != 0},
		{"budget", m.Budget != nil}, {"from_plain", m.FromPlain}, {"plain_epochs", m.PlainEpochs > 0}, {"train", m.Train != nil},
		{"start_from", m.StartFrom != ""},
	}
}

// Validate refuses settings that the method would ignore.
func (m *Method) Validate() error {
	if _, err := evaluate.ParseObjective(m.TuneFor); err != nil {
		return fault.Setting("tune_for", "%v", err)
	}
	switch {
	case m.OwnConfidence && methods.Lookup(m.Method).SecondNet != train.ExpertCorrect:
		return fault.Setting("own_confidence", "applies to compare-confidence alone")
	case m.StartFrom != "" && (m.FromPlain || m.PlainEpochs > 0 || m.Kind().FromPlain):
		return fault.Setting("start_from", "cannot be combined with a start from the plain classifier")
	case m.Impute != "" && !m.Kind().Imputes:
		return fault.Setting("impute", "applies to %s alone", strings.Join(methods.Names(func(m methods.Method) bool { return m.Imputes }), " and "))
	case m.Own():
		return m.checkOwn()
	case !slices.Contains(Methods(), m.Method):
		return fault.Setting("method", "%s", yamltree.Unknown("method", m.Method, Methods()))
	}
	if err := refuseGiven("does not apply to "+m.Method+", which uses the plain classifier as it is", m.lossKeys()...); err != nil && m.Kind().Loss == "" {
		return err
	}
	if m.Train != nil && m.Train.Epochs == 0 {
		return fault.Setting("train.epochs", "0 epochs would leave the deferring output untrained")
	}
	return cmp.Or(checkName(cmp.Or(m.Name, m.Method)), m.check(), fault.Under("alpha", distinct(m.Alpha)))
}

// complete fills in the defaults and what the methods' names imply, and adds the baselines that
// are not listed.
func (d *Defer) complete(experts int) {
	d.SecondModel = cmp.Or(d.SecondModel, d.Model)
	wanted := methods.Always(experts)
	if d.Methods == nil {
		wanted = append(methods.Defaults(), wanted...)
	}
	for _, name := range wanted {
		if !slices.ContainsFunc(d.Methods, func(m Method) bool { return m.Method == name }) {
			d.Methods = append(d.Methods, Method{Method: name})
		}
	}
	for i := range d.Methods {
		m := &d.Methods[i]
		m.Name, m.FromPlain = cmp.Or(m.Name, m.Method), m.FromPlain || m.PlainEpochs > 0 || m.Kind().FromPlain
		if m.Kind().Imputes {
			m.Impute = cmp.Or(m.Impute, train.ImputeProbability)
		}
	}
}

// Baseline returns the index of the method that the others are compared with, or -1.
func (d *Defer) Baseline() int {
	return slices.IndexFunc(d.Methods, func(m Method) bool { return m.Method == methods.Baseline })
}

func (s *Settings) checkDefer() error {
	d := s.Defer
	switch {
	case d == nil:
		return nil
	case d.Model == "":
		return fault.Setting("defer.model", "name the model that learns to defer")
	case len(s.Experts) == 0:
		return fault.Setting("defer", "needs an expert section, as in expert: {kind: classes, first: 5}")
	}
	var names []string
	for _, m := range d.Methods {
		if names = append(names, m.Name); s.Cascade != nil && s.Cascade.mayRun(m.Name) {
			return fault.Setting("defer.methods", "the name %s is that of a rule of the cascade; choose another", m.Name)
		}
	}
	if repeat, ok := errors.AsType[*fault.SettingError](distinct(names)); ok {
		return fault.Setting("defer.methods."+repeat.Key, "%s; give each use a name of its own", repeat.Problem)
	}
	if err := cmp.Or(s.checkModel("defer.model", d.Model), s.checkModel("defer.second_model", d.SecondModel)); err != nil {
		return err
	}
	return s.checkNetworks(d)
}

// checkNetworks refuses the methods that would train a model which is no network of our own.
func (s *Settings) checkNetworks(d *Defer) error {
	first, second := s.Models[d.Model], s.Models[d.SecondModel]
	for i, m := range d.Methods {
		key := fmt.Sprint("defer.methods.", i)
		if err := s.checkTeam(key, &m); err != nil {
			return err
		}
		switch {
		case m.Kind().Loss != "" && !first.Trained():
			return fault.Setting(key, "%s trains the model, and %s is only %s; list methods from %s", m.Method, d.Model, first.Source(),
				strings.Join(methods.Names(func(m methods.Method) bool { return m.Loss == "" }), ", "))
		case m.Kind().Trains() && !second.Trained():
			return fault.Setting(key, "%s takes any second net from %s, which is only %s; name a model with an arch as defer.second_model",
				m.Method, d.SecondModel, second.Source())
		}
	}
	return nil
}
