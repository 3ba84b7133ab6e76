// Package join lines up the rows of two files by the IDs that they share.
package join

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"handoff/internal/dataset"
	"handoff/internal/fault"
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

// Match says which row of a file belongs to each row of the data.
type Match struct {
	By   string // the shared column, or empty if rows go by position
	Rows []int  // nil if each row is in its place
	// Other is an order that columns of different names, or row names, hint at and do not prove.
	Other []int
}

// Rows matches the rows of a file to those that are wanted. It refuses IDs that are missing, extra or
// repeated, unless the two files list the same ones in the same order.
func Rows(want, have IDs) (Match, error) {
	shared := slices.DeleteFunc(pairs(want, have, table.SameName), func(p pair) bool { return p.want.unnamed || p.have.unnamed || p.isOfCalls() })
	if len(shared) == 0 {
		return hinted(want, have), nil
	}
	// A column such as patient_id may repeat, and identify a row only together with others.
	p := combine(shared)
	if at := slices.IndexFunc(shared, func(p pair) bool { return isUnique(p.want.cells) }); at >= 0 {
		p = shared[at]
	}
	rows, err := p.order(want, have)
	if err != nil {
		// One file may have been through a program that reads 007 as 7 or writes 7 as 7.0, or name its files from another folder.
		loose := pair{p.want.loosened(), p.have.loosened()}
		var looseErr error
		if rows, looseErr = loose.order(want, have); looseErr != nil || !isUnique(loose.want.cells) {
			return Match{}, fault.Inputf("%w. Rows are joined by the column %q; to match them by position, rename it in one file", err, p.have.name)
		}
	}
	return Match{By: p.have.name, Rows: rows}, nil
}

// hinted joins by columns that hold the same IDs under different names. If one of them only counts
// the rows, it may have been made as the file was saved, and so proves nothing.
func hinted(want, have IDs) Match {
	var m Match
	for _, p := range pairs(want, have, func(string, string) bool { return true }) {
		rows, err := p.order(want, have)
		switch {
		case err != nil:
		case !counts(p.want.cells) && !counts(p.have.cells) && isUnique(p.want.cells):
			return Match{By: cmp.Or(p.have.name, "row names"), Rows: rows}
		case rows != nil:
			m.Other = rows
		}
	}
	return m
}

type pair struct{ want, have column }

// isOfCalls knows the IDs that a service gives each call, of which two models' files share none.
func (p pair) isOfCalls() bool {
	if !slices.Contains([]string{"request_id", "response_id", "completion_id", "call_id", "trace_id"}, table.NameKey(p.want.name)) {
		return false
	}
	ids := slices.Sorted(slices.Values(p.want.cells))
	return !slices.ContainsFunc(p.have.cells, func(id string) bool { _, found := slices.BinarySearch(ids, id); return found })
}

// pairs lists the columns whose names agree, those named id first.
func pairs(want, have IDs, agree func(a, b string) bool) []pair {
	const most = 16
	var found []pair
	for _, w := range want.columns[:min(len(want.columns), most)] {
		for _, h := range have.columns[:min(len(have.columns), most)] {
			if agree(w.name, h.name) {
				found = append(found, pair{w, h})
			}
		}
	}
	// A count of the rows says least: each file may have its own.
	rank := func(p pair) int {
		switch {
		case table.NameKey(p.want.name) == "id":
			return 0
		case counts(p.want.cells) || counts(p.have.cells):
			return 2
		}
		return 1
	}
	slices.SortStableFunc(found, func(a, b pair) int { return rank(a) - rank(b) })
	return found
}

func combine(pairs []pair) pair {
	whole := pairs[0]
	for _, p := range pairs[1:] {
		whole = pair{whole.want.with(p.want), whole.have.with(p.have)}
	}
	return whole
}

func (c column) with(other column) column {
	cells := make([]string, len(c.cells))
	for row := range cells {
		cells[row] = c.cells[row] + ", " + other.cells[row]
	}
	return column{name: c.name + ", " + other.name, cells: cells}
}

func (c column) loosened() column {
	cells := slices.Clone(c.cells)
	for row, cell := range cells {
		if table.IsNumber(cell) {
			cells[row] = dataset.LabelKey(cell)
		} else {
			cells[row] = cell[strings.LastIndexAny(cell, `/\`)+1:]
		}
	}
	return column{name: c.name, cells: cells}
}

func (p pair) order(want, have IDs) ([]int, error) {
	if slices.Equal(p.want.cells, p.have.cells) {
		return nil, nil
	}
	wanted, err := want.index(p.want)
	if err != nil {
		return nil, err
	}
	rowOf, err := have.index(p.have)
	if err != nil {
		return nil, err
	}
	var problems []string
	if missing := absent(p.want.cells, rowOf); missing != "" {
		problems = append(problems, fmt.Sprintf("%s lacks IDs that %s has: %s", have.file, want.file, missing))
	}
	if extra := absent(p.have.cells, wanted); extra != "" {
		problems = append(problems, fmt.Sprintf("%s has extra IDs that %s lacks: %s", have.file, want.file, extra))
	}
	if problems != nil {
		return nil, fault.Inputf("%s", strings.Join(problems, "; "))
	}
	rows := make([]int, len(p.want.cells))
	for row, id := range p.want.cells {
		rows[row] = rowOf[id]
	}
	return rows, nil
}

func (ids IDs) index(c column) (map[string]int, error) {
	rowOf := make(map[string]int, len(c.cells))
	for row, id := range c.cells {
		if id == "" {
			return nil, fault.Inputf("%s, %s: the ID is missing", ids.file, ids.place(row))
		}
		if first, repeated := rowOf[id]; repeated {
			return nil, fault.Inputf("%s, %s: the ID %q is repeated from %s", ids.file, ids.place(row), id, ids.place(first))
		}
		rowOf[id] = row
	}
	return rowOf, nil
}

// absent lists the first IDs that are not among some others, and says how many there are.
func absent(ids []string, among map[string]int) string {
	const most = 5
	var first []string
	n := 0
	for _, id := range ids {
		if _, found := among[id]; !found {
			if n++; n <= most {
				first = append(first, strconv.Quote(id))
			}
		}
	}
	if n > most {
		return fmt.Sprintf("%s and %d more", strings.Join(first, ", "), n-most)
	}
	return strings.Join(first, ", ")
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
