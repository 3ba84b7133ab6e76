package evaluate

import (
	"context"
	"math"
	"slices"

	"gonum.org/v1/gonum/floats"

	"handoff/internal/deferral/stage"
)

// readCosts gives a cost to each stage that the spec gives none.
func (e *evaluator) readCosts(ctx context.Context) error {
	if teamSize(e.chain) == len(e.chain)-1 {
		return e.priceTeam(ctx)
	}
	e.costKnown = true
	var recorded bool // some cost is a network's own
	for i := range e.chain {
		s := &e.chain[i]
		if s.Cost > 0 {
			continue
		}
		stored, err := stage.Open(ctx, e.reader.in, s.Input)
		if err != nil {
			return err
		}
		s.Cost, s.byRow = stored.Cost, stored.CostsByRow()
		e.costKnown, recorded = e.costKnown && (s.Cost > 0 || s.byRow), recorded || !s.byRow
	}
	if e.costKnown {
		if recorded && teamSize(e.chain) > 0 {
			e.note("a model that was given no cost counts its multiply-adds, which are not in the experts' unit; give each model a cost")
		}
		return nil
	}
	for i := range e.chain {
		e.chain[i].Cost, e.chain[i].byRow = 1, false
	}
	if len(e.chain) == 2 {
		e.chain[0].Cost = 0 // the deferral rate stands in for the cost, which is not reported
		return nil
	}
	e.costKnown = true
	e.note("a stage has no cost, so all stages count as equally costly")
	return nil
}

// priceTeam gives costs to one model and a team, in the experts' unit. Multiply-adds are not in that unit.
func (e *evaluator) priceTeam(ctx context.Context) error {
	first := &e.chain[0]
	stored, err := stage.Open(ctx, e.reader.in, first.Input)
	if err != nil {
		return err
	}
	first.byRow, e.costKnown = first.Cost == 0 && stored.CostsByRow(), true
	for i := range e.chain[1:] {
		if member := &e.chain[1+i]; member.Cost == 0 {
			member.Cost = 1
			e.note("an expert who was given no cost counts 1 for each answer")
		}
	}
	if first.Cost == 0 && !first.byRow {
		e.note("the model was given no cost, so beside the experts it counts as free")
	}
	return nil
}

// sharedRange returns the costs over which all rules can be compared: from the first stage alone to
// the dearest alone or, if that is the first, to all stages in turn. It is nil if nothing costs anything.
func sharedRange(costs []float64) *CostRange {
	for _, high := range []float64{slices.Max(costs), floats.Sum(costs)} {
		if high > costs[0] && !math.IsInf(high, 0) {
			return &CostRange{Low: costs[0], High: high}
		}
	}
	return nil
}
