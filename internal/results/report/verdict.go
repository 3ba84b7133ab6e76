package report

import (
	"fmt"
	"slices"
	"strings"

	"handoff/internal/deferral/evaluate"
	"handoff/internal/pipeline/layout"
)

// Verdict says whether anything beats the baseline, on one task of one point.
type Verdict struct {
	Task     string `json:"task"`
	Baseline string `json:"baseline"`
	// Metric is report.metric. Without that it is area or, for fitted rules, cost_area: the mean
	// accuracy over the costs in Range.
	Metric string              `json:"metric"`
	Range  *evaluate.CostRange `json:"range,omitzero"`
	Seeds  int                 `json:"seeds"`
	// Best is the deployable method with the highest mean, whether or not that is chance.
	Best string `json:"best"`
	// Winner is the best of the deployable methods that beat the baseline beyond chance, if any does.
	Winner string `json:"winner"`
	// BaselineWins says that the baseline beats every deployable method beyond chance.
	BaselineWins bool `json:"baseline_wins,omitzero"`
	// Room is the area that an oracle would gain over the baseline, if the metric is area.
	Room        float64      `json:"oracle_room"`
	Comparisons []Comparison `json:"comparisons"`
	// Corrected is the number of comparisons of the point whose intervals hold together.
	Corrected int `json:"corrected_over,omitzero"`
	// AloneSuffices says, of a verdict over cost, that no rule beats best-single beyond chance.
	AloneSuffices *bool  `json:"alone_suffices,omitzero"`
	Text          string `json:"text"`

	match match
}

// match is some of a panel's methods against a baseline.
type match struct {
	*panel
	in       evaluate.Criterion
	baseline entry
	rivals   []entry
	// second says that the panel's fitted rules have a match of their own before this one.
	second bool
}

// judge returns the verdicts of each panel. The point's intervals hold together, over all its tasks.
func (p *point) judge(s layout.ReportSettings) []Verdict {
	var matches []match
	for _, q := range p.panels {
		matches = append(matches, q.matches(p.baseline(q, s.Baseline), s)...)
	}
	corrected := 0
	for _, m := range matches {
		for _, e := range m.rivals {
			if !e.diagnostic() {
				corrected++
			}
		}
	}
	var verdicts []Verdict
	for _, m := range matches {
		verdicts = append(verdicts, m.verdict(corrected))
	}
	return verdicts
}

// baseline returns the named method of the panel, or of another that has the same stages, seeds and
// rows. Failing that it is the evaluation's own.
func (p *point) baseline(q *panel, name string) entry {
	paired := func(a, b trial) bool { return a.seed == b.seed && slices.Equal(a.Units, b.Units) }
	for _, other := range append([]*panel{q}, p.panels...) {
		i := slices.Index(other.methods, name)
		if i >= 0 && other.Name == q.Name && slices.Equal(other.stages, q.stages) && slices.EqualFunc(other.trials, q.trials, paired) {
			return entry{panel: other, index: i}
		}
	}
	return entry{panel: q, index: q.Baseline}
}

// matches compares the listed methods in the chosen metric, if the baseline has it. Otherwise the fitted
// rules are compared over the range of cost that they share, if costs are known, and the others in area.
// A fitted rule may skip stages, so its deferral rate says little of what it spends.
func (q *panel) matches(baseline entry, s layout.ReportSettings) []match {
	shown := listed(q.entries(), s.Methods)
	if len(shown) == 0 {
		return nil
	}
	against := func(in evaluate.Criterion, wanted func(entry) bool) match {
		rivals := slices.DeleteFunc(slices.Clone(shown), func(e entry) bool { return e == baseline || !wanted(e) })
		return match{panel: q, in: in, baseline: baseline, rivals: rivals}
	}
	if chosen := s.Criterion(); chosen.Name != "" && baseline.has(chosen) {
		m := against(chosen, func(e entry) bool { return e.has(chosen) })
		if len(m.rivals) > 0 || baseline.panel == q {
			return []match{m}
		}
		baseline = entry{panel: q, index: q.Baseline}
	}
	overCost := evaluate.Criterion{Name: evaluate.MetricCostArea}
	isFitted := func(e entry) bool { return e.Methods[e.index].Fitted && e.has(overCost) && baseline.has(overCost) }
	fitted := against(overCost, isFitted)
	others := against(evaluate.Criterion{Name: evaluate.MetricArea}, func(e entry) bool { return !isFitted(e) })
	switch {
	case len(fitted.rivals) == 0:
		return []match{others}
	case len(others.rivals) == 0:
		return []match{fitted}
	}
	others.second = true
	return []match{fitted, others}
}

func (m match) verdict(corrected int) Verdict {
	v := Verdict{
		Task: m.Name, Baseline: m.baseline.name(), Metric: m.in.Name, Seeds: len(m.trials),
		Comparisons: []Comparison{}, Corrected: corrected, match: m,
	}
	var s standing
	for _, e := range m.rivals {
		c := e.compare(m.in, m.baseline.outcome, corrected)
		v.Comparisons = append(v.Comparisons, c)
		s.consider(c)
	}
	if v.Best = v.Baseline; s.leader != nil && s.leader.Difference > noise {
		v.Best = s.leader.Method
	}
	if s.winner != nil {
		v.Winner = s.winner.Method
	}
	v.BaselineWins = s.leader != nil && !slices.ContainsFunc(v.Comparisons, func(c Comparison) bool { return !c.Diagnostic && !c.loses() })

	v.Text = v.words(s)
	switch m.in.Name {
	case evaluate.MetricCostArea:
		v.overCost()
	case evaluate.MetricArea:
		v.Room = m.baseline.over(func(t trial) evaluate.Number {
			return evaluate.Number(t.Ceiling) - t.Methods[m.baseline.index].Value(evaluate.MetricArea)
		}).Mean
		v.Text += fmt.Sprintf(" An oracle would gain %s over %s.", m.look.gain("", evaluate.Number(max(v.Room, 0))), m.look.mention(v.Baseline))
	}
	if m.second {
		v.Text = "Of the rules with one threshold for all stages, " + v.Text
	} else {
		v.Text = join(" ", v.Text, m.caveat())
	}
	if strings.HasPrefix(v.Text, noEvidence) {
		v.Text = capitalized(v.Text)
	}
	return v
}

// lead is a method and a metric in which it leads beyond chance.
type lead struct{ method, metric string }

// markLeads tells the verdict's panel which of its figures a table may set in bold.
func (v Verdict) markLeads() {
	for _, c := range v.Comparisons {
		v.match.leads[lead{c.Method, v.Metric}] = c.wins()
	}
	v.match.leads[lead{v.Baseline, v.Metric}] = v.BaselineWins
}
