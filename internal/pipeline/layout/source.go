package layout

import (
	"handoff/internal/deferral"
	"handoff/internal/deferral/imported"
	"handoff/internal/deferral/logged"
	"handoff/internal/nn/loss"
)

// The kinds of Source that a bundle can hold.
const (
	Network  = "network"
	Rule     = "rule" // the networks of a trained rule
	Imported = "imported"
	Logged   = "logged"
	Expert   = "expert"
)

// Source says how to get, for a new input, what a job gave for the data: by running a network, by
// reading what the user brings, or by asking someone. Bundles hold it too.
type Source struct {
	Kind string `json:"kind"`

	// Weights names the job that trained a network, and Loss turns its logits into probabilities and a score.
	Weights   string     `json:"weights,omitzero"`
	Loss      *loss.Spec `json:"loss,omitzero"`
	Precision string     `json:"precision,omitzero"` // that it was evaluated at
	// ExpertModel names the network that gives the chance that the expert is right, for loss.Spec.NeverDefers.
	ExpertModel string `json:"expert_model,omitzero"`

	// Form is how an imported model's predictions were read.
	Form *imported.Form `json:"form,omitzero"`
	// HeaderOrder is the classes as the header of its file ordered them, for a file that comes without one.
	HeaderOrder []string `json:"header_order,omitempty"`

	// Log is where a logged model's reply is in a table, and Columns what its outcome held in the sweep.
	Log     *logged.Form     `json:"log,omitzero"`
	Columns deferral.Columns `json:"columns,omitzero"`
}

// Table says how a sweep read its table, so that new rows can be read in the same way. Bundles hold it too.
type Table struct {
	// Shared has a text or features only if rules route on those columns, and not on the data's examples.
	logged.Shared
	// Header names the columns of a file that has no header.
	Header  []string `json:"header,omitempty"`
	Decimal string   `json:"decimal,omitzero"` // the mark itself, if a setting gave it
}
