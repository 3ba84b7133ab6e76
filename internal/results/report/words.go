package report

import (
	"fmt"
	"math"
	"slices"
	"strings"

	"github.com/dustin/go-humanize"

	"handoff/internal/deferral/evaluate"
)

// Glossary explains the terms and marks of a report's page.
const Glossary = "Area is the mean accuracy over all deferral rates from 0 to 1, or over the range of cost with three or more stages. " +
	"System accuracy is the accuracy of a model and an expert together, at the method's own threshold. " +
	"An interval covers both the seeds and the sample of test rows. Bands and ± show one standard deviation over seeds. " +
	"Bold marks a method that beats the baseline beyond chance, or a baseline that so beats all the others. " +
	"† and dashes mark diagnostics, which look at the label or at the later stage and cannot be deployed."

const noEvidence = "there is no evidence"

// metricWords names the match's metric.
func (m match) metricWords() string {
	return strings.ReplaceAll(m.look.metric(m.in.Name, m.overCost()), "accuracy", m.quality())
}

// overCost reports whether the panel's areas are over the range of cost, and not over deferral rates.
func (q *panel) overCost() bool { return len(q.stages)-max(q.Team, 1) > 1 }

func (v Verdict) words(s standing) string {
	l, noun := v.match.look, "method"
	if v.match.cascade {
		noun = "rule"
	}
	baseline := l.mention(v.Baseline)
	by := func(flag string, c *Comparison) string {
		return l.gain(flag, c.Difference) + " in " + v.match.metricWords()
	}
	switch {
	case s.leader == nil:
		return fmt.Sprintf("%s is the only deployable %s that is compared.", baseline, noun)
	case s.winner != nil:
		text := fmt.Sprintf("%s wins: it beats %s by %s (95%% interval %s).", l.mention(s.winner.Method), baseline, by("", s.winner), l.interval(*s.winner))
		if s.leader.Method != s.winner.Method {
			text += fmt.Sprintf(" %s has a higher mean, but one that could be chance.", l.mention(s.leader.Method))
		}
		return text
	case v.BaselineWins:
		return fmt.Sprintf("%s wins: it beats every other deployable %s. The closest is %s, at %s (95%% interval %s).",
			baseline, noun, l.mention(s.leader.Method), by("+", s.leader), l.interval(*s.leader))
	case v.Best == v.Baseline:
		text := fmt.Sprintf("%s that a deployable %s beats %s, which has the highest mean. The closest is %s, at %s (95%% interval %s).",
			noEvidence, noun, baseline, l.mention(s.leader.Method), by("+", s.leader), l.interval(*s.leader))
		return join(" ", text, v.match.toSettle(*s.leader))
	}
	text := fmt.Sprintf("%s that a deployable %s beats %s: %s leads by %s, which could be chance (95%% interval %s).",
		noEvidence, noun, baseline, l.mention(s.leader.Method), by("", s.leader), l.interval(*s.leader))
	return join(" ", text, v.match.toSettle(*s.leader))
}

// toSettle says about how many seeds or test rows would show whether a difference is real.
func (q *panel) toSettle(c Comparison) string {
	const mostSeeds, mostRowFactor, growth = 200, 1000, 1.1
	if c.loses() || !(math.Abs(float64(c.Difference)) > noise) {
		return ""
	}
	seeds, rows := len(q.trials), float64(len(q.alignUnits().places[0]))
	moreSeeds := func(factor float64) int { return int(math.Ceil(float64(seeds) * factor)) }
	least := func(limit float64, settles func(factor float64) bool) float64 {
		for factor := growth; factor <= limit; factor *= growth {
			if settles(factor) {
				return factor
			}
		}
		return 0
	}
	inSeeds := func(factor float64) string { return fmt.Sprint(moreSeeds(factor), " seeds") }
	inRows := func(factor float64) string {
		unit := math.Pow10(max(int(math.Log10(rows*factor))-1, 0))
		return humanize.Comma(int64(math.Ceil(rows*factor/unit)*unit)) + " test rows"
	}
	var ways []string
	seedLimit := mostSeeds / float64(seeds)
	if factor := least(seedLimit, func(f float64) bool { return c.evidence.Settles(moreSeeds(f), 1) }); factor > 0 {
		ways = append(ways, inSeeds(factor))
	}
	if factor := least(mostRowFactor, func(f float64) bool { return c.evidence.Settles(seeds, f) }); factor > 0 {
		ways = append(ways, inRows(factor))
	}
	if ways == nil {
		factor := least(seedLimit, func(f float64) bool { return c.evidence.Settles(moreSeeds(f), f) })
		if factor == 0 {
			return "That difference is too small for any practical number of seeds or test rows to settle."
		}
		ways = []string{inSeeds(factor) + " and " + inRows(factor)}
	}
	return "If that difference is real, about " + strings.Join(ways, " or ") + " would settle it."
}

