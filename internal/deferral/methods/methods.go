// Package methods is the table of the methods of learning to defer. A loss that defers is a method by
// itself, so it is one file of package loss. Any other method is one line here.
package methods

import (
	"slices"
	"strings"

	"handoff/internal/deferral"
	"handoff/internal/nn/loss"
	"handoff/internal/nn/train"
)

// Baseline is the method that the others are compared with.
const Baseline = "model-confidence"

// Defaults lists the methods that run if a config names none.
func Defaults() []string { return []string{loss.LCE, "compare-confidence"} }

// Always lists the methods that run besides those that a config names, given the number of experts.
func Always(experts int) []string {
	if experts > 1 {
		return []string{Baseline, "best-expert", "random-expert"}
	}
	return []string{Baseline}
}

// Choice is how a method chooses among several experts.
type Choice uint8

// The choices.
const (
	Cannot Choice = iota
	Best          // it asks the one who is best on the held-out rows
	Each          // it has a score for each
)

// Method says what a method trains, and how it decides.
type Method struct {
	Name string
	Team Choice

	// Loss trains a classifier that also gives the score. FromPlain starts it from the plain classifier, and
	// Imputes has a second net stand in for the answers that are missing.
	Loss               string
	FromPlain, Imputes bool

	// Methods without a Loss keep the plain classifier. Their score is the probability that a SecondNet
	// gives to its subject, the expert's true Accuracy on the row's group, a random draw with Lottery, or
	// else 1. MinusConfidence subtracts the classifier's confidence from it.
	SecondNet                          train.Subject
	Accuracy, Lottery, MinusConfidence bool
	// Threshold is their own cut. Without one it is tuned on the held-out rows.
	Threshold *deferral.Threshold
}

// All returns every method, by name.
func All() []Method {
	atLeast := func(t float64) *deferral.Threshold { return &deferral.Threshold{Value: t, Inclusive: true} }
	all := []Method{
		{Name: "lce-two-step", Loss: loss.LCE, FromPlain: true, Team: Each},
		{Name: "lce-impute", Loss: loss.LCE, Imputes: true},
		{Name: "compare-confidence", SecondNet: train.ExpertCorrect, MinusConfidence: true, Threshold: atLeast(0), Team: Each},
		{Name: Baseline, MinusConfidence: true, Team: Best},
		{Name: "learned-oracle", SecondNet: train.ExpertDomain, Threshold: &deferral.Threshold{Value: 0.5}},
		{Name: "group-oracle", Accuracy: true, MinusConfidence: true, Threshold: atLeast(0)},
		{Name: "best-expert", Lottery: true, Threshold: atLeast(deferral.LowestDraw), Team: Best},
		{Name: "random-expert", Lottery: true, Threshold: atLeast(deferral.LowestDraw), Team: Each},
	}
	for _, name := range loss.Names() {
		if traits := loss.TraitsOf(name); traits.Teams {
			all = append(all, Method{Name: name, Loss: name, Team: Each})
		} else if traits.Defers {
			all = append(all, Method{Name: name, Loss: name})
		}
	}
	slices.SortFunc(all, func(a, b Method) int { return strings.Compare(a.Name, b.Name) })
	return all
}

// Lookup returns the method with a name, or the zero value, which trains nothing and takes one expert.
func Lookup(name string) Method {
	all := All()
	if i := slices.IndexFunc(all, func(m Method) bool { return m.Name == name }); i >= 0 {
		return all[i]
	}
	return Method{}
}

// Names lists the methods that keep accepts.
func Names(keep func(Method) bool) []string {
	var names []string
	for _, m := range All() {
		if keep(m) {
			names = append(names, m.Name)
		}
	}
	return names
}

// Trains reports whether the method trains a network of its own.
func (m Method) Trains() bool { return m.Loss != "" || m.SecondNet != train.Labels }

// NeedsGroups reports whether the method is told which rows are the expert's own.
func (m Method) NeedsGroups() bool { return m.Accuracy || m.SecondNet == train.ExpertDomain }
