package report

import (
	"fmt"

	"handoff/internal/deferral/evaluate"
)

// overCost completes a verdict in cost_area with its range, and with whether a cascade is needed at all.
func (v *Verdict) overCost() {
	v.Range = new(v.match.sharedRange())
	alone, text := v.match.againstSingle(v.Corrected)
	v.AloneSuffices = &alone
	v.Text = join(" ", fmt.Sprintf("Over costs from %s to %s, %s", amount(v.Range.Low), amount(v.Range.High), v.Text), text)
}

// againstSingle reports whether one stage alone does as well as every deployable rule that is shown, and says so.
func (m match) againstSingle(rivals int) (bool, string) {
	var s standing
	for _, e := range m.shown() {
		if !e.diagnostic() && e.name() != m.Single.Rule && e.has(m.in) {
			s.consider(e.compare(m.in, func(n int) *evaluate.Outcome { return m.trials[n].Single }, rivals+1))
		}
	}
	switch l := m.look; {
	case s.leader == nil:
		return true, ""
	case s.winner != nil && m.Team > 1:
		return false, fmt.Sprintf("A team is worth having: %s beats the best model or expert alone for each budget by %s (95%% interval %s).",
			l.mention(s.winner.Method), l.gain("", s.winner.Difference), l.interval(*s.winner))
	case m.Team > 1:
		return true, "No way of sharing the rows out clearly beats the best model or expert alone for each budget."
	case s.winner != nil:
		return false, fmt.Sprintf("A cascade is worth having: %s beats the best model alone for each budget by %s (95%% interval %s).",
			l.mention(s.winner.Method), l.gain("", s.winner.Difference), l.interval(*s.winner))
	default:
		return true, fmt.Sprintf("One model alone does as well: no rule clearly beats the best model for each budget. "+
			"The closest is %s, at %s (95%% interval %s).", l.mention(s.leader.Method), l.gain("+", s.leader.Difference), l.interval(*s.leader))
	}
}
