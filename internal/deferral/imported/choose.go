package imported

import (
	"slices"
	"strings"

	"handoff/internal/dataset"
	"handoff/internal/fault"
	"handoff/internal/format/table"
)

// choice is the columns of a table that hold the predictions.
type choice struct {
	columns []int
	listed  int // the length of the lists in the only column, if it holds lists
	// paired says that the only column is a number that stands beside a class, in the column answer.
	paired bool
	answer int
	// unproven says that neither sums nor a stem set these columns apart from any other numbers.
	unproven bool
	doubt    error // why the columns cannot be told
}

// choose returns the sheet with the columns whose sums or names say that they are predictions. The
// classes that are wanted may be unknown.
func (s *sheet) choose(want Expected) *sheet {
	next := *s
	c := chooser{sheet: s, want: want, sample: sampleOf(s.Table)}
	next.choice = c.choose()
	return &next
}

type chooser struct {
	*sheet
	want   Expected
	sample sample
}

func (s *sheet) roleOf(column int) role { return roleOfName(s.Header[column]) }

// role returns the role that a column's name gives it, but that an ID or a class is a fraction only if it is a code.
func (c chooser) role(column int) role {
	r := c.roleOf(column)
	if r == idRole && table.NameKey(c.Header[column]) != "id" && c.holdsFewValues(column) { // such as species_id
		return noRole
	}
	if r != noRole && r < confidenceRole && c.sample.hasFractions(column) && !c.sample.hasCodes(column) && !c.holdsClasses(column) {
		return noRole
	}
	return r
}

func (c chooser) having(columns []int, roles ...role) []int {
	return keep(columns, func(column int) bool { return slices.Contains(roles, c.role(column)) })
}

func keep(columns []int, wanted func(column int) bool) []int {
	return slices.DeleteFunc(slices.Clone(columns), func(column int) bool { return !wanted(column) })
}

// holdsFewValues reports whether a column starts as one of classes would: with some values, each many times.
func (c chooser) holdsFewValues(column int) bool {
	rows, seen := min(c.Len(), 1000), map[string]bool{}
	for row := range rows {
		seen[c.Cell(row, column)] = true
	}
	return len(seen) > 1 && 4*len(seen) <= rows
}

// holdsClasses reports whether the first value of a column is the name of a class.
func (c chooser) holdsClasses(column int) bool {
	for row := range c.Len() {
		if cell := c.Cell(row, column); cell != "" {
			return namesClass(cell, c.want.Classes)
		}
	}
	return false
}

func (c chooser) choose() choice {
	data := c.DataColumns()
	numbers := keep(data, c.sample.isNumeric)
	values := c.having(numbers, noRole)
	switch {
	case c.want.scores:
		named := keep(numbers, func(column int) bool { return strings.Contains(strings.ToLower(c.Header[column]), "score") })
		return firstOf(named, values, c.having(numbers, confidenceRole, asideRole), c.having(numbers, labelRole, answerRole))
	case c.want.Tasks > 1 && len(values) < 2:
		return choice{columns: c.having(data, noRole, labelRole, answerRole)}
	case c.want.Tasks > 1:
		return choice{columns: values}
	}
	if summed, doubt := c.bySums(values, c.having(numbers, noRole, asideRole)); summed != nil {
		return choice{columns: summed, doubt: doubt}
	}
	if named := c.namedAfterClasses(numbers); named != nil {
		return choice{columns: named}
	}
	if list := c.byList(data); list.columns != nil {
		return list
	}
	found := c.byStem(values)
	if len(found.columns) > 1 {
		return found
	}
	return c.single(data, found)
}

// namedAfterClasses returns a column for each class, if the header has exactly one of that name.
func (c chooser) namedAfterClasses(numbers []int) []int {
	index, seen := dataset.NewClassIndex(c.want.Classes), map[int]bool{}
	named := keep(numbers, func(column int) bool {
		class, found := index.Named(c.Header[column])
		if found {
			seen[class] = true
		}
		return found
	})
	if len(named) < 2 || len(named) != len(seen) || len(seen) != len(c.want.Classes) {
		return nil
	}
	return named
}

