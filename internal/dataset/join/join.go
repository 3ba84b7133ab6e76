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
