package source

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"

	"handoff/internal/dataset"
	"handoff/internal/format/limit"
	"handoff/internal/format/table"
)

// chooseClasses returns the first that fits the labels of: the classes that are declared, those that
// predictions name, as many numbers as predictions have columns, and the labels' own values.
func (r reader) chooseClasses(tasks []column, trainRows int) ([]string, error) {
	if r.Classes != nil {
		return r.Classes, nil
	}
	own, ownErr := r.inferClasses(tasks, trainRows)
	count := r.Guide.Classes
	if count == 0 {
		return own, ownErr
	}
	if count > limit.Classes {
		return nil, fmt.Errorf("the predictions have %d columns, which is beyond the limit of %d classes", count, limit.Classes)
	}
	var candidates [][]string
	names, hasNames := r.Guide.Names, ownErr == nil && !arePlainNumbers(own)
	if names != nil && (hasNames && !arePlainNumbers(names) || !slices.ContainsFunc(names, table.IsNumber)) {
		candidates = append(candidates, names)
	}
	if hasNames && len(own) == count && table.IsNumber(own[0]) { // codes, such as 00, 01 and 02
		candidates = append(candidates, own)
	}
	// Columns such as V1, V2 and V3 need not be named after classes, so numbers from 0 come before them.
	candidates = append(candidates, Numbered(count), names)
	for _, classes := range candidates {
		if _, err := classifyLabels(tasks, classes); err == nil {
			return classes, nil
		}
	}
	if hasNames || ownErr == nil && r.Guide.HasColumnsFor(own) {
		return own, nil
	}
	_, err := classifyLabels(tasks, Numbered(count))
	err = fmt.Errorf("%w. If the labels are names, list them in the order of the predictions' columns with %s", err, dataset.ClassesSetting)
	if names := dataset.Distinct(tasks[0].cells); len(names) == count {
		err = fmt.Errorf("%w. Sorted as text, as scikit-learn and ImageFolder sort names, that is --classes %s",
			err, dataset.Abbreviate(slices.Sorted(slices.Values(names)), ","))
	}
	return nil, err
}

// arePlainNumbers is true of 7, and not of 007, 2.10 or cat.
func arePlainNumbers(names []string) bool {
	return !slices.ContainsFunc(names, func(name string) bool {
		n, err := strconv.Atoi(name)
		return err != nil || name != strconv.Itoa(n)
	})
}

// inferClasses takes the classes from the training rows, or from all rows if there are none.
func (r reader) inferClasses(tasks []column, trainRows int) ([]string, error) {
	var cells []string
	for _, task := range tasks {
		cells = append(cells, task.cells[:cmp.Or(trainRows, len(task.cells))]...)
	}
	classes := dataset.Distinct(cells)
	if len(tasks) > 1 {
		classes = slices.DeleteFunc(classes, isNoAnswer)
	}
	blame := func(class, problem string) error {
		for _, task := range tasks {
			if row := slices.IndexFunc(task.cells, func(c string) bool { return dataset.LabelKey(c) == dataset.LabelKey(class) }); row >= 0 {
				return fmt.Errorf("%s: the label %s %s; if it is right, declare the classes with %s", task.where(row), class, problem, dataset.ClassesSetting)
			}
		}
		return nil
	}
	if odd := oddNumber(classes, cells); odd != "" {
		return nil, blame(odd, "is not a whole number")
	}
	// In an array, and beside imported predictions, numbers are positions and not names.
	if r.Source != "csv" && len(classes) > 0 && arePlainNumbers(classes) {
		lowest, _ := strconv.Atoi(classes[0])
		highest, _ := strconv.Atoi(classes[len(classes)-1])
		switch {
		case lowest < 0:
			return nil, blame(classes[0], "is out of range, as classes count from 0")
		case lowest == 1 && highest == len(classes):
			return nil, blame(classes[0], "is the lowest, so the labels look 1-based, and classes count from 0")
		case highest >= limit.Classes, trainRows > 0 && highest >= len(classes):
			return nil, blame(classes[len(classes)-1], fmt.Sprintf("is out of range, as there are only %d distinct labels", len(classes)))
		}
		classes = Numbered(highest + 1)
	}
	if len(classes) < 2 || len(classes) > limit.Classes {
		return nil, fmt.Errorf("%s: the labels have %d distinct values, and there must be from 2 to %d classes", r.Path, len(classes), limit.Classes)
	}
	if !slices.ContainsFunc(classes, func(class string) bool { return !table.IsNumber(class) }) {
		value := func(class string) float64 { v, _ := strconv.ParseFloat(class, 64); return v }
		slices.SortStableFunc(classes, func(a, b string) int { return cmp.Compare(value(a), value(b)) })
	}
	return classes, nil
}

// oddNumber returns a label that is more likely a measurement, a typo or a gap than a code such as
// 2.10: among numbers, one that is not whole and that stands for no value, or has a single row.
func oddNumber(classes, cells []string) string {
	if arePlainNumbers(classes) || !slices.ContainsFunc(classes, table.IsNumber) {
		return ""
	}
	counts := map[string]int{}
	for _, cell := range cells {
		counts[cell]++
	}
	for _, class := range classes {
		if _, err := strconv.Atoi(dataset.LabelKey(class)); err != nil && (counts[class] == 1 || table.IsMissing(class)) {
			return class
		}
	}
	return ""
}
