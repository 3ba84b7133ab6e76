package table

import (
	"fmt"
	"slices"
)

// Places returns Place as a function that does not keep the cells in memory.
func (t *Table) Places() func(row int) string {
	return (&Table{Format: t.Format, lines: t.lines}).Place
}

// Place names a row for a message: by its line, or by its number in a file that has no lines.
func (t *Table) Place(row int) string {
	if t.Format == Parquet {
		return fmt.Sprint("row ", t.lines[row])
	}
	return fmt.Sprint("line ", t.lines[row])
}

// Numbered returns some rows as Place numbers them, in rising order, and the word for such numbers.
func (t *Table) Numbered(rows []int) (numbers []int, unit string) {
	for _, row := range rows {
		numbers = append(numbers, int(t.lines[row]))
	}
	if slices.Sort(numbers); t.Format == Parquet {
		return numbers, "rows"
	}
	return numbers, "lines"
}

// Expect settles what a CSV file leaves in doubt, if that and only that gives one of the numbers of
// rows. A first row of "0" or "0,1" may be the header that pandas writes, and an empty line in a file
// of one column may be a missing value.
func (t *Table) Expect(rows ...int) {
	if slices.Contains(rows, t.Len()) {
		return
	}
	numbered := extent(t.Header) == 0 && t.Len() > 1 && countsUp(t.row(0))
	if numbered && slices.Contains(rows, t.Len()-1) {
		*t = *t.BelowFirstRow()
		return
	}
	if !t.restoreBlanks(rows) && numbered {
		if below := t.BelowFirstRow(); below.restoreBlanks(rows) {
			*t = *below
		}
	}
}

func (t *Table) row(row int) []string {
	cells := make([]string, len(t.Header))
	for column := range cells {
		cells[column] = t.Cell(row, column)
	}
	return cells
}

// BelowFirstRow returns the table that has the first row for its header.
func (t *Table) BelowFirstRow() *Table {
	below := t.rearranged(t.lines[1:], func(row int) int { return row + 1 })
	below.Header, below.byName = t.row(0), nil
	below.blanks = slices.DeleteFunc(slices.Clone(t.blanks), func(line int32) bool { return line < t.lines[0] })
	return below
}

// restoreBlanks makes rows of all the empty lines above the last value, and of as many below it as are needed.
func (t *Table) restoreBlanks(rows []int) bool {
	above, _ := slices.BinarySearch(t.blanks, t.lines[t.Len()-1])
	at := slices.IndexFunc(rows, func(n int) bool { return t.Len()+above <= n && n <= t.Len()+len(t.blanks) })
	if at < 0 {
		return false
	}
	lines := slices.Concat(t.lines, t.blanks[:rows[at]-t.Len()])
	slices.Sort(lines)
	*t = *t.rearranged(lines, func(row int) int {
		if old, found := slices.BinarySearch(t.lines, lines[row]); found {
			return old
		}
		return -1
	})
	t.blanks = nil
	return true
}

// Select returns a table of the given rows, in that order.
func (t *Table) Select(rows []int) *Table {
	lines := make([]int32, len(rows))
	for i, row := range rows {
		lines[i] = t.lines[row]
	}
	selected := t.rearranged(lines, func(row int) int { return rows[row] })
	selected.blanks = nil
	return selected
}

// rearranged returns a table whose rows are copies of those that from names, or empty for -1.
func (t *Table) rearranged(lines []int32, from func(row int) int) *Table {
	next := *t
	next.lines, next.marks, next.columns = lines, map[int]marks{}, make([]cells, len(t.columns))
	for column, old := range t.columns {
		next.columns[column].kept = old.kept
		for row := range lines {
			if source := from(row); source >= 0 {
				next.columns[column].set(row, old.at(source))
			}
		}
	}
	return &next
}
