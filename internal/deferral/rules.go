package deferral

import (
	"errors"
	"fmt"
	"slices"
)

// The rules that serve as baselines.
const (
	// Confidence is the baseline of every cascade that has confidences.
	Confidence = "confidence"
	// Random is the baseline of the others.
	Random = "random"
	// BestSingle is what a cascade has to beat to be worth building.
	BestSingle = "best-single"
)

// Loss is the regression loss that a rule's network is trained with.
type Loss string

// The losses of the trained rules.
const (
	Squared  Loss = "squared"
	Absolute Loss = "absolute"
)

// Example is what a rule may look at when it scores the step from one stage to the next.
type Example struct {
	First  Output
	Second Output  // only diagnostics and training targets read it, or either's quality
	F      float64 // the output of a trained rule's network
}

// Needs is what a rule must be given in order to run.
type Needs struct {
	Deciding Columns // of every stage but the last
	Later    Columns // of every stage but the first
	Any      Columns // of at least one stage before the last
	Inputs   bool    // text or numeric features of the input itself
}

// Rule is one way to decide which stage of a cascade answers. It has exactly one of Score, Select and Fit.
type Rule struct {
	Name  string
	Needs Needs
	// Diagnostic marks a rule that runs the later stage or reads the label, and so cannot be deployed.
	Diagnostic bool
	// Optional marks a rule that runs by default only on logs.
	Optional bool
	// Combines says that the answer of the last stage is joined with the probabilities of the one before.
	Combines bool
	// Teams says that the rule can run where the last stages are a team. Those with a Score then ask the
	// member who is best on the held-out rows.
	Teams bool

	// Score gives a row's score for leaving a stage. All stages share one threshold.
	Score func(Example) float64
	// Target is what a trained rule's network regresses on, with Loss. It is nil for the others.
	Target func(Example) float64
	Loss   Loss
	// Select chooses among all stages at once, knowing what they will say.
	Select func(System) []Move
	// Fit returns the policies that suit the held-out rows at each price of cost.
	Fit func(holdout System) Family
}

// Trained reports whether the rule needs a network fitted on held-out rows.
func (r Rule) Trained() bool { return r.Target != nil }

// Learns reports whether the rule needs held-out rows.
func (r Rule) Learns() bool { return r.Trained() || r.Fit != nil || r.Combines }

// Rules returns every rule, in the order of the manual. The first ten are those of Jitkrittum et al. 2023.
func Rules() []Rule {
	network := func(e Example) float64 { return e.F }
	qualityGain := func(e Example) float64 { return e.Second.Quality - e.First.Quality }
	probabilityGain := func(e Example) float64 { return e.Second.Truth - e.First.Truth }
	classifier, probabilities := Needs{Deciding: Distribution}, Needs{Deciding: PlainAnswers, Later: PlainAnswers}
	doubt := func(e Example) float64 { return -e.First.Confidence }
	chances := Needs{Deciding: HasSignals | HasConfidence | HasChance, Later: HasChance}
	return []Rule{
		{Name: Confidence, Needs: Needs{Deciding: HasConfidence}, Teams: true, Score: doubt},
		{Name: "entropy", Needs: classifier, Teams: true, Score: func(e Example) float64 { return e.First.Entropy }},
		{Name: Random, Teams: true, Score: func(Example) float64 { return 0 }},
		{Name: "diff-01", Needs: Needs{Deciding: HasSignals}, Score: network, Target: qualityGain, Loss: Squared},
		{
			Name: "diff-prob", Needs: Needs{Deciding: Classifier, Later: PlainAnswers},
			Score: network, Target: probabilityGain, Loss: Absolute,
		},
		{
			Name: "max-prob", Needs: chances,
			Score:  func(e Example) float64 { return e.F - e.First.Confidence },
			Target: func(e Example) float64 { return e.Second.Confidence }, Loss: Squared,
		},
		{
			Name: "relative-confidence", Needs: chances, Diagnostic: true,
			Score: func(e Example) float64 { return e.Second.Confidence - e.First.Confidence },
		},
		{Name: "oracle-prob", Needs: probabilities, Diagnostic: true, Score: probabilityGain},
		{Name: "oracle-onehot", Diagnostic: true, Score: qualityGain},
		{Name: "oracle-selector", Needs: probabilities, Diagnostic: true, Select: System.selectByTruth},
		{Name: "margin", Needs: classifier, Optional: true, Teams: true, Score: func(e Example) float64 { return -e.First.Margin }},
		{Name: "chain", Needs: Needs{Deciding: HasSignals}, Optional: true, Fit: fitChain},
		{Name: "chain-skip", Needs: Needs{Any: HasSignals}, Optional: true, Teams: true, Fit: fitChainSkip},
		{Name: BestSingle, Optional: true, Teams: true, Fit: fitBestSingle},
		{Name: "input-router", Needs: Needs{Inputs: true}, Optional: true, Fit: fitRouter},
		{Name: "combine", Needs: Needs{Deciding: Classifier, Later: PlainAnswers}, Optional: true, Teams: true, Combines: true, Score: doubt},
	}
}

// Lookup returns the rule of that name.
func Lookup(name string) (Rule, bool) {
	rules := Rules()
	i := slices.IndexFunc(rules, func(r Rule) bool { return r.Name == name })
	if i < 0 {
		return Rule{}, false
	}
	return rules[i], true
}

// Names returns the names of all rules.
func Names() []string {
	var names []string
	for _, r := range Rules() {
		names = append(names, r.Name)
	}
	return names
}

// Offer is what a cascade has to give its rules.
type Offer struct {
	Names   []string  // of the stages, for messages
	Columns []Columns // by stage
	Inputs  bool      // as in Needs
	Holdout bool      // whether there are held-out rows
	Team    int       // as in System
	Limited bool      // whether some stage has a capacity
}

// deciding returns the columns of the stages that can hand a row on.
func (o Offer) deciding() []Columns { return o.Columns[:len(o.Columns)-max(o.Team, 1)] }

// Check says why the rule cannot run, if it cannot. The reason reads on from the rule's name.
func (r Rule) Check(o Offer) error {
	if o.Team > 1 && !r.Teams {
		return errors.New("cannot choose among several experts; chain-skip can")
	}
	if o.Limited && r.Diagnostic {
		return errors.New("is a diagnostic, and cannot keep to a capacity")
	}
	last := len(o.deciding())
	for stage, has := range o.Columns {
		var wanted Columns
		if stage < last {
			wanted |= r.Needs.Deciding
		}
		if stage > 0 {
			wanted |= r.Needs.Later
		}
		if !has.Has(wanted) {
			return fmt.Errorf("needs %s from %s", wanted&^has, o.Names[stage])
		}
	}
	switch {
	case !slices.ContainsFunc(o.Columns[:last], func(has Columns) bool { return has.Has(r.Needs.Any) }):
		return fmt.Errorf("needs %s from some stage before the last", r.Needs.Any)
	case r.Combines && o.Columns[last].Has(HasSignals):
		return fmt.Errorf("is for a last stage that gives plain answers, as a person does, and %s has a confidence", o.Names[last])
	case r.Needs.Inputs && !o.Inputs:
		return errors.New("needs the input's text (data.text, or --text-column) or its numeric features")
	case r.Learns() && !o.Holdout:
		return errors.New("needs held-out rows, and there are none; set --holdout, or holdout under data in a config")
	}
	return nil
}

// Baseline returns the rule that the others are compared with.
func (o Offer) Baseline() string {
	if slices.ContainsFunc(o.deciding(), func(has Columns) bool { return !has.Has(HasConfidence) }) {
		return Random
	}
	return Confidence
}
