package layout

import (
	"slices"
	"strconv"

	"handoff/internal/deferral/evaluate"
	"handoff/internal/fault"
	"handoff/internal/jobs/job"
)

// What ReportSettings.Panels may name besides a swept key.
const (
	// SweepKey tells the sweeps of a report on several apart.
	SweepKey = "sweep"
	// TaskKey tells the tasks of a data set apart.
	TaskKey = "task"
)

// ReportSettings is the `report:` section: what is compared, and how it is shown.
type ReportSettings struct {
	Baseline string            `yaml:"baseline" json:"baseline,omitzero"`
	Metric   string            `yaml:"metric" json:"metric,omitzero"`
	Methods  []string          `yaml:"methods" json:"methods,omitempty"`
	Labels   map[string]string `yaml:"labels" json:"labels,omitempty"`
	Panels   string            `yaml:"panels" json:"panels,omitzero"`
	Percent  bool              `yaml:"percent" json:"percent,omitzero"`
	Width    float64           `yaml:"width" json:"width,omitzero" min:"2" max:"20"` // in inches
	// Font is a file on the machine that pulls, with the characters that the figures' own font lacks.
	Font string `yaml:"font" json:"font,omitzero" path:"true"`
}

// Validate checks what can be checked without the sweep.
func (s ReportSettings) Validate() error {
	if _, err := evaluate.ParseCriterion(s.Metric); s.Metric != "" && err != nil {
		return fault.Setting("metric", "%v", err)
	}
	if s.Methods != nil && len(s.Methods) == 0 {
		return fault.Setting("methods", "list at least one method, or leave the setting out to show all")
	}
	for i, name := range s.Methods {
		if slices.Index(s.Methods, name) < i {
			return fault.Setting("methods."+strconv.Itoa(i), "%s is listed twice", name)
		}
	}
	return nil
}

// Criterion returns the metric of valid settings, which has no name if none is chosen.
func (s ReportSettings) Criterion() evaluate.Criterion {
	c, _ := evaluate.ParseCriterion(s.Metric)
	return c
}

// ReportSpec is the settings of a report job. Each of its inputs is named by its own key.
type ReportSpec struct {
	Keys     []string       `json:"keys,omitempty"`
	Points   []Point        `json:"points"`
	Settings ReportSettings `json:"settings,omitzero"`
	// Evaluations holds each evaluate job by its key, if the metric has to be measured on their inputs.
	Evaluations map[string]job.Job `json:"evaluations,omitempty"`
}

// Kind implements job.Spec.
func (ReportSpec) Kind() (string, int) { return "report", 1 }

// ReportJob returns the spec and the inputs of the job that reports on all points, given the sweep's
// other jobs. The spec names no font, as workers may lack that file.
func (l Layout) ReportJob(nodes []job.Node) (ReportSpec, map[string]string) {
	spec, inputs := ReportSpec{Keys: l.Keys, Points: l.Points, Settings: l.Settings}, map[string]string{}
	spec.Settings.Font = ""
	for _, point := range l.Points {
		for _, run := range point.Runs {
			for _, e := range run.Evaluations {
				inputs[e.Key] = e.Key
			}
			for _, m := range run.Models {
				if m.Train != "" {
					inputs[m.Train] = m.Train
				}
			}
		}
	}
	if c := l.Settings.Criterion(); c.Name == "" || c.Stored() {
		return spec, inputs
	}
	spec.Evaluations = map[string]job.Job{}
	kind, _ := evaluate.Spec{}.Kind()
	for _, n := range nodes {
		if n.Job.Kind == kind {
			spec.Evaluations[n.Key] = n.Job
			for _, key := range n.Job.Inputs {
				inputs[key] = key
			}
		}
	}
	return spec, inputs
}

// SideBySide returns the layout of several sweeps as one, whose first key is the sweep's name. A
// point has an empty value for the keys that only other sweeps have.
func SideBySide(names []string, layouts []Layout) Layout {
	all := Layout{Keys: []string{SweepKey}}
	for _, l := range layouts {
		for _, key := range l.Keys {
			if !slices.Contains(all.Keys, key) {
				all.Keys = append(all.Keys, key)
			}
		}
	}
	for i, l := range layouts {
		for _, line := range l.Reading {
			all.Reading = append(all.Reading, names[i]+": "+line)
		}
		for _, p := range l.Points {
			wide := Point{Label: names[i], Values: make([]string, len(all.Keys)), Runs: p.Runs}
			if wide.Values[0] = names[i]; p.Label != "" {
				wide.Label += "," + p.Label
			}
			for k, key := range l.Keys {
				wide.Values[slices.Index(all.Keys, key)] = p.Values[k]
			}
			all.Points = append(all.Points, wide)
		}
	}
	return all
}
