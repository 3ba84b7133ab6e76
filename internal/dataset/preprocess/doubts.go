package preprocess

import (
	"fmt"
	"slices"
	"strconv"
	"strings"

	"handoff/internal/dataset"
	"handoff/internal/format/table"
)

// Doubts gathers the cells of new rows that a model can make nothing of. Its zero value has none.
type Doubts struct {
	columns []*doubt
	byName  map[string]*doubt
}

// doubt is the doubtful cells of one column.
type doubt struct {
	Column
	rows   int
	first  string   // the place of the first
	values []string // the first few, quoted
}

// note adds a cell if it is doubtful, and reports whether it is.
func (d *Doubts) note(c Column, t *table.Table, row, column int) bool {
	const mostValues = 3
	if c.Categorical {
		if _, seen := slices.BinarySearch(c.Values, c.CategoryKey(t.Cell(row, column))); seen {
			return false
		}
	} else if _, err := t.Number(row, column); err == nil || table.IsNumber(t.Cell(row, column)) {
		return false // a number that can be read in two ways is refused
	}
	own := d.byName[c.Name]
	if own == nil {
		if own = (&doubt{Column: c, first: t.Name + ", " + t.Place(row)}); d.byName == nil {
			d.byName = map[string]*doubt{}
		}
		d.columns, d.byName[c.Name] = append(d.columns, own), own
	}
	own.rows++
	if value := fmt.Sprintf("%.40q", t.Cell(row, column)); len(own.values) < mostValues && !slices.Contains(own.values, value) {
		own.values = append(own.values, value)
	}
	return true
}

// Warnings returns one for each column that has doubtful cells.
func (d *Doubts) Warnings() []string {
	var warnings []string
	for _, c := range d.columns {
		what, then := "text in place of a number", "it counts as missing, and the mean of the training rows stands in for it"
		if c.Categorical {
			known := make([]string, len(c.Values))
			for i, value := range c.Values {
				known[i] = strconv.Quote(value)
			}
			what, then = "a category that training never saw", "it counts as none of "+dataset.Abbreviate(known, ", ")
		}
		rows := fmt.Sprint(c.rows, " rows")
		if c.rows == 1 {
			rows = "1 row"
		}
		warnings = append(warnings, fmt.Sprintf("the column %q has %s in %s, such as %s (first in %s); %s",
			c.Name, what, rows, strings.Join(c.values, ", "), c.first, then))
	}
	return warnings
}
