package evaluate

import (
	"fmt"
	"math"

	"handoff/internal/fault"
)

// defaultProbability is how surely a guarantee holds unless its target says otherwise.
const defaultProbability = 0.95

// Target is one entry of `targets`: what an operating point must achieve. It is both the setting
// and, once Resolved, its form in a Spec.
type Target struct {
	MaxDeferral *float64 `yaml:"max_deferral" json:"max_deferral,omitzero" min:"0" max:"1"`
	MinAccuracy *float64 `yaml:"min_accuracy" json:"min_accuracy,omitzero" min:"0" max:"1"`
	// MaxCost bounds the mean cost of an input, in the unit of the stages' costs.
	MaxCost *float64 `yaml:"max_cost" json:"max_cost,omitzero" min:"0"`
	// Cost is c in the risk, error + c * deferral rate, which the threshold minimises.
	Cost *float64 `yaml:"cost" json:"cost,omitzero" min:"0"`
	// Probability is how surely the first three hold.
	Probability *float64 `yaml:"probability" json:"probability,omitzero" min:"0" max:"1"`
}

// Validate checks that the target asks for exactly one thing.
func (t Target) Validate() error {
	goals := 0
	for _, goal := range []*float64{t.MaxDeferral, t.MinAccuracy, t.MaxCost, t.Cost} {
		if goal == nil {
			continue
		}
		goals++
		if !(*goal >= 0) || math.IsInf(*goal, 0) || (goal != t.Cost && goal != t.MaxCost && *goal > 1) {
			return fault.Setting("", "%v is out of range: rates and accuracies lie in [0, 1], and a cost is at least 0", *goal)
		}
	}
	switch {
	case goals != 1:
		return fault.Setting("", "a target needs exactly one of max_deferral, min_accuracy, max_cost and cost")
	case t.Probability == nil:
		return nil
	case t.Cost != nil:
		return fault.Setting("probability", "a cost target gives no guarantee, so it takes no probability")
	case !(*t.Probability >= 0.5 && *t.Probability < 1):
		return fault.Setting("probability", "must be at least 0.5 and below 1, not %v", *t.Probability)
	}
	return nil
}

// Resolved returns the target with its default filled in, as a Spec needs it.
func (t Target) Resolved() Target {
	if t.Cost == nil && t.Probability == nil {
		t.Probability = new(defaultProbability)
	}
	return t
}

// String spells the target as operating_points.csv does: "min_accuracy=0.95", followed by "@0.99"
// if the probability is not the default.
func (t Target) String() string {
	var text string
	switch {
	case t.MaxDeferral != nil:
		text = fmt.Sprint("max_deferral=", *t.MaxDeferral)
	case t.MinAccuracy != nil:
		text = fmt.Sprint("min_accuracy=", *t.MinAccuracy)
	case t.MaxCost != nil:
		text = fmt.Sprint("max_cost=", *t.MaxCost)
	case t.Cost != nil:
		text = fmt.Sprint("cost=", *t.Cost)
	}
	if t.Probability != nil && *t.Probability != defaultProbability {
		text += fmt.Sprint("@", *t.Probability)
	}
	return text
}
