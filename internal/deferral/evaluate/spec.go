// Package evaluate turns stages and deferral scores into the curves, metrics and operating points
// of one sweep point and seed.
package evaluate

import (
	"slices"

	"handoff/internal/deferral"
)

// Spec is the settings of an evaluate job. Exactly one of Cascade and Defer is set. Besides the
// inputs that it names, the job takes those that dataset.Load reads. Names that the user chose
// belong in the layout.
type Spec struct {
	Cascade *Cascade `json:"cascade,omitzero"`
	Defer   *Defer   `json:"defer,omitzero"`
	// Targets are met on the calibration rows, by every method that can be deployed.
	Targets []Target `json:"targets,omitempty"`
	// Negative names the class whose false-positive rate is compared between groups. Without it
	// binary tasks use their first class, and other tasks report no discrimination.
	Negative string `json:"negative,omitzero"`
	// Focus lists the classes that the confidence histograms set apart from the rest: those of a
	// specialist, say, or those with noisy labels.
	Focus []int `json:"focus,omitempty"`
	// Draws lists further draws of the experts' answers on the test rows, over which the result is the
	// mean. Each names the inputs that take the place of the experts'.
	Draws []map[string]string `json:"draws,omitempty"`
}

// Kind implements job.Spec.
func (Spec) Kind() (string, int) { return "evaluate", 1 }

// Stage names an input that package stage can read.
type Stage struct {
	Input string `json:"input"`
	// Cost, if positive, replaces the cost that the stage recorded. With it here, a new cost
	// repeats the evaluation alone.
	Cost float64 `json:"cost,omitzero"`
	// Capacity is the largest share of a batch that the stage may be asked about, if that is below 1.
	Capacity *float64 `json:"capacity,omitzero"`
	// Name is that of one of several experts, for the metrics that are about them.
	Name string `json:"name,omitzero"`

	byRow         bool // each row has a cost of its own
	member        bool // of a team
	probabilities bool // are read too, if it has any
}

// Cascade is two or more stages, cheapest first, and the rules to compare on them.
type Cascade struct {
	Stages []Stage `json:"stages"`
	// Team is how many of the last stages are alternatives, if several are.
	Team int `json:"team,omitzero"`
	// Rules gains deferral.Offer.Baseline at its front if it lacks it.
	Rules []Rule `json:"rules"`
	// Inputs names the input that holds, for stage.ReadInputs, what a rule may route on. Without it such
	// a rule reads the data's examples.
	Inputs string `json:"inputs,omitzero"`
}

// Rule is one of deferral.Rules, or a user's own.
type Rule struct {
	Name string `json:"name"`
	// Scores names, for a trained rule, the input with the final scores of each stage but the last.
	Scores []string `json:"scores,omitempty"`
	// Own marks a user's rule, of which nothing is known but its Scores.
	Own bool `json:"own,omitzero"`
}

// Defer compares methods of learning to defer to one expert, or to a team.
type Defer struct {
	Model    Stage    `json:"model"` // the plain classifier, which is also reported alone
	Expert   Stage    `json:"expert"`
	Others   []Stage  `json:"others,omitempty"` // the rest of the team
	Methods  []Method `json:"methods"`
	Baseline int      `json:"baseline"` // the index of model-confidence in Methods
}

// Method is one way to defer. For each task the evaluator keeps the candidate that does best on the
// held-out rows, and the first of those that tie.
type Method struct {
	Candidates []Candidate `json:"candidates"`
	Objective  Objective   `json:"objective,omitzero"`
	// TuneThreshold picks the threshold on the held-out rows. Otherwise it is Threshold, or failing
	// that the one stored with the candidate's scores.
	TuneThreshold bool                `json:"tune_threshold,omitzero"`
	Threshold     *deferral.Threshold `json:"threshold,omitzero"`
	// Diagnostic marks a method that knows what a deployed system would not.
	Diagnostic bool `json:"diagnostic,omitzero"`
}

// Candidate is a classifier and a deferral score. The score is v, or v - max p with
// MinusConfidence, where v is read from Scores, or is Rejector's probability of class 1, or is 1
// if neither is named:
//
//	lce                 Scores
//	model-confidence    MinusConfidence
//	compare-confidence  Rejector, MinusConfidence
//	learned-oracle      Rejector
//	group-oracle        Scores (the expert's true accuracy on the row), MinusConfidence
type Candidate struct {
	Classifier      string `json:"classifier"` // a stage input
	Scores          string `json:"scores,omitzero"`
	Rejector        string `json:"rejector,omitzero"` // a stage input with two classes
	MinusConfidence bool   `json:"minus_confidence,omitzero"`
	// Lottery takes a random draw for the score.
	Lottery bool `json:"lottery,omitzero"`
	// Each says that there is a score for each member of the team. Without it, the rows go to the one who
	// is best on the held-out rows.
	Each bool `json:"each,omitzero"`
	// Alpha is reported as the metric "alpha" when this candidate is chosen.
	Alpha *float64 `json:"alpha,omitzero"`
}

// scorers describes the candidate's scores, given the size of the team.
func (c Candidate) scorers(team int) []deferral.Scorer {
	scorers := []deferral.Scorer{{Stored: c.Scores, Rejector: c.Rejector, MinusConfidence: c.MinusConfidence}}
	if c.Each && team > 1 {
		scorers = slices.Repeat(scorers, team)
	}
	for i := range scorers {
		if c.Lottery {
			scorers[i].Lottery = 1 + i
		} else if len(scorers) > 1 {
			scorers[i].Experts, scorers[i].Expert = team, i
		}
	}
	return scorers
}
