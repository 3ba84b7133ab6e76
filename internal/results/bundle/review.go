package bundle

import (
	"fmt"
	"math"

	"handoff/internal/dataset/preprocess"
	"handoff/internal/deferral"
)

// tally counts the inputs whose first step a policy decided, and those of them that it deferred.
type tally struct {
	inputs, deferred int
	warned           bool
}

func (t *tally) add(deferred bool) {
	if t.inputs++; deferred {
		t.deferred++
	}
}

// review warns of what seems wrong with the inputs so far, and has not been warned of.
func (p *prediction) review() {
	for _, warning := range p.doubts.Warnings() {
		p.Warn(warning)
	}
	p.doubts = preprocess.Doubts{}
	for i := range p.Policies {
		policy, t := &p.Policies[i], &p.tallies[i]
		// Inputs that enter later were chosen by the steps before, so they are no sample of the sweep's rows.
		sample := p.entry == deferral.BeforeAnyStage || p.entry == policy.First && len(policy.Route) == 0
		if expected := policy.testDeferred(); sample && !t.warned && t.isFarFrom(expected, policy.Test.Rows) {
			t.warned = true
			p.Warn(fmt.Sprintf("%d of %d inputs (%.1f%%) were deferred%s by %s, against %.1f%% in the sweep; they are not like the rows that the "+
				"policy was calibrated on, so its accuracy, its cost and any guarantee may not hold",
				t.deferred, t.inputs, 100*float64(t.deferred)/float64(t.inputs), p.on(policy), p.firstStep(policy), 100*expected))
		}
	}
}

func (m *Manifest) firstStep(p *Policy) string {
	if len(p.Route) > 0 {
		return "the router"
	}
	return m.Stages[p.First]
}

// isFarFrom reports whether the share that was deferred differs from that of some rows of the sweep by more
// than chance explains, and by enough to matter. Bundles of version 1 do not say how many rows those were.
func (t *tally) isFarFrom(expected float64, rows int) bool {
	const fewestInputs, deviations, leastGap = 30, 4, 0.02
	n, m := float64(t.inputs), float64(rows)
	if m <= 0 {
		m = n
	}
	share := float64(t.deferred) / n
	pooled := (share*n + expected*m) / (n + m)
	return t.inputs >= fewestInputs &&
		math.Abs(share-expected) > max(leastGap, min(expected, 1-expected)/4, deviations*math.Sqrt(pooled*(1-pooled)*(1/n+1/m)))
}
