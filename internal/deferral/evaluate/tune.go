package evaluate

import (
	"context"
	"errors"
	"math"
	"slices"

	"handoff/internal/deferral"
	"handoff/internal/deferral/stage"
	"handoff/internal/fault"
)

// tunedMethods settles each method's candidate and threshold. It never sees the test rows.
func (t *task) tunedMethods(ctx context.Context) ([]method, error) {
	var methods []method
	for _, spec := range t.spec.Defer.Methods {
		outcome, err := t.tune(ctx, spec)
		if err != nil {
			return nil, err
		}
		chosen := spec.Candidates[outcome.Candidate]
		if chosen.Alpha != nil {
			outcome.add("alpha", Number(*chosen.Alpha))
		}
		m := t.candidate(chosen)
		m.outcome = outcome
		if m, _, err = t.share(ctx, m, spec.Objective); err != nil {
			return nil, err
		}
		methods = append(methods, m)
	}
	return methods, nil
}

func (t *task) tune(ctx context.Context, m Method) (Outcome, error) {
	best := Outcome{Diagnostic: m.Diagnostic, Threshold: Undefined()}
	switch _, unknown := ParseObjective(string(m.Objective)); {
	case len(m.Candidates) == 0 || unknown != nil:
		return best, fault.Final(errors.New("a deferral method has no candidate, or an objective that this release lacks"))
	case m.Objective == AUROC && t.votes == nil:
		return best, fault.Inputf("tuning for AU-ROC needs two classes with their probabilities, and the data has %d", len(t.reader.data.Info.Classes))
	case t.holdout.empty() && len(m.Candidates) > 1:
		return best, fault.Inputf("tuning alpha needs held-out rows with a label and an expert's answer, and there are none")
	case t.holdout.empty() && m.TuneThreshold:
		t.note("no held-out row has a label and an expert's answer, so methods with a tuned threshold have only a curve")
		return best, nil
	}
	bestValue := math.Inf(-1)
	for i, candidate := range m.Candidates {
		threshold, err := t.ownThreshold(ctx, m, candidate)
		if err != nil {
			return best, err
		}
		var value float64
		tried := t.candidate(candidate)
		if t.shares() && len(m.Candidates) > 1 { // share tunes the threshold
			tried.outcome.Threshold = threshold
			if tried, value, err = t.share(ctx, tried, m.Objective); err != nil {
				return best, err
			}
		} else if !t.shares() && (m.TuneThreshold || len(m.Candidates) > 1) {
			curve, err := tried.curve(ctx, t.holdout)
			if err != nil {
				return best, err
			}
			threshold, value = t.bestCut(curve, m.Objective, threshold)
		}
		if m.Objective.OnCurve() && len(m.Candidates) > 1 {
			if value, err = t.onCurve(ctx, tried, m.Objective); err != nil {
				return best, err
			}
		}
		if value > bestValue {
			best.Candidate, best.Threshold, bestValue = i, threshold, value
		}
	}
	return best, nil
}

// ownThreshold is undefined if the threshold is to be tuned.
func (t *task) ownThreshold(ctx context.Context, m Method, c Candidate) (Number, error) {
	if m.TuneThreshold {
		return Undefined(), nil
	}
	own := m.Threshold
	if own == nil && c.Scores != "" {
		info, err := stage.ReadScoresInfo(ctx, t.reader.in, c.Scores)
		if err != nil {
			return 0, err
		}
		own = info.Threshold
	}
	if own == nil {
		return 0, fault.Final(errors.New("a deferral method has no threshold of its own, and none is to be tuned"))
	}
	return Number(own.Strict()), nil
}

// objective returns a curve's value at each knot.
func (t *task) objective(c *deferral.Curve, objective Objective) func(knot int) float64 {
	if objective != AUROC {
		return c.Accuracy
	}
	if oneClass(c) {
		t.note("the held-out rows hold one class only, so tuning is for system accuracy instead of AU-ROC")
		return c.Accuracy
	}
	sweep := newRankSweep(c, sortVotes(c.System))
	return func(knot int) float64 { return sweep.at(knot).AUROC() }
}

func oneClass(c *deferral.Curve) bool { return slices.Min(c.Labels) == slices.Max(c.Labels) }

// bestCut returns the best threshold and its objective, or the objective of a threshold that is
// given. Of equally good thresholds it takes the one that defers least.
func (t *task) bestCut(c *deferral.Curve, objective Objective, given Number) (Number, float64) {
	value := t.objective(c, objective)
	if given.Defined() {
		return given, value(c.KnotAt(float64(given)))
	}
	var knot int
	if objective == AUROC && !oneClass(c) { // each value takes a pass over the rows
		knots := spreadKnots(c)
		knot = knots[argMax(len(knots), func(i int) float64 { return value(knots[i]) })]
	} else {
		knot = argMax(c.Cuts(), value)
	}
	return Number(c.Threshold(knot)), value(knot)
}

// argMax returns the first i below n with the highest value.
func argMax(n int, value func(i int) float64) int {
	best, highest := 0, math.Inf(-1)
	for i := range n {
		if v := value(i); v > highest {
			best, highest = i, v
		}
	}
	return best
}

// spreadKnots returns, in order, the knots that thresholds give at or before each of Steps equal
// steps of cost, and of the deferral rate: a costly last stage leaves the others few steps of cost.
func spreadKnots(c *deferral.Curve) []int {
	var knots []int
	for step := range Steps + 1 {
		for _, axis := range []func(int) float64{c.Spent, c.Rate} {
			knots = append(knots, min(c.Find(axis, float64(step)/Steps).Knot, c.Cuts()-1))
		}
	}
	slices.Sort(knots)
	return slices.Compact(knots)
}

// candidate returns the method in which a candidate's classifier stands in for the plain one.
func (t *task) candidate(c Candidate) method {
	chain := slices.Clone(t.chain)
	chain[0].Input = c.Classifier
	return method{chain: chain, family: deferral.Family{Scorers: c.scorers(teamSize(chain))}}
}
