package deferral

import "slices"

// The rules that other code must tell apart.
const (
	// Confidence is the baseline of every cascade.
	Confidence = "confidence"
	// OracleSelector chooses among all stages at once, so it has no pairwise score.
	OracleSelector = "oracle-selector"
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
	Second Output  // only diagnostics and training targets read it
	Label  int32   // likewise
	F      float64 // the output of a trained rule's network
}

// Rule is one way to decide which inputs leave a stage of a cascade (Jitkrittum et al. 2023).
type Rule struct {
	Name string
	// Diagnostic marks a rule that runs the later stage or reads the label, and so cannot be deployed.
	Diagnostic bool
	// Score gives the deferral score. It is nil for OracleSelector alone.
	Score func(Example) float64
	// Target is what a trained rule's network regresses on, with Loss. It is nil for the others.
	Target func(Example) float64
	Loss   Loss
}

// Trained reports whether the rule needs a network fitted on held-out rows.
func (r Rule) Trained() bool { return r.Target != nil }

// Rules returns every rule, in the order of the manual.
func Rules() []Rule {
	network := func(e Example) float64 { return e.F }
	answerGain := func(e Example) float64 { return e.Second.Correct(e.Label) - e.First.Correct(e.Label) }
	probabilityGain := func(e Example) float64 { return e.Second.Truth - e.First.Truth }
	return []Rule{
		{Name: Confidence, Score: func(e Example) float64 { return -e.First.Confidence }},
		{Name: "entropy", Score: func(e Example) float64 { return e.First.Entropy }},
		{Name: "random", Score: func(Example) float64 { return 0 }},
		{Name: "diff-01", Score: network, Target: answerGain, Loss: Squared},
		{Name: "diff-prob", Score: network, Target: probabilityGain, Loss: Absolute},
		{
			Name:   "max-prob",
			Score:  func(e Example) float64 { return e.F - e.First.Confidence },
			Target: func(e Example) float64 { return e.Second.Confidence },
			Loss:   Squared,
		},
		{
			Name:       "relative-confidence",
			Diagnostic: true,
			Score:      func(e Example) float64 { return e.Second.Confidence - e.First.Confidence },
		},
		{Name: "oracle-prob", Diagnostic: true, Score: probabilityGain},
		{Name: "oracle-onehot", Diagnostic: true, Score: answerGain},
		{Name: OracleSelector, Diagnostic: true},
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
