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

// isFraction reports whether a cell is a number, and not a whole one.
func isFraction(cell string) bool {
	if v, err := strconv.ParseFloat(cell, 64); err == nil {
		return !math.IsNaN(v) && (v != math.Trunc(v) || math.Abs(v) > math.MaxInt32)
	}
	_, err := strconv.Atoi(dataset.LabelKey(cell))
	return err != nil && table.IsNumber(cell)
}

// checkSingleValues reads a file with one value for each task: an answer, or a binary score.
func (p *Predictions) checkSingleValues() error {
	if s, ok := p.file.contents.(*sheet); ok && s.paired {
		if err := p.checkPair(s); err != nil || p.held != nil {
			return err
		}
	}
	cells, err := p.file.cells()
	if err != nil {
		return err
	}
	index := dataset.NewClassIndex(p.want.Classes)
	fraction := slices.IndexFunc(cells, func(cell string) bool {
		if !isFraction(cell) {
			return false
		}
		_, isCode := index.Named(cell) // such as 2.10
		return !isCode
	})
	switch as := p.want.As; {
	case as == Answers, (as == "" || as == Confidences) && fraction < 0:
		p.Kind, p.Narrow = Answers, true
		p.held, err = p.readAnswers(cells)
	case len(p.want.Classes) == 2:
		err = p.matchOnlyColumn()
	case fraction >= 0:
		err = fault.Inputf("%s: %s is not a class, and one value cannot give the probabilities of %d classes",
			p.file.where(fraction/p.want.Tasks), cells[fraction], len(p.want.Classes))
	default:
		err = fault.Inputf("%s has one value in a row, which cannot be the %s of %d classes", p.file.name, as, len(p.want.Classes))
	}
	return err
}

// readAnswers returns the class that each cell names, and -1 where the model gave no answer.
func (p *Predictions) readAnswers(cells []string) ([]float64, error) {
	classes := p.want.Classes
	var order []int
	if len(p.want.Order) > 1 {
		var err error
		if order, err = p.givenOrder(len(classes)); err != nil {
			return nil, err
		}
	}
	index, known := dataset.NewClassIndex(classes), map[string]int{}
	answers := make([]float64, len(cells))
	for i, cell := range cells {
		class, seen := known[cell]
		if !seen {
			var err error
			if class, err = findAnswer(cell, index, order); err != nil {
				return nil, p.badAnswer(cells, i, err)
			}
			known[cell] = class
		}
		answers[i] = float64(class)
	}
	if slices.Max(answers) < 0 {
		return nil, fault.Inputf("%s has no answer in any row", p.file.name)
	}
	p.order = order
	p.named = slices.ContainsFunc(cells, func(cell string) bool {
		_, isName := index.Named(cell)
		return isName && !table.IsNumber(cell)
	})
	return answers, nil
}

// findAnswer returns the class that a cell names or numbers. Numbers follow the order, if there is one.
func findAnswer(cell string, index dataset.ClassIndex, order []int) (int, error) {
	if _, isName := index.Named(cell); !isName {
		cell = strings.TrimPrefix(cell, "LABEL_") // what transformers calls classes that have no names
	}
	number, notNumber := strconv.Atoi(dataset.LabelKey(cell))
	if notNumber == nil && number >= 0 && number < len(order) {
		return order[number], nil
	}
	class, err := index.Find(cell)
	if err != nil && (number == -1 || table.IsMissing(cell) && !strings.EqualFold(cell, "nan")) {
		return dataset.Missing, nil
	}
	return class, err
}

func (p *Predictions) badAnswer(cells []string, at int, cause error) error {
	where, classes, key := p.file.where(at/p.want.Tasks), len(p.want.Classes), dataset.LabelKey(cells[at])
	switch {
	case key == "nan":
		return fault.Inputf("%s: the prediction is NaN; among plain answers, -1 stands for none", where)
	case key == strconv.Itoa(classes) && !slices.ContainsFunc(cells, func(cell string) bool { return dataset.LabelKey(cell) == "0" }):
		return fault.Inputf("%s: the answer %s is out of range, and the answers look 1-based; the classes are 0 to %d", where, key, classes-1)
	}
	return fault.Inputf("%s: the answer %w", where, cause)
}
