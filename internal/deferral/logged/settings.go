// Package logged makes stages of the columns of a log: a table with a row for each request and, for
// each model, how good its answer was, how sure it was and what it cost.
//
// Its errors are input errors that name the file, and the row where there is one.
package logged

import (
	"reflect"

	"handoff/internal/pipeline/yamltree"
)

// Settings is a model's `columns:`. A role that it does not name is the column PREFIX.ROLE or PREFIX_ROLE.
type Settings struct {
	Prefix string `yaml:"prefix"` // the model's name by default
	Roles
}

// ShorthandKey lets a prefix stand for the whole setting.
func (Settings) ShorthandKey() string { return "prefix" }

// Roles names the columns of one model. It has none for an empty role.
type Roles struct {
	Correct       string   `yaml:"correct" json:"correct,omitzero"`
	Quality       string   `yaml:"quality" json:"quality,omitzero"`
	Answer        string   `yaml:"answer" json:"answer,omitzero"`
	Confidence    string   `yaml:"confidence" json:"confidence,omitzero"`
	Logprob       string   `yaml:"logprob" json:"logprob,omitzero"`
	Uncertainty   string   `yaml:"uncertainty" json:"uncertainty,omitzero"`
	TokenLogprobs string   `yaml:"token_logprobs" json:"token_logprobs,omitzero"`
	Probabilities string   `yaml:"probabilities" json:"probabilities,omitzero"` // a list, or the prefix of a column for each class
	Cost          string   `yaml:"cost" json:"cost,omitzero"`
	Signals       []string `yaml:"signals" json:"signals,omitempty"`
}

// The roles that other code tells apart.
const (
	// SignalsRole is the one role that may have several columns.
	SignalsRole = "signals"
	costRole    = "cost"
	answerRole  = "answer"
)

// RoleNames lists the roles.
func RoleNames() []string {
	var names []string
	for _, f := range yamltree.Fields(reflect.TypeFor[Roles]()) {
		names = append(names, f.Key)
	}
	return names
}

// role is one role of a model, and the place of its column's name.
type role struct {
	name   string
	column *string
}

// all returns every role but the signals, and then one for each signal.
func (r *Roles) all() []role {
	var roles []role
	for _, f := range yamltree.Fields(reflect.TypeFor[Roles]()) {
		if column, single := reflect.ValueOf(r).Elem().FieldByIndex(f.Index).Addr().Interface().(*string); single {
			roles = append(roles, role{f.Key, column})
		}
	}
	for i := range r.Signals {
		roles = append(roles, role{SignalsRole, &r.Signals[i]})
	}
	return roles
}
