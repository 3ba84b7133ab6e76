package report

import (
	"fmt"
	"strings"

	"handoff/internal/deferral/evaluate"
)

// Advice says what to ship, and what it saves.
type Advice struct {
	Task   string `json:"task"`
	Seed   int64  `json:"seed"`
	Method string `json:"method"`
	// Either the target that the policy meets, or its number in frontier.csv.
	Target string `json:"target,omitzero"`
	Policy *int   `json:"policy,omitzero"`
	Text   string `json:"text"`
}

// advise returns the advice of each panel's first seed. To choose among seeds would take the test rows.
func (p *point) advise() []Advice {
	var all []Advice
	for _, q := range p.panels {
		for _, chosen := range q.Advise() {
			all = append(all, q.advice(chosen))
		}
	}
	return all
}

func (q *panel) advice(chosen evaluate.Advice) Advice {
	a, method := Advice{Task: q.Name, Seed: q.seed}, q.Single
	if chosen.Method < 0 {
		a.Method = method.Rule
	} else {
		a.Method, method = q.methods[chosen.Method], &q.Methods[chosen.Method]
	}
	var basis string
	if chosen.Target == nil {
		a.Policy = &chosen.Policy
		basis = fmt.Sprintf("policy %d, within %s of the best stage on the held-out rows; no guarantee", chosen.Policy, inPoints(evaluate.Slack))
		if q.Team > 1 {
			basis = fmt.Sprintf("policy %d, the most accurate on the held-out rows; no guarantee", chosen.Policy)
		}
	} else if a.Target = chosen.Target.String(); chosen.Target.Cost == nil {
		basis = "certified for " + a.Target
	} else {
		basis = "for " + a.Target + "; no guarantee"
	}
	if len(q.trials) > 1 {
		basis += fmt.Sprint("; seed ", q.seed)
	}
	a.Text = fmt.Sprintf("%s (%s, %s): %s.", capitalized(q.describe(*method, chosen.Choice)), a.Method, basis, q.saving(chosen.Test))
	return a
}

// saving sets what a policy did on the test rows against the last stage alone.
func (t trial) saving(test evaluate.Sample) string {
	if t.Team > 1 {
		return t.teamSaving(test)
	}
	last := len(t.stages) - 1
	var text strings.Builder
	fmt.Fprintf(&text, "on the test rows its %s is %.1f%%, where %s alone has %.1f%%, ",
		t.quality(), 100*test.Accuracy, t.names.Stages[last], 100*t.Stages[last].Value(evaluate.MetricAccuracy))
	if t.Costs == nil || t.Costs[last] == 0 {
		fmt.Fprintf(&text, "and it hands on %.1f%% of the inputs", 100*test.Rate)
		return text.String()
	}
	fmt.Fprintf(&text, "at a mean cost of %s against %s", amount(test.MeanCost), amount(t.Costs[last]))
	if saved := 100 * (1 - test.RelativeCost); saved >= 0.5 {
		fmt.Fprintf(&text, ", which saves %.0f%%", min(saved, 99))
	} else {
		text.WriteString(", which saves nothing")
	}
	return text.String()
}

// inPoints writes a difference of accuracies in percentage points.
func inPoints(difference float64) string {
	if points := fmt.Sprintf("%.6g", 100*difference); points != "1" {
		return points + " points"
	}
	return "a point"
}

// capitalized is for text that begins with one of our own words.
func capitalized(text string) string { return strings.ToUpper(text[:1]) + text[1:] }
