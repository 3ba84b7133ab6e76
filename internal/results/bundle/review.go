package bundle

import (
	"fmt"
	"math"
	"slices"

	"handoff/internal/dataset/preprocess"
	"handoff/internal/deferral"
)

// rememberedIDs bounds the memory of a stream's tally. A request comes back long before so many others have.
const rememberedIDs = 1 << 17

// tally counts what one policy did.
type tally struct {
	inputs, deferred int   // whose first step was decided; those of them that it sent on
	ended            []int // by stage: the inputs that can go no further
	// hasEnded holds the IDs that were counted, as a service sends a request again with each further reply.
	hasEnded map[string]bool
	warned   bool
}

// count adds decisions, which are by row and then by policy, to the tallies.
func (p *prediction) count(decisions []Decision) {
	for i, d := range decisions {
		policy, t := &p.Policies[i%len(p.Policies)], &p.tallies[i%len(p.Policies)]
		ended, counted := t.hasEnded[d.ID]
		if ended || math.IsNaN(d.Score) {
			continue
		}
		if t.ended == nil {
			t.ended, t.hasEnded = make([]int, len(p.Stages)), map[string]bool{}
		}
		stage := slices.Index(p.Stages, d.Stage)
		if !counted {
			t.inputs++
		}
		if !counted && stage != policy.First {
			t.deferred++
		}
		if ended = d.Answered || len(policy.Branches(stage)) == 0; ended {
			t.ended[stage]++
		}
		if len(t.hasEnded) >= rememberedIDs {
			clear(t.hasEnded)
		}
		if p.streaming && d.ID != "" {
			t.hasEnded[d.ID] = ended
		}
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
		if t.warned || p.entry != deferral.BeforeAnyStage && (p.entry != policy.First || len(policy.Route) > 0) {
			continue
		}
		if count, what, expected := p.shift(policy, t); what != "" {
			t.warned = true
			p.Warn(fmt.Sprintf("%d of %d inputs (%.1f%%) %s%s, against %.1f%% in the sweep; they are not like the rows that the "+
				"policy was calibrated on, so its accuracy, its cost and any guarantee may not hold",
				count, t.inputs, 100*float64(count)/float64(t.inputs), what, p.on(policy), 100*expected))
		}
	}
}

// shift returns a count whose share is far from the one expected, and says what it counts, if there is one.
func (m *Manifest) shift(p *Policy, t *tally) (count int, what string, expected float64) {
	if expected := p.testDeferred(); isFar(t.deferred, t.inputs, expected, p.Test.Rows) {
		return t.deferred, "were deferred", expected
	}
	// A first step that sends all inputs on hides any shift. The later ones show it, if all have been decided.
	const nearlyAll = 0.99
	ended := 0
	for _, n := range t.ended {
		ended += n
	}
	for stage := 0; stage < min(len(t.ended), len(p.Test.Shares)) && float64(ended) >= nearlyAll*float64(t.inputs); stage++ {
		if expected := float64(p.Test.Shares[stage]); isFar(t.ended[stage], t.inputs, expected, p.Test.Rows) {
			return t.ended[stage], "ended at " + m.Stages[stage], expected
		}
	}
	return 0, "", 0
}

// isFar reports whether a share of some inputs differs from that of some rows of the sweep by more than
// chance explains, and by enough to matter. Bundles of version 1 do not say how many rows those were.
func isFar(count, inputs int, expected float64, rows int) bool {
	const fewestInputs, deviations, leastGap = 30, 4, 0.02
	n, m := float64(inputs), float64(rows)
	if m <= 0 {
		m = n
	}
	share := float64(count) / n
	pooled := (share*n + expected*m) / (n + m)
	return inputs >= fewestInputs &&
		math.Abs(share-expected) > max(leastGap, min(expected, 1-expected)/4, deviations*math.Sqrt(pooled*(1-pooled)*(1/n+1/m)))
}
