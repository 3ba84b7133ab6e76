package loss

import (
	"math"
	"slices"

	"handoff/internal/fault"
	"handoff/internal/nn/graph"
)

// CostSensitive is the general loss of Mozannar and Sontag 2020. With c_i = Costs[y][i] for a class,
// and c_D = Costs[y][expert's answer] + QueryCost, it is
//
//	-sum_i (max_j c_j - c_i) log s_i
const CostSensitive = "cost-sensitive"

func init() {
	register(CostSensitive, definition{
		Traits:   Traits{Feeds: []string{FeedLabel, FeedAnswer}},
		settings: []string{"costs", "query_cost"},
		resolve:  resolveCosts,
		score:    logitMargin,
		each: func(b batch) graph.Tensor {
			classCosts := b.classCosts()
			costs := classCosts.Concat(classCosts.Gather(b.ints(FeedAnswer)).Affine(1, b.QueryCost))
			return b.logits.LogSoftmax().Mul(costs.Sub(costs.Max(-1))).Sum(-1)
		},
	})
}

// classCosts is Costs[y], of shape [rows, tasks, L].
func (b batch) classCosts() graph.Tensor {
	if b.Costs == nil {
		return b.oneHotLabel().Complement()
	}
	var transposed []float64
	for answer := range b.classes {
		for _, row := range b.Costs {
			transposed = append(transposed, row[answer])
		}
	}
	return b.oneHotLabel().Dense(b.constant(transposed, b.classes, b.classes))
}

func resolveCosts(spec *Spec, classes, _ int) error {
	invalid := func(cost float64) bool { return !(cost >= 0 && cost <= math.MaxFloat32) }
	if invalid(spec.QueryCost) {
		return fault.Setting("query_cost", "must be a number of at least 0, not %g", spec.QueryCost)
	}
	if spec.Costs != nil && len(spec.Costs) != classes {
		return fault.Setting("costs", "has %d rows for %d classes", len(spec.Costs), classes)
	}
	zeroOne := true
	for y, row := range spec.Costs {
		if len(row) != classes || slices.ContainsFunc(row, invalid) {
			return fault.Setting("costs", "row %d must hold %d numbers of at least 0, not %v", y+1, classes, row)
		}
		for answer, cost := range row {
			zeroOne = zeroOne && (answer == y && cost == 0 || answer != y && cost == 1)
		}
	}
	if zeroOne {
		spec.Costs = nil
	}
	return nil
}
