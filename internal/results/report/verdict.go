package report

import (
	"fmt"
	"slices"
	"strings"

	"handoff/internal/deferral/evaluate"
	"handoff/internal/deferral/stats"
)

// Verdict says whether anything beats the baseline, on one task of one point.
type Verdict struct {
	Task     string `json:"task"`
	Baseline string `json:"baseline"`
	// Metric is area or, for fitted rules, cost_area: the mean accuracy over the costs in Range.
	Metric string              `json:"metric"`
	Range  *evaluate.CostRange `json:"range,omitzero"`
	Seeds  int                 `json:"seeds"`
	// Best is the deployable method with the highest area, whether or not that is chance.
	Best string `json:"best"`
	// Winner is the best of the deployable methods that beat the baseline beyond chance, if any does.
	Winner string `json:"winner"`
	// Room is the area that an oracle would gain over the baseline.
	Room        float64      `json:"oracle_room"`
	Comparisons []Comparison `json:"comparisons"`
	// AloneSuffices says, of a verdict over cost, that no rule beats best-single beyond chance.
	AloneSuffices *bool  `json:"alone_suffices,omitzero"`
	Text          string `json:"text"`
}

// Comparison is the paired difference in the verdict's metric from the baseline: a row of verdict.csv.
type Comparison struct {
	Method     string          `json:"method"`
	Diagnostic bool            `json:"diagnostic"`
	Difference evaluate.Number `json:"difference"`
	Low        evaluate.Number `json:"ci_low"`
	High       evaluate.Number `json:"ci_high"`
}

// noise is a difference in area that rounding alone could make.
const noise = 1e-9

// judge returns the verdicts of each panel. The point's intervals hold together, over all its tasks.
func (p *point) judge() []Verdict {
	rivals := 0
	for _, q := range p.panels {
		for i, m := range q.Methods {
			if i != q.Baseline && !m.Diagnostic {
				rivals++
			}
		}
	}
	var verdicts []Verdict
	for _, q := range p.panels {
		verdicts = append(verdicts, q.judge(rivals)...)
	}
	return verdicts
}

// measure is a metric that rules are compared in, and each unit's effect on it.
type measure struct {
	metric    string
	influence func(*evaluate.Outcome) []float32
}

func overRate() measure {
	return measure{evaluate.MetricArea, func(o *evaluate.Outcome) []float32 { return o.Influence }}
}

func overCost() measure {
	return measure{evaluate.MetricCostArea, func(o *evaluate.Outcome) []float32 { return o.CostInfluence }}
}

// judge compares the fitted rules over the range of cost that they share, if costs are known, and the
// others in area. A fitted rule may skip stages, so its deferral rate says little of what it spends.
func (q *panel) judge(rivals int) []Verdict {
	var fitted, others []int
	shared := !slices.ContainsFunc(q.trials, func(t trial) bool { return t.Shared == nil })
	for i, m := range q.Methods {
		if shared && m.Fitted {
			fitted = append(fitted, i)
		} else if i != q.Baseline {
			others = append(others, i)
		}
	}
	var verdicts []Verdict
	units := q.alignUnits()
	if fitted != nil {
		v, s := q.verdict(overCost(), fitted, units, rivals)
		v.Range = new(q.sharedRange())
		alone, text := q.againstSingle(units, rivals)
		v.AloneSuffices = &alone
		v.Text = fmt.Sprintf("Over costs from %s to %s, %s %s%s", amount(v.Range.Low), amount(v.Range.High),
			v.words("rule", "mean "+q.quality(), s), text, v.caveat(s))
		verdicts = append(verdicts, v)
	}
	if others == nil && fitted != nil {
		return verdicts
	}
	v, s := q.verdict(overRate(), others, units, rivals)
	v.Room = q.over(func(t trial) evaluate.Number {
		return evaluate.Number(t.Ceiling) - t.Methods[q.Baseline].Value(evaluate.MetricArea)
	}).Mean
	noun := "method"
	if q.cascade {
		noun = "rule"
	}
	v.Text = fmt.Sprintf("%s An oracle would gain %.4f over %s.", v.words(noun, "area", s), max(v.Room, 0), v.Baseline)
	if fitted != nil {
		v.Text = "Of the rules with one threshold for all stages, " + v.Text
	} else {
		v.Text += v.caveat(s)
	}
	if strings.HasPrefix(v.Text, noEvidence) {
		v.Text = capitalized(v.Text)
	}
	return append(verdicts, v)
}

// standing is the deployable method with the highest mean, and the best of those whose lead is no chance.
type standing struct{ leader, winner *Comparison }

func (s *standing) consider(c Comparison) {
	if !c.Diagnostic && (s.leader == nil || c.Difference > s.leader.Difference) {
		s.leader = &c
	}
	if !c.Diagnostic && c.Low > noise && (s.winner == nil || c.Difference > s.winner.Difference) {
		s.winner = &c
	}
}