// byList returns the column that has all of a row's values in a list, if there is one.
func (c chooser) byList(data []int) choice {
	lists := keep(data, func(column int) bool { return table.IsList(c.Cell(0, column)) })
	if named := c.families(lists); named != nil {
		lists = slices.MaxFunc(named, func(a, b family) int { return int(a.stem - b.stem) }).columns
	} else if len(c.having(data, noRole, answerRole, labelRole)) > len(lists) {
		return choice{} // an embedding, perhaps
	}
	if len(lists) == 0 {
		return choice{}
	}
	first, err := c.Numbers(0, lists[0])
	if len(lists) > 1 {
		err = c.twoSets(lists[:1], lists[1:])
	}
	return choice{columns: lists[:1], listed: len(first), doubt: err}
}

// byStem picks logits, or a lone score, from among other numbers.
func (c chooser) byStem(values []int) choice {
	families := slices.DeleteFunc(c.families(values), func(f family) bool {
		isFew := 2*len(f.columns) < len(values)
		return isFew && (f.stem == weakStem || len(f.columns) == 1 && len(values) > 4)
	})
	slices.SortStableFunc(families, func(a, b family) int {
		if len(a.columns) != len(b.columns) {
			return len(b.columns) - len(a.columns)
		}
		return int(b.stem - a.stem)
	})
	if len(families) == 0 || len(values) == len(c.want.Classes) && len(families[0].columns) > 1 && families[0].stem == weakStem {
		// A count or a code is no logit, though a class that is ruled out may have a round one.
		isOutput := func(column int) bool { return c.sample.hasFractions(column) || slices.Max(c.sample[column]) < 0 }
		if len(c.sample.sums(values)) >= tellingRows && slices.ContainsFunc(values, c.sample.hasFractions) {
			values = keep(values, isOutput)
		}
		return choice{columns: values, unproven: true}
	}
	best := choice{columns: families[0].columns}
	if len(families) > 1 && len(families[1].columns) == len(best.columns) && families[1].stem == families[0].stem {
		best.doubt = c.twoSets(best.columns, families[1].columns)
	}
	return best
}

// single picks the answers, or a score, or both, given the one number or none that has no other role.
func (c chooser) single(data []int, number choice) choice {
	answers := slices.Concat(c.having(data, answerRole), c.having(data, labelRole))
	score := c.having(keep(data, c.sample.isNumeric), confidenceRole)
	isScore := len(number.columns) == 1 && c.sample.hasFractions(number.columns[0])
	if isScore && (len(score) == 0 || !number.unproven) {
		score = number.columns
	}
	hasAnswer := len(answers) > 0 && c.role(answers[0]) == answerRole
	switch {
	case hasAnswer && (len(score) == 0 || isScore && number.unproven && score[0] == number.columns[0] && !c.namesOneClass(score[0])):
		return choice{columns: answers[:1]}
	case len(number.columns) == 1 && !isScore && !hasAnswer && (number.unproven || len(answers) == 0 || c.holdsClasses(number.columns[0])):
		return number
	case len(answers) > 0 && len(score) > 0:
		return choice{columns: score[:1], paired: true, answer: answers[0], doubt: number.doubt}
	case len(number.columns) == 1:
		return number
	}
	// A label is the answer only if nothing else can be, as the truth would pass for a perfect model.
	words := c.having(data, noRole)
	margin := keep(data, func(column int) bool { return table.NameKey(c.Header[column]) == "margin" })
	return firstOf(keep(words, c.holdsClasses), score, margin, keep(words, c.holdsFewValues), answers, words, c.having(data, truthRole, asideRole))
}

// firstOf chooses the first set of columns that is not empty.
func firstOf(sets ...[]int) choice {
	for _, columns := range sets {
		if len(columns) > 0 {
			return choice{columns: columns}
		}
	}
	return choice{}
}

func (c chooser) namesOneClass(column int) bool {
	_, found := classOfOnlyColumn(c.Header[column], c.want.Classes)
	return found
}

func (c chooser) twoSets(a, b []int) error {
	return fault.Inputf("%s has two sets of predictions, from the columns %s and %s on; keep one model in a file, or read it as a log with --log",
		c.Name, c.columnName(a[0]), c.columnName(b[0]))
}
