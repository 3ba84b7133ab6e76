package imported

import (
	"math"
	"slices"
	"strconv"
	"strings"

	"handoff/internal/dataset"
	"handoff/internal/fault"
	"handoff/internal/format/table"
)

// spelling returns a cell as a class would be named: numpy.savetxt writes 3 as 3.0e+00.
func spelling(cell string) string {
	if v, err := strconv.ParseFloat(cell, 64); err == nil && v == math.Trunc(v) && math.Abs(v) <= math.MaxInt32 {
		return strconv.Itoa(int(v))
	}
	return cell
}

// isFraction reports whether a cell is a number, and not a whole one.
func isFraction(cell string) bool {
	if _, err := strconv.Atoi(dataset.LabelKey(spelling(cell))); err == nil {
		return false
	}
	return table.IsNumber(cell) && !table.IsMissing(cell)
}

// readAnswers returns the class that each cell names, and -1 where the model gave no answer.
func (f *File) readAnswers(cells, classes []string) ([]float64, error) {
	index := dataset.NewClassIndex(classes)
	answers := make([]float64, len(cells))
	for i, cell := range cells {
		class, err := index.Find(spelling(cell))
		switch {
		case err == nil:
		case cell == "" || spelling(cell) == "-1":
			class = dataset.Missing
		case strings.EqualFold(cell, "nan"):
			return nil, fault.Inputf("%s: the prediction is NaN; among plain answers, -1 stands for none", f.where(i/f.width()))
		case spelling(cell) == strconv.Itoa(len(classes)) && !slices.ContainsFunc(cells, func(c string) bool { return spelling(c) == "0" }):
			return nil, fault.Inputf("%s: the answer %s is out of range, and the answers look 1-based; the classes are 0 to %d",
				f.where(i/f.width()), spelling(cell), len(classes)-1)
		default:
			return nil, fault.Inputf("%s: the answer %w", f.where(i/f.width()), err)
		}
		answers[i] = float64(class)
	}
	if slices.Max(answers) < 0 {
		return nil, fault.Inputf("%s has no answer in any row", f.name)
	}
	return answers, nil
}