// caveat says what the seeds have not varied.
func (q *panel) caveat() string {
	switch {
	case len(q.trials) == 1:
		return "With one seed, this holds for these particular models only."
	case len(q.given) > 0:
		return fmt.Sprintf("All seeds use the same %s, so this holds for these particular models only.", inWords(q.given))
	}
	return ""
}

func inWords(items []string) string {
	last := len(items) - 1
	return join(" and ", strings.Join(items[:last], ", "), items[last])
}

// corrections says what is compared, and over how many comparisons the intervals are corrected.
func (s *sweep) corrections() []string {
	var all []string
	for _, p := range s.points {
		var parts []string
		for _, v := range p.compared {
			var names []string
			for _, c := range v.Comparisons {
				if !c.Diagnostic {
					names = append(names, c.Method)
				}
			}
			if names == nil {
				continue
			}
			if part := fmt.Sprintf("%s against %s in %s", inWords(names), v.Baseline, v.Metric); !slices.Contains(parts, part) {
				parts = append(parts, part)
			}
		}
		if parts == nil {
			continue
		}
		n, what := p.compared[0].Corrected, strings.Join(parts, "; ")
		if tasks := len(p.tasks()); tasks > 1 {
			what += fmt.Sprintf(", on %d tasks", tasks)
		}
		text := fmt.Sprintf("The 95%% intervals of a point hold together over its %d comparisons (Bonferroni): %s.", n, what)
		if n == 1 {
			text = "A point has 1 comparison, so its 95% interval needs no Bonferroni correction: " + what + "."
		}
		if len(s.points) > 1 {
			text += " Nothing is corrected over the points."
		}
		if !slices.Contains(all, text) {
			all = append(all, text)
		}
	}
	return all
}

// tally counts the outcomes of the verdicts, for a report that has too many to read.
func (s *sweep) tally() string {
	const open = "there is no evidence of a winner"
	var outcomes []string
	counts, total := map[string]int{}, 0
	for _, p := range s.points {
		for _, v := range p.compared {
			outcome := open
			if v.BaselineWins {
				outcome = s.look.mention(v.Baseline) + " beats all the others"
			} else if v.Winner != "" {
				outcome = s.look.mention(v.Winner) + " wins"
			}
			if v.Metric == evaluate.MetricCostArea && outcome != open {
				outcome += " over cost"
			}
			if total, counts[outcome] = total+1, counts[outcome]+1; counts[outcome] == 1 {
				outcomes = append(outcomes, outcome)
			}
		}
	}
	if total <= fewVerdicts {
		return ""
	}
	if len(outcomes) == 1 {
		return fmt.Sprintf("In all %d verdicts, %s.", total, outcomes[0])
	}
	slices.SortStableFunc(outcomes, func(a, b string) int { return counts[b] - counts[a] })
	for i, outcome := range outcomes {
		outcomes[i] = fmt.Sprintf("%s in %d", outcome, counts[outcome])
	}
	return fmt.Sprintf("Of %d verdicts, %s.", total, strings.Join(outcomes, "; "))
}
