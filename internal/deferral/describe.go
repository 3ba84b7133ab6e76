package deferral

import (
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"
)

// Describe puts the policy into words, with the thresholds in the signals' own units. units has one
// for each scorer.
func (p *Policy) Describe(names []string, units []Unit) string {
	clauses := func(branches []Branch, whose string) []string {
		var all []string
		for _, b := range branches {
			if b.possible() {
				all = append(all, names[b.Ask]+b.condition(whose, units[b.Score]))
			}
		}
		return all
	}
	text := "ask " + names[p.First]
	routes := clauses(p.Route, "the")
	if len(routes) > 0 {
		text = "ask " + strings.Join(routes, ", or ") + ", and otherwise " + names[p.First]
	}
	alone := len(routes) == 0
	for stage, reachable := range p.Reachable(len(names)) {
		whose, then := names[stage]+"'s", "; after "+names[stage]+", ask "
		if alone {
			then = ", then "
		}
		if asks := clauses(p.Branches(stage), whose); reachable && len(asks) > 0 {
			text, alone = text+then+describeChoice(p.Branches(stage), asks, names, units), false
		}
	}
	if alone {
		return text + " alone"
	}
	var limits []string
	for stage, name := range names {
		if p.Limits != nil && p.Limits.Capacity[stage] < 1 {
			limits = append(limits, fmt.Sprintf("%s%% to %s", shortNumber(100*p.Limits.Capacity[stage]), name))
		}
	}
	if limits != nil {
		text += "; of a batch, send at most " + strings.Join(limits, ", ")
	}
	return text
}

// describeChoice joins the clauses of a stage's branches, and says who wins if several can apply at once.
func describeChoice(branches []Branch, clauses, names []string, units []Unit) string {
	if len(clauses) < 2 || branches[0].Score == branches[1].Score {
		return strings.Join(clauses, ", or ")
	}
	first, asked := branches[0], make([]string, len(branches))
	for i, b := range branches {
		if asked[i] = names[b.Ask]; !b.possible() || b.condition("", units[b.Score]) != first.condition("", units[first.Score]) {
			return strings.Join(clauses, ", or ") + " (each has its own score, and the one furthest above wins)"
		}
	}
	unit := units[first.Score]
	return fmt.Sprintf("whichever of %s has the highest %s%s", strings.Join(asked, ", "), unit.Name, first.condition("that", unit))
}

// condition says where a branch applies, or nothing if it always does.
func (b Branch) condition(whose string, unit Unit) string {
	bounds := []struct {
		words string
		value float64
	}{{"above", float64(b.Above)}, {"at most", float64(b.AtMost)}}
	if unit.Negated {
		bounds[0].words, bounds[0].value = "below", 0-bounds[0].value
		bounds[1].words, bounds[1].value = "at least", 0-bounds[1].value
		slices.Reverse(bounds)
	}
	if b.Above == -math.SmallestNonzeroFloat64 && !unit.Negated { // as Threshold.Strict spells an inclusive 0
		bounds[0].words, bounds[0].value = "at least", 0
	}
	var parts []string
	for _, bound := range bounds {
		if !math.IsInf(bound.value, 0) {
			parts = append(parts, bound.words+" "+shortNumber(bound.value))
		}
	}
	if len(parts) == 0 {
		return ""
	}
	return fmt.Sprintf(" if %s %s is %s", whose, unit.Name, strings.Join(parts, " and "))
}

// shortNumber keeps four digits of a number, or of its distance from 1, where confidences crowd.
func shortNumber(v float64) string {
	digits := 4
	if gap := math.Abs(1 - math.Abs(v)); gap > 0 && gap < 0.1 {
		digits = min(3-int(math.Floor(math.Log10(gap))), 16)
	}
	return strconv.FormatFloat(v, 'g', digits, 64)
}
