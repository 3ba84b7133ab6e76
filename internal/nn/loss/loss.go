// Package loss defines the training losses as graphs, and for each the plain function that turns a
// trained network's logits into class probabilities and a deferral score. A loss is one file.
//
// In the formulas there are L classes, y is the label, a is 1 if the expert is right, g is the
// logits, whose last output D defers, and s is softmax(g). With several experts, each has an a_j and
// an output D_j.
package loss

import (
	"fmt"
	"maps"
	"math"
	"slices"

	"handoff/internal/fault"
	"handoff/internal/nn/graph"
	"handoff/internal/pipeline/yamltree"
)

// The feeds of the losses. Each holds one number for every row and task, unless it says otherwise.
const (
	// FeedWeight scales a row's loss: 1 as a rule, and 0 where a label or an answer is missing.
	// The other feeds of such a row need only be finite. Floats.
	FeedWeight = "weight"
	// FeedLabel is y. Ints.
	FeedLabel = "label"
	// FeedTarget is the number that a regression aims at. Floats.
	FeedTarget = "target"
	// FeedCorrect is a, or its probability: a loss is then the mean over both outcomes. Floats, one
	// for each expert.
	FeedCorrect = "expert_correct"
	// FeedAnswered is 1 where one of several experts gave an answer, and else 0. Floats, one for each expert.
	FeedAnswered = "expert_answered"
	// FeedAnswer is the expert's answer. Ints.
	FeedAnswer = "expert_answer"
	// FeedExpertError is a model's estimate of the chance that the expert is wrong. Floats.
	FeedExpertError = "expert_error"
)

// Spec names a loss and its settings. Only those that the loss takes may be set.
type Spec struct {
	Name string `json:"name"`
	// Alpha holds one number, or one for each task.
	Alpha []float64 `json:"alpha,omitempty"`
	// Costs[y][i] is the cost of answering i when the label is y; without it, 1 for any error.
	Costs [][]float64 `json:"costs,omitempty"`
	// QueryCost is the cost of asking the expert.
	QueryCost float64 `json:"query_cost,omitzero"`
	// Budget is the largest share of a batch that may be left to the expert.
	Budget *float64 `json:"budget,omitzero"`
	// Experts is their number, if there are several.
	Experts int `json:"experts,omitzero"`
}

// Traits says what a loss needs and gives.
type Traits struct {
	// Feeds lists the feeds that the loss reads.
	Feeds []string
	// Defers says that each task has a last output, after those of its classes, for deferring.
	Defers bool
	// Teams says that the loss can have such an output for each of several experts.
	Teams bool
	// SeparateRejector says that the method gives that output a network of its own.
	SeparateRejector bool
	// The method defers when the score is at least 0, or with Strict when it is above 0.
	// With TuneThreshold it replaces 0 by a threshold tuned on held-out rows.
	Strict, TuneThreshold bool
}

// definition is what a loss's file registers.
type definition struct {
	Traits
	settings []string // the JSON names of the fields of Spec that apply
	// resolve checks the settings and fills in defaults. It may be nil.
	resolve func(spec *Spec, classes, tasks int) error
	// each returns the loss of each row and task, [rows, tasks, 1].
	each func(b batch) graph.Tensor
	// probabilities defaults to the softmax over the classes.
	probabilities func(classLogits []float64) []float64
	// score is the margin by which the method prefers to defer. It is nil unless Defers.
	score func(classLogits []float64, deferLogit float64) float64
	// gain takes the place of score if there are several experts: one expert's estimated chance of being
	// right, less the classifier's. It has the sign of score, and adds up over rows. It is nil unless Teams.
	gain func(classLogits []float64, deferLogit float64) float64
	// keeps, if set, marks the inputs that are never deferred, by the chance that the expert is right.
	keeps func(spec Spec, expertRight float64) bool
}

// definitions is filled by the losses' files as the program starts, and is then only read.
var definitions = map[string]definition{}

func register(name string, d definition) {
	d.Feeds = append(d.Feeds, FeedWeight)
	d.Defers, d.Teams = d.score != nil, d.gain != nil
	if d.probabilities == nil {
		d.probabilities = softmax
	}
	definitions[name] = d
}

