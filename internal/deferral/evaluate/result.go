package evaluate

import (
	"slices"

	"handoff/internal/deferral"
)

// Steps is the number of equal steps in which a curve is sampled.
const Steps = 100

// The metrics that reports look up. The manual lists them all.
const (
	MetricAccuracy           = "accuracy"
	MetricArea               = "area"
	MetricCostArea           = "cost_area"
	MetricSystemAccuracy     = "system_accuracy"
	MetricCoverage           = "coverage"
	MetricClassifierAccuracy = "classifier_accuracy"
	MetricExpertAccuracy     = "expert_accuracy"
	MetricDiscrimination     = "discrimination"
	MetricFPR                = "fpr"
	MetricNegatives          = "negatives"
	MetricFalsePositives     = "false_positives"
	MetricAUROC              = "auroc"
	MetricAUPR               = "aupr"
	// SuffixMean and SuffixMax follow MetricAUROC and MetricAUPR for their figures over coverage.
	SuffixMean = "_mean"
	SuffixMax  = "_max"
	// SuffixLow and SuffixHigh follow MetricFPR and MetricDiscrimination for their 95% intervals.
	SuffixLow  = "_low"
	SuffixHigh = "_high"
)

// Result is all that one evaluate job found.
type Result struct {
	Version int      `json:"version"`
	Tasks   []Task   `json:"tasks"`           // those with test rows
	Notes   []string `json:"notes,omitempty"` // what a reader of the figures should know
}

// Task holds the findings on the test rows of one task.
type Task struct {
	Name     string     `json:"name,omitzero"`
	Stages   []Measures `json:"stages"`  // each alone: a cascade's, or the plain classifier and the experts
	Methods  []Outcome  `json:"methods"` // in the spec's order
	Baseline int        `json:"baseline"`
	Team     int        `json:"team,omitzero"` // how many of the last stages are alternatives, if several are
	// Ceiling is the area of an oracle that knows which of the stages are right.
	Ceiling     float64      `json:"ceiling"`
	Confidences *Confidences `json:"confidences,omitzero"` // cascades only
	// Costs holds each stage's mean cost on the test rows, if costs are known.
	Costs []float64 `json:"costs,omitempty"`
	// Shared is the range of MetricCostArea, and Single the rule best-single whether or not it was
	// listed. Both are there if a rule is fitted and costs are known.
	Shared *CostRange `json:"shared,omitzero"`
	Single *Outcome   `json:"single,omitzero"`
	// Units lists the independent units of the test rows by ID: patients, say, or else the rows.
	Units []int32 `json:"-"`
}

// CostRange is a range of the mean cost of an input.
type CostRange struct {
	Low  float64 `json:"low"`
	High float64 `json:"high"`
}

// Measures holds metrics over all rows and by group, and by class.
type Measures struct {
	Metrics []Metric `json:"metrics"`
	Classes []Metric `json:"classes,omitempty"`
}

// Metric is one figure.
type Metric struct {
	Of    string `json:"of,omitzero"` // the group or class; empty for all rows
	Name  string `json:"name"`
	Value Number `json:"value"`
}

// Value returns a metric over all rows, which is undefined if there is no such metric.
func (m Measures) Value(name string) Number {
	i := slices.IndexFunc(m.Metrics, func(m Metric) bool { return m.Of == "" && m.Name == name })
	if i < 0 {
		return Undefined()
	}
	return m.Metrics[i].Value
}

func (m *Measures) add(name string, value Number) {
	m.Metrics = append(m.Metrics, Metric{Name: name, Value: value})
}

// Outcome is how one rule or method did.
type Outcome struct {
	Measures
	Rule       string `json:"rule,omitzero"` // empty for a method of learning to defer
	Diagnostic bool   `json:"diagnostic,omitzero"`
	Candidate  int    `json:"candidate,omitzero"` // the one that tuning chose
	// Threshold is the method's own t, for the rule score > t. A cascade's rules have none.
	Threshold Number `json:"threshold"`
	// Own takes its place where rows are shared out among a team or within capacities. Rules then have one too.
	Own *Choice `json:"own,omitzero"`
	// ByRate is at deferral rates 0, 1/Steps, ..., 1. A rule with a Fit that can hand a row on twice has none.
	ByRate []Sample         `json:"by_rate"`
	ByCost []Sample         `json:"by_cost,omitempty"` // likewise over the range of cost; three or more stages only
	Points []OperatingPoint `json:"points,omitempty"`  // one for each target
	// Fitted says that the method's policies are more than one common threshold.
	Fitted bool `json:"fitted,omitzero"`
	// Frontier holds the policies that the held-out rows gave, from the cheapest to the dearest.
	Frontier []Choice `json:"frontier,omitempty"`
	// Units has the unit of each score that the policies read.
	Units []deferral.Unit `json:"units,omitempty"`
	// Influence is the effect of each of Task.Units on the area. The sum of their squares is the
	// variance of the area over samples of test rows. CostInfluence is the same for MetricCostArea.
	Influence     []float32 `json:"-"`
	CostInfluence []float32 `json:"-"`
	// Remeasured is the same for the criterion of Result.Remeasure. It is not stored.
	Remeasured []float32 `json:"-"`

	recipe Recipe
}

// Choice is one policy of a method, and what it did.
type Choice struct {
	// Threshold is t, for the rule score > t at every stage. A fitted rule has Fitted in its place.
	Threshold Number           `json:"threshold"`
	Fitted    *deferral.Policy `json:"policy,omitzero"`
	// Seen is its figures on the rows that it was chosen on: held-out, or for a target, calibration.
	Seen *Seen  `json:"seen,omitzero"`
	Test Sample `json:"test"`
}

// Seen is what may be known of a policy before the test rows are.
type Seen struct {
	Accuracy float64 `json:"accuracy"`
	Cost     float64 `json:"cost"`  // the deferral rate stands in for it where costs are unknown
	Spent    float64 `json:"spent"` // as deferral.Curve.Spent
}

// Policy returns the policy, given the number of stages.
func (c Choice) Policy(stages int) deferral.Policy {
	if c.Fitted != nil {
		return *c.Fitted
	}
	return deferral.CommonThreshold(stages, float64(c.Threshold))
}

// Sample is one place on a curve.
type Sample struct {
	Rate         Number   `json:"rate"`
	Accuracy     Number   `json:"accuracy"`
	RelativeCost Number   `json:"cost"`
	MeanCost     Number   `json:"mean_cost"` // in the stages' own unit; of no meaning without Task.Costs
	AUROC        Number   `json:"auroc"`
	AUPR         Number   `json:"aupr"`
	Shares       []Number `json:"shares,omitempty"` // of rows that each stage answers; three or more stages only
}

// OperatingPoint is the policy chosen for a target.
type OperatingPoint struct {
	Target Target `json:"target"`
	Choice
	// Certified says that the target's guarantee holds. If it does not, the policy is the one that
	// came closest on the held-out rows. A cost target has no guarantee.
	Certified bool `json:"certified"`
}
