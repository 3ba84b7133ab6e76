package join

import (
	"cmp"
	"slices"
	"strconv"

	"handoff/internal/format/table"
)

// IDs is the columns of a table that may identify its rows. The zero value has none.
type IDs struct {
	file    string
	place   func(row int) string
	columns []column
}

type column struct {
	name  string // empty for the row names of pandas and R
	cells []string
	// unnamed says that only its values suggest an ID, so that it counts only if they are another file's too.
	unnamed bool
}

// Of returns the columns of a table that have one of the names or are named like IDs, its row names,
// and its columns of text that never repeats.
func Of(t *table.Table, names ...string) IDs {
	ids := IDs{file: t.Name, place: t.Places()}
	alone := len(t.DataColumns()) == 1
	for i, name := range t.Header {
		switch {
		case t.IsRowNames(i):
			ids.columns = append(ids.columns, column{cells: t.Strings(i)})
		case alone: // it holds the file's values, even if it is called species_id
		case table.IsIDName(name), slices.ContainsFunc(names, func(n string) bool { return table.SameName(n, name) }):
			ids.columns = append(ids.columns, column{name: name, cells: t.Strings(i)})
		case looksUnique(t, i):
			ids.columns = append(ids.columns, column{cells: t.Strings(i), name: name, unnamed: true})
		}
	}
	ids.columns = slices.DeleteFunc(ids.columns, func(c column) bool { return slices.Max(c.cells) == "" })
	return ids
}

// looksUnique reports whether a column starts with too many distinct words to hold a few classes.
func looksUnique(t *table.Table, column int) bool {
	const telling = 20
	var cells []string
	for row := range min(t.Len(), 10*telling) {
		cell := t.Cell(row, column)
		if cell == "" || table.IsNumber(cell) || table.IsList(cell) {
			return false
		}
		cells = append(cells, cell)
	}
	return len(cells) >= telling && isUnique(cells)
}

// File names the file.
func (ids IDs) File() string { return ids.file }

// Names lists the columns whose names say that they are IDs.
func (ids IDs) Names() []string {
	var names []string
	for _, c := range ids.columns {
		if c.name != "" && !c.unnamed {
			names = append(names, c.name)
		}
	}
	return names
}

// IsZero reports whether there are no columns.
func (ids IDs) IsZero() bool { return len(ids.columns) == 0 }

// Sorted returns the rows in the order of the first column that identifies them, with r9 before r10.
// It returns nil if there is no such column.
func (ids IDs) Sorted() []int {
	at := slices.IndexFunc(ids.columns, func(c column) bool { return !counts(c.cells) && isUnique(c.cells) })
	if at < 0 {
		return nil
	}
	cells := ids.columns[at].cells
	rows := make([]int, len(cells))
	for row := range rows {
		rows[row] = row
	}
	slices.SortFunc(rows, func(a, b int) int { return cmp.Or(len(cells[a])-len(cells[b]), cmp.Compare(cells[a], cells[b])) })
	return rows
}

// Then returns the IDs of the rows of one file followed by those of the next.
func (ids IDs) Then(next IDs) IDs {
	both := IDs{file: ids.file + " with " + next.file}
	for _, p := range pairs(ids, next, table.SameName) {
		both.columns = append(both.columns, column{p.want.name, slices.Concat(p.want.cells, p.have.cells), p.want.unnamed})
		both.place = func(row int) string {
			if first := len(p.want.cells); row >= first {
				return next.place(row-first) + " of the second"
			}
			return ids.place(row)
		}
	}
	return both
}

func isUnique(cells []string) bool {
	seen := make(map[string]bool, len(cells))
	for _, cell := range cells {
		if seen[cell] {
			return false
		}
		seen[cell] = true
	}
	return true
}

// counts reports whether the cells count from 0 or from 1.
func counts(cells []string) bool {
	start := slices.Index([]string{"0", "1"}, cells[0])
	for row, cell := range cells {
		if start < 0 || cell != strconv.Itoa(start+row) {
			return false
		}
	}
	return true
}
