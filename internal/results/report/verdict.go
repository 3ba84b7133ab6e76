package report

import (
	"fmt"
	"strings"

	"handoff/internal/deferral/evaluate"
	"handoff/internal/deferral/stats"
)

// Verdict says whether anything beats the baseline, on one task of one point.
type Verdict struct {
	Task     string `json:"task"`
	Baseline string `json:"baseline"`
	Seeds    int    `json:"seeds"`
	// Best is the deployable method with the highest area, whether or not that is chance.
	Best string `json:"best"`
	// Winner is the best of the deployable methods that beat the baseline beyond chance, if any does.
	Winner string `json:"winner"`
	// Room is the area that an oracle would gain over the baseline.
	Room        float64      `json:"oracle_room"`
	Comparisons []Comparison `json:"comparisons"`
	Text        string       `json:"text"`
}

// Comparison is the paired difference in area from the baseline: a row of verdict.csv.
type Comparison struct {
	Method     string          `json:"method"`
	Diagnostic bool            `json:"diagnostic"`
	Difference evaluate.Number `json:"difference"`
	Low        evaluate.Number `json:"ci_low"`
	High       evaluate.Number `json:"ci_high"`
}

// noise is a difference in area that rounding alone could make.
const noise = 1e-9

// judge returns a verdict for each panel. The point's intervals hold together, over all its tasks.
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
		verdicts = append(verdicts, q.judge(rivals))
	}
	return verdicts
}

func area(t trial, method int) evaluate.Number { return t.Methods[method].Value(evaluate.MetricArea) }

func (q *panel) judge(rivals int) Verdict {
	v := Verdict{Task: q.Name, Baseline: q.methods[q.Baseline], Seeds: len(q.trials), Comparisons: []Comparison{}}
	v.Room = q.over(func(t trial) evaluate.Number { return evaluate.Number(t.Ceiling) - area(t, q.Baseline) }).Mean
	units := q.alignUnits()
	var leader, winner *Comparison
	for i, name := range q.methods {
		if i == q.Baseline {
			continue
		}
		differences := make([]float64, len(q.trials))
		for seed, t := range q.trials {
			differences[seed] = float64(area(t, i) - area(t, q.Baseline))
		}
		interval := stats.PairedDifference(differences, q.rowVariance(i, units), rivals)
		c := Comparison{
			Method: name, Diagnostic: q.Methods[i].Diagnostic,
			Difference: evaluate.Number(interval.Value), Low: evaluate.Number(interval.Low), High: evaluate.Number(interval.High),
		}
		v.Comparisons = append(v.Comparisons, c)
		if !c.Diagnostic && (leader == nil || c.Difference > leader.Difference) {
			leader = &c
		}
		if !c.Diagnostic && c.Low > noise && (winner == nil || c.Difference > winner.Difference) {
			winner = &c
		}
	}
	v.Best = v.Baseline
	if leader != nil && leader.Difference > noise {
		v.Best = leader.Method
	}
	if winner != nil {
		v.Winner = winner.Method
	}
	v.Text = v.words(q.cascade, leader, winner)
	return v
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

// rowVariance is the variance that the sample of test rows gives to a method's mean difference from
// the baseline. Seeds that share a row share its effect, so more seeds do not average it away.
func (q *panel) rowVariance(method int, units alignment) float64 {
	effects := make([]float64, units.count)
	for seed, t := range q.trials {
		own, baseline := t.Methods[method].Influence, t.Methods[q.Baseline].Influence
		for i, place := range units.places[seed] {
			effects[place] += (float64(own[i]) - float64(baseline[i])) / float64(len(q.trials))
		}
	}
	var variance float64
	for _, effect := range effects {
		variance += effect * effect
	}
	return variance * float64(units.count) / float64(max(units.count-1, 1))
}

func (c Comparison) interval() string { return fmt.Sprintf("%+.4f to %+.4f", c.Low, c.High) }

func (v Verdict) words(cascade bool, leader, winner *Comparison) string {
	noun := "method"
	if cascade {
		noun = "rule"
	}
	var text strings.Builder
	switch {
	case leader == nil:
		fmt.Fprintf(&text, "%s is the only deployable %s that ran.", v.Baseline, noun)
	case winner != nil:
		fmt.Fprintf(&text, "%s wins: it beats %s by %.4f in area (95%% interval %s).",
			winner.Method, v.Baseline, winner.Difference, winner.interval())
		if leader != winner {
			fmt.Fprintf(&text, " %s has a higher mean, but one that could be chance.", leader.Method)
		}
	case v.Best == v.Baseline:
		fmt.Fprintf(&text, "%s wins by default: there is no evidence that a deployable %s beats it. The closest is %s, at %+.4f in area (95%% interval %s).",
			v.Baseline, noun, leader.Method, leader.Difference, leader.interval())
	default:
		fmt.Fprintf(&text, "There is no evidence that a deployable %s beats %s: %s leads by %.4f in area, which could be chance (95%% interval %s).",
			noun, v.Baseline, leader.Method, leader.Difference, leader.interval())
	}
	fmt.Fprintf(&text, " An oracle would gain %.4f over %s.", max(v.Room, 0), v.Baseline)
	switch {
	case v.Seeds == 1:
		text.WriteString(" With one seed, this holds for these trained models only.")
	case v.Seeds == 2 && winner == nil && v.Best != v.Baseline:
		text.WriteString(" Two seeds give very wide intervals; a third narrows them a lot.")
	}
	return text.String()
}
