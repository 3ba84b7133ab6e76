package logged

import (
	"fmt"
	"math"
	"strings"

	"gonum.org/v1/gonum/stat"

	"handoff/internal/deferral"
	"handoff/internal/fault"
)

// tolerated is the share of rows that may lack some of the models, as calls fail now and then.
const tolerated = 0.02

// checkCoverage says how many rows lack which model. Where later models ran only on the rows that were
// deferred, the complete rows are the hard ones, and figures from them hold for no other.
func (l *Log) checkCoverage(stages []*Stage) error {
	rows, lacking := stages[0].Len(), make([]int, len(stages))
	var partial, blank int
	for row := range rows {
		absent := 0
		for i, s := range stages {
			if math.IsNaN(s.Quality[row]) {
				lacking[i]++
				absent++
			}
		}
		if absent == len(stages) {
			blank++
		} else if absent > 0 {
			partial++
		}
	}
	var counts []string
	for i, n := range lacking {
		if n > blank {
			counts = append(counts, fmt.Sprintf("%d of %d rows lack the outcome of %s", n-blank, rows-blank, l.Models[i].Name))
		}
	}
	problem := strings.Join(counts, ", and ") + ". If a model ran only on the rows that were deferred to it, the complete rows are a biased sample"
	switch {
	case partial+blank == rows:
		return fault.Setting("data", "no row has an outcome of every model, or a label to grade it by. %s", strings.Join(counts, ", and "))
	case float64(partial) > tolerated*float64(rows-blank) && !l.SkipIncomplete:
		return fault.Setting("data", "%s. Run every model on a random sample of the requests, or accept the bias with --skip-incomplete (data.skip_incomplete)", problem)
	case partial > 0:
		l.Warnings = append(l.Warnings, fmt.Sprintf("%s; the figures are for those %d rows alone", problem, rows-blank-partial))
	}
	if blank > 0 {
		l.Warnings = append(l.Warnings, fmt.Sprintf("%d of %d rows have no label or no grade for any model, and are left out", blank, rows))
	}
	return nil
}

// pointsWrongWay reports whether the quality falls as the confidence rises, by more than chance would.
func (s *Stage) pointsWrongWay() bool {
	if !s.Columns.Has(deferral.HasConfidence) {
		return false
	}
	sample := s.Select(deferral.FitRows(s.Len()))
	scale := deferral.NewScale(sample.Confidence)
	var ranks, qualities []float64
	for row, quality := range sample.Quality {
		if !math.IsNaN(quality) {
			ranks, qualities = append(ranks, scale.Standard(sample.Confidence[row])), append(qualities, quality)
		}
	}
	const standardErrors = 2.5
	return stat.Correlation(ranks, qualities, nil)*math.Sqrt(float64(len(ranks))) < -standardErrors
}
