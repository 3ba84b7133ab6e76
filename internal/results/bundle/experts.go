package bundle

import (
	"context"
	"errors"
	"strings"

	"handoff/internal/deferral"
	"handoff/internal/pipeline/layout"
)

// Chain lists the stages in their order, with the members of a team as alternatives.
func (m *Manifest) Chain() string {
	team := len(m.Stages)
	for team > 1 && m.kindOf(team-1) == layout.Expert {
		team--
	}
	team = min(team, len(m.Stages)-1)
	return strings.Join(m.Stages[:team], " -> ") + " -> " + strings.Join(m.Stages[team:], " or ")
}

// expertOutputs returns, for each of some rows x tasks, what a network that is about several experts says of
// each: its loss's score, or else its probability of "yes". It returns nil for any other network.
func (n *network) expertOutputs(cells int, probabilities []float32, scores []float64) [][]float64 {
	experts := len(scores) / cells
	if experts < 2 {
		return nil
	}
	each := make([][]float64, cells)
	for i, value := range scores {
		if !n.Defers {
			value = float64(probabilities[2*i+1])
		}
		each[i/experts] = append(each[i/experts], value)
	}
	return each
}

// expertScores returns one expert's part of such a network's output on some rows.
func (w *walk) expertScores(ctx context.Context, model string, expert int, rows []int) ([]float64, error) {
	_, out, err := w.outputs(ctx, model, rows)
	scores := make([]float64, len(out.byExpert))
	for i, each := range out.byExpert {
		scores[i] = each[expert]
	}
	return scores, err
}

// checkEstimates refuses estimates whose weights do not fit their signals and the classes.
func (m *Manifest) checkEstimates(estimates ...*deferral.Estimate) error {
	for _, e := range estimates {
		if e == nil || len(e.Weights) != len(e.Scales)+min(len(e.ByClass), 1) || len(e.Scales) != len(estimates[0].Scales) ||
			e.ByClass != nil && (len(e.ByClass) != len(m.Classes) || len(m.Classes) == 0) {
			return errors.New("lacks some of its weights")
		}
	}
	return nil
}