// verdict compares some methods with the baseline, and leaves the words to its caller.
func (q *panel) verdict(in measure, methods []int, units alignment, rivals int) (Verdict, standing) {
	v := Verdict{Task: q.Name, Baseline: q.methods[q.Baseline], Metric: in.metric, Seeds: len(q.trials), Comparisons: []Comparison{}}
	var s standing
	for _, i := range methods {
		c := q.compare(in, i, func(t trial) *evaluate.Outcome { return &t.Methods[q.Baseline] }, units, rivals)
		v.Comparisons = append(v.Comparisons, c)
		s.consider(c)
	}
	v.Best = v.Baseline
	if s.leader != nil && s.leader.Difference > noise {
		v.Best = s.leader.Method
	}
	if s.winner != nil {
		v.Winner = s.winner.Method
	}
	return v, s
}

// againstSingle reports whether one stage alone does as well as every deployable rule, and says so.
func (q *panel) againstSingle(units alignment, rivals int) (bool, string) {
	var s standing
	for i, m := range q.Methods {
		if !m.Diagnostic && m.Rule != q.Single.Rule {
			s.consider(q.compare(overCost(), i, func(t trial) *evaluate.Outcome { return t.Single }, units, rivals+1))
		}
	}
	if s.winner != nil {
		return false, fmt.Sprintf("A cascade is worth having: %s beats the best model alone for each budget by %.4f (95%% interval %s).",
			s.winner.Method, s.winner.Difference, s.winner.interval())
	}
	return true, fmt.Sprintf("One model alone does as well: no rule clearly beats the best model for each budget. "+
		"The closest is %s, at %+.4f (95%% interval %s).", s.leader.Method, s.leader.Difference, s.leader.interval())
}

// compare returns a method's mean difference from another, over the seeds. Seeds that share a test
// row share its effect, so more seeds do not average that away.
func (q *panel) compare(in measure, method int, other func(trial) *evaluate.Outcome, units alignment, rivals int) Comparison {
	differences, effects := make([]float64, len(q.trials)), make([]float64, units.count)
	for seed, t := range q.trials {
		differences[seed] = float64(t.Methods[method].Value(in.metric) - other(t).Value(in.metric))
		own, others := in.influence(&t.Methods[method]), in.influence(other(t))
		for i, place := range units.places[seed] {
			effects[place] += (float64(own[i]) - float64(others[i])) / float64(len(q.trials))
		}
	}
	var variance float64
	for _, effect := range effects {
		variance += effect * effect
	}
	interval := stats.PairedDifference(differences, variance*float64(units.count)/float64(max(units.count-1, 1)), rivals)
	return Comparison{
		Method: q.methods[method], Diagnostic: q.Methods[method].Diagnostic,
		Difference: evaluate.Number(interval.Value), Low: evaluate.Number(interval.Low), High: evaluate.Number(interval.High),
	}
}

// alignment numbers the units of all seeds' test rows, which may be the same or may differ.
type alignment struct {
	count  int
	places [][]int // by seed, then by its units
}

func (q *panel) alignUnits() alignment {
	var a alignment
	numbers := make(map[int32]int, len(q.Units))
	for _, t := range q.trials {
		places := make([]int, len(t.Units))
		for i, unit := range t.Units {
			number, ok := numbers[unit]
			if !ok {
				number = len(numbers)
				numbers[unit] = number
			}
			places[i] = number
		}
		a.places = append(a.places, places)
	}
	a.count = len(numbers)
	return a
}

func (c Comparison) interval() string { return fmt.Sprintf("%+.4f to %+.4f", c.Low, c.High) }

const noEvidence = "there is no evidence"

func (v Verdict) words(noun, metric string, s standing) string {
	switch {
	case s.leader == nil:
		return fmt.Sprintf("%s is the only deployable %s that ran.", v.Baseline, noun)
	case s.winner != nil:
		text := fmt.Sprintf("%s wins: it beats %s by %.4f in %s (95%% interval %s).",
			s.winner.Method, v.Baseline, s.winner.Difference, metric, s.winner.interval())
		if s.leader.Method != s.winner.Method {
			text += fmt.Sprintf(" %s has a higher mean, but one that could be chance.", s.leader.Method)
		}
		return text
	case v.Best == v.Baseline:
		return fmt.Sprintf("%s wins by default: %s that a deployable %s beats it. The closest is %s, at %+.4f in %s (95%% interval %s).",
			v.Baseline, noEvidence, noun, s.leader.Method, s.leader.Difference, metric, s.leader.interval())
	}
	return fmt.Sprintf("%s that a deployable %s beats %s: %s leads by %.4f in %s, which could be chance (95%% interval %s).",
		noEvidence, noun, v.Baseline, s.leader.Method, s.leader.Difference, metric, s.leader.interval())
}

func (v Verdict) caveat(s standing) string {
	switch {
	case v.Seeds == 1:
		return " With one seed, this holds for these trained models only."
	case v.Seeds == 2 && s.winner == nil && v.Best != v.Baseline:
		return " Two seeds give very wide intervals; a third narrows them a lot."
	}
	return ""
}
