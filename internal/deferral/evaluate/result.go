package evaluate

import (
	"context"
	"fmt"
	"slices"

	"handoff/internal/format/npy"
	"handoff/internal/jobs/job"
)

const (
	// resultVersion is the version of the stored form of a Result.
	resultVersion = 1
	resultFile    = "evaluation.json"
)

// Steps is the number of equal steps in which a curve is sampled.
const Steps = 100

// The metrics that reports look up. The manual lists them all.
const (
	MetricAccuracy           = "accuracy"
	MetricArea               = "area"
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
	Stages   []Measures `json:"stages"`  // each alone: a cascade's, or the plain classifier and the expert
	Methods  []Outcome  `json:"methods"` // in the spec's order
	Baseline int        `json:"baseline"`
	// Ceiling is the area of an oracle that knows which of the stages are right.
	Ceiling     float64      `json:"ceiling"`
	Confidences *Confidences `json:"confidences,omitzero"` // cascades only
	// Units lists the independent units of the test rows by ID: patients, say, or else the rows.
	Units []int32 `json:"-"`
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
	Threshold Number           `json:"threshold"`
	ByRate    []Sample         `json:"by_rate"`           // at deferral rates 0, 1/Steps, ..., 1
	ByCost    []Sample         `json:"by_cost,omitempty"` // likewise over the range of cost; three or more stages only
	Points    []OperatingPoint `json:"points,omitempty"`  // one for each target
	// Influence is the effect of each of Task.Units on the area. The sum of their squares is the
	// variance of the area over samples of test rows.
	Influence []float32 `json:"-"`
}

// Sample is one place on a curve.
type Sample struct {
	Rate         Number   `json:"rate"`
	Accuracy     Number   `json:"accuracy"`
	RelativeCost Number   `json:"cost"`
	AUROC        Number   `json:"auroc"`
	AUPR         Number   `json:"aupr"`
	Shares       []Number `json:"shares,omitempty"` // of rows that each stage answers; three or more stages only
}

// OperatingPoint is the threshold chosen for a target, and what it achieved on the test rows.
type OperatingPoint struct {
	Target    Target `json:"target"`
	Threshold Number `json:"threshold"` // t, for the rule score > t
	// Certified says that the target's guarantee holds. If it does not, Threshold is the most
	// accurate one on the held-out rows. A cost target has no guarantee.
	Certified bool   `json:"certified"`
	Test      Sample `json:"test"`
}

func unitsFile(task int) string     { return fmt.Sprintf("units-%d.npy", task) }
func influenceFile(task int) string { return fmt.Sprintf("influence-%d.npy", task) }

// Write stores the result as that of a job.
func (r *Result) Write(ctx context.Context, out job.Outputs) error {
	for i, task := range r.Tasks {
		var influence []float32
		for _, m := range task.Methods {
			influence = append(influence, m.Influence...)
		}
		if err := out.Write(ctx, unitsFile(i), npy.Encode([]int{len(task.Units)}, task.Units)); err != nil {
			return err
		}
		if err := out.Write(ctx, influenceFile(i), npy.Encode([]int{len(task.Methods), len(task.Units)}, influence)); err != nil {
			return err
		}
	}
	return job.WriteJSON(ctx, out, resultFile, r)
}

// ReadResult reads what Write stored, and checks that its parts fit together.
func ReadResult(ctx context.Context, in job.Inputs, input string) (*Result, error) {
	var r Result
	if err := job.ReadJSON(ctx, in, input, resultFile, &r); err != nil {
		return nil, err
	}
	if r.Version != resultVersion {
		return nil, fmt.Errorf("evaluation %s has version %d, and this release reads version %d", input, r.Version, resultVersion)
	}
	for i := range r.Tasks {
		if err := r.Tasks[i].readInfluence(ctx, in, input, i); err != nil {
			return nil, fmt.Errorf("reading evaluation %s: %w", input, err)
		}
	}
	return &r, nil
}

func (t *Task) readInfluence(ctx context.Context, in job.Inputs, input string, index int) error {
	var arrays [2]*npy.Array
	for i, name := range []string{unitsFile(index), influenceFile(index)} {
		data, err := in.Read(ctx, input, name)
		if err != nil {
			return err
		}
		if arrays[i], err = npy.Decode(data); err != nil {
			return err
		}
	}
	for _, unit := range arrays[0].Float64s() {
		t.Units = append(t.Units, int32(unit))
	}
	influence, units := arrays[1].Float32s(), len(t.Units)
	fits := len(influence) == units*len(t.Methods) && t.Baseline >= 0 && t.Baseline < len(t.Methods)
	if !fits || slices.ContainsFunc(t.Methods, func(o Outcome) bool { return len(o.ByRate) != Steps+1 }) {
		return fmt.Errorf("the parts of task %d do not fit together", index)
	}
	for i := range t.Methods {
		t.Methods[i].Influence = influence[i*units : (i+1)*units]
	}
	return nil
}
