package logged

import (
	"math"
	"slices"
	"strings"

	"gonum.org/v1/gonum/floats"

	"handoff/internal/fault"
	"handoff/internal/format/table"
)

// cellReader reads one cell in one role. A missing value is NaN.
type cellReader func(t *table.Table, row, column int) (float64, error)

func readColumn(t *table.Table, name string, read cellReader) ([]float64, error) {
	column, err := t.Column(name)
	values := make([]float64, t.Len())
	for row := 0; row < len(values) && err == nil; row++ {
		values[row], err = read(t, row, column)
	}
	return values, err
}

// truth reads true and false as programs and spreadsheets write them.
func truth(cell string) (value float64, ok bool) {
	switch strings.ToLower(cell) {
	case "true", "1", "1.0", "1,0", "yes", "y", "t", "wahr", "vrai", "verdadero":
		return 1, true
	case "false", "0", "0.0", "0,0", "no", "n", "f", "falsch", "faux", "falso":
		return 0, true
	}
	return math.NaN(), false
}

func correctness(t *table.Table, row, column int) (float64, error) {
	cell := t.Cell(row, column)
	if v, ok := truth(cell); ok || table.IsMissing(cell) {
		return v, nil
	}
	if v, err := t.Number(row, column); err == nil && (v == 0 || v == 1) {
		return v, nil
	}
	return 0, fault.Inputf("%s: %.40q is not true or false; grades from 0 to 1 have the role quality", t.Where(row, column), cell)
}

func grade(t *table.Table, row, column int) (float64, error) {
	v, err := t.Number(row, column)
	if err != nil {
		if v, ok := truth(t.Cell(row, column)); ok {
			return v, nil
		}
	} else if v < 0 || v > 1 {
		err = fault.Inputf("%s: the grade %v is outside 0 to 1; scale the column to that range", t.Where(row, column), v)
	}
	return v, err
}

func cost(t *table.Table, row, column int) (float64, error) {
	const most = 1e30 // so that sums stay finite
	v, err := t.Amount(row, column)
	if err == nil && (v < 0 || v > most) {
		err = fault.Inputf("%s: the cost %v is negative, or above %g", t.Where(row, column), v, most)
	}
	return v, err
}

// readTokens returns the sum, the mean and the tokenQuantiles of each row's log-probabilities, by
// statistic and then by row. An answer of no tokens is as unsure as can be.
func readTokens(t *table.Table, name string) ([][]float64, error) {
	column, err := t.Column(name)
	if err != nil {
		return nil, err
	}
	quantiles := tokenQuantiles()
	statistics := make([][]float64, 2+len(quantiles))
	for i := range statistics {
		statistics[i] = slices.Repeat([]float64{math.NaN()}, t.Len())
	}
	for row := range t.Len() {
		tokens, err := t.Numbers(row, column)
		switch {
		case err != nil:
			return nil, err
		case tokens == nil:
			continue
		case len(tokens) == 0:
			tokens = []float64{math.Inf(-1)}
		case slices.ContainsFunc(tokens, func(v float64) bool { return !(v < math.Inf(1)) }):
			return nil, fault.Inputf("%s: a token's log-probability is NaN or +inf", t.Where(row, column))
		}
		slices.Sort(tokens)
		sum := floats.Sum(tokens)
		statistics[0][row], statistics[1][row] = sum, sum/float64(len(tokens))
		for i, q := range quantiles {
			statistics[2+i][row] = tokens[int(q*float64(len(tokens)))]
		}
	}
	return statistics, nil
}