// Names lists the losses.
func Names() []string { return slices.Sorted(maps.Keys(definitions)) }

// TraitsOf returns the traits of the loss of that name.
func TraitsOf(name string) Traits { return definitions[name].Traits }

// Reads reports whether the loss of that name reads a feed.
func Reads(name, feed string) bool { return slices.Contains(definitions[name].Feeds, feed) }

// Loss is a loss with its settings resolved for a problem.
type Loss struct {
	Traits
	// Spec has its defaults filled in, so that equal losses have equal specs.
	Spec Spec

	definition definition
	classes    int
}

// New checks a spec against a problem; a regression has one class. Its errors blame settings.
func New(spec Spec, classes, tasks int) (*Loss, error) {
	d, ok := definitions[spec.Name]
	if !ok {
		return nil, fault.Setting("", "%s", yamltree.Unknown("loss", spec.Name, Names()))
	}
	given := map[string]bool{
		"alpha": spec.Alpha != nil, "costs": spec.Costs != nil, "query_cost": spec.QueryCost != 0, "budget": spec.Budget != nil,
	}
	for _, key := range slices.Sorted(maps.Keys(given)) {
		if given[key] && !slices.Contains(d.settings, key) {
			return nil, fault.Setting(key, "does not apply to %s", spec.Name)
		}
	}
	if d.Defers && classes < 2 {
		return nil, fault.Setting("", "%s needs at least two classes", spec.Name)
	}
	if spec.Experts != 0 {
		if !d.Teams || spec.Experts < 2 {
			return nil, fault.Setting("", "%s cannot take %d experts", spec.Name, spec.Experts)
		}
		d.Feeds, d.score = append(slices.Clip(d.Feeds), FeedAnswered), d.gain
	}
	if d.resolve != nil {
		if err := d.resolve(&spec, classes, max(tasks, 1)); err != nil {
			return nil, err
		}
	}
	return &Loss{Traits: d.Traits, Spec: spec, definition: d, classes: classes}, nil
}

// ScoreNeedsExpert reports whether NeverDefers can be true.
func (s Spec) ScoreNeedsExpert() bool { return definitions[s.Name].keeps != nil }

// NeverDefers reports whether the loss keeps an input on which the expert is right with the given
// chance, whatever its score.
func (s Spec) NeverDefers(expertRight float64) bool {
	return s.ScoreNeedsExpert() && definitions[s.Name].keeps(s, expertRight)
}

// Outputs returns the number of logits for each task.
func (l *Loss) Outputs() int {
	if l.Defers {
		return l.classes + max(l.Spec.Experts, 1)
	}
	return l.classes
}

// Build returns the mean, over all rows and tasks, of the weight times the loss. The logits are
// [rows, tasks, outputs]. As the mean does not depend on the weights' sum, micro-batches add up.
func (l *Loss) Build(logits graph.Tensor) graph.Tensor {
	if outputs := l.Outputs(); len(logits.Shape()) != 3 || logits.Dim(-1) != outputs {
		return logits.Builder().Fail(fmt.Errorf("%s needs logits of shape [rows tasks %d], not %v", l.Spec.Name, outputs, logits.Shape()))
	}
	b := batch{Spec: l.Spec, logits: logits, classes: l.classes}
	return l.definition.each(b).Mul(b.floats(FeedWeight)).MeanAll()
}

// Decide turns the logits of one row and task into probabilities of the classes, and appends to scores
// a deferral score for each expert. A score is larger the more the method would defer to that expert.
// A loss that cannot defer gives one score, -Inf.
func (l *Loss) Decide(logits []float32, scores []float64) (probabilities, _ []float64) {
	g := make([]float64, len(logits))
	for i, v := range logits {
		g[i] = float64(v)
	}
	if !l.Defers {
		return l.definition.probabilities(g[:l.classes]), append(scores, math.Inf(-1))
	}
	for _, deferLogit := range g[l.classes:] {
		scores = append(scores, l.definition.score(g[:l.classes], deferLogit))
	}
	return l.definition.probabilities(g[:l.classes]), scores
}
