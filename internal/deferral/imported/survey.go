package imported

import (
	"errors"
	"fmt"
	"math"
)

const (
	// sumTolerance lets probabilities be rounded, to half precision or to two decimals.
	sumTolerance = 0.05
	// rangeTolerance allows for rounding, and for the little that libraries add to keep logarithms finite.
	rangeTolerance = 2e-3
)

// survey looks at every row of a file of numbers, to tell probabilities from logits.
type survey struct {
	rows, distributions, percentages int
	// outside is the first row that cannot hold probabilities, whatever its sum, and unscaled the
	// first that does not sum to 1.
	outside, unscaled finding
	hasLarge          bool // some value lies outside [0, 1]
}

// finding is what is wrong with a row, if anything is.
type finding struct {
	row     int
	problem string
}

func (f *finding) note(row int, format string, value float64) {
	if f.problem == "" {
		*f = finding{row, fmt.Sprintf(format, value)}
	}
}

// add looks at the values of one task of a row.
func (s *survey) add(row int, values []float64) error {
	lowest, highest, sum := math.Inf(1), math.Inf(-1), 0.0
	for _, v := range values {
		if v < lowest {
			lowest = v
		}
		if v > highest {
			highest = v
		}
		if math.IsNaN(v) {
			return errors.New("a prediction is NaN or missing")
		}
		sum += v
	}
	if math.IsInf(highest, 0) { // a lone -Inf among logits is the logarithm of 0
		return errors.New("a prediction is infinite")
	}
	s.rows++
	negative, binary := lowest < -rangeTolerance, len(values) == 1
	switch {
	case negative:
		s.hasLarge = true
		s.outside.note(row, "has the negative value %.6g", lowest)
	case highest > 1+rangeTolerance:
		s.hasLarge = true
		s.outside.note(row, "has the value %.6g, which is above 1", highest)
	case binary || math.Abs(sum-1) <= sumTolerance:
		s.distributions++
	case highest <= 0:
		s.outside.note(row, "sums to %.6g", sum)
	default:
		s.unscaled.note(row, "sums to %.6g, not 1", sum)
	}
	if !negative && !binary && math.Abs(sum/100-1) <= sumTolerance {
		s.percentages++
	}
	return nil
}

// kind returns what the values are. If they can be neither what the user said nor plainly one
// kind, it returns the row that stands in the way.
func (s *survey) kind(as Kind, binary bool) (Kind, finding) {
	// Logits hardly ever sum to 1, but a single logit often lies between 0 and 1.
	telling := 0.5
	if binary {
		telling = 0.95
	}
	switch {
	case as == Logits:
		return Logits, finding{}
	case s.distributions == s.rows:
		return Probabilities, finding{}
	case s.percentages == s.rows:
		return Percentages, finding{}
	case as == Probabilities:
		return Probabilities, s.outside
	case s.hasLarge && float64(s.distributions+s.percentages) <= telling*float64(s.rows):
		return Logits, finding{}
	case s.outside.problem != "":
		return Probabilities, s.outside
	}
	return Probabilities, s.unscaled
}
