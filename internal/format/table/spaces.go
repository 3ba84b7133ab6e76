package table

import (
	"slices"
	"strconv"
	"strings"
)

// isSpaced reports whether the sample, split at spaces, is a table as R's write.table or numpy.savetxt
// writes one, and not a column of text.
func (r reading) isSpaced(lines []string) bool {
	if len(r.records) == 0 {
		return false
	}
	first, rest := r.records[0], r.records[min(1, len(r.records)-1):]
	width := extent(rest[0].cells)
	all := func(holds func(record) bool) bool {
		return !slices.ContainsFunc(rest, func(r record) bool { return !holds(r) })
	}
	isValue := func(cell string) bool { return IsNumber(cell) || IsMissing(cell) }
	switch {
	case width < 2 || !all(func(r record) bool { return extent(r.cells) == width }):
		return false
	case all(func(r record) bool {
		return !slices.ContainsFunc(r.cells[:width], func(c string) bool { return !isValue(c) })
	}):
		return true
	case extent(first.cells) == width-1:
		return first.isQuoted(lines) && rest[0].isQuoted(lines) || countsFromOne(rest)
	case extent(first.cells) != width:
		return false
	}
	return r.names > 1 || first.isQuoted(lines) ||
		!IsNumber(first.cells[width-1]) && all(func(r record) bool { return isValue(r.cells[width-1]) })
}

func (r record) isQuoted(lines []string) bool { return strings.HasPrefix(lines[r.line-1], `"`) }

func countsFromOne(records []record) bool {
	for i, r := range records {
		if r.cells[0] != strconv.Itoa(i+1) {
			return false
		}
	}
	return true
}

// hasRowNames knows R's header, which has no cell for the column that names the rows.
func (r reading) hasRowNames(lines []string) bool {
	if len(r.records) < 2 || r.names > 0 && r.header > 0 {
		return false
	}
	header, rows := r.records[0], r.records[1:]
	names := map[string]bool{}
	for _, row := range rows {
		if names[row.cells[0]] = true; extent(row.cells) != len(header.cells)+1 {
			return false
		}
	}
	quoted := header.isQuoted(lines) && rows[0].isQuoted(lines)
	// Between commas, a cell too many may come from a decimal comma.
	return len(names) == len(rows) && rows[0].line == header.line+1 &&
		(quoted && (r.delimiter == ' ' || slices.ContainsFunc(rows[0].cells, IsNumber)) || r.delimiter != ',' && countsFromOne(rows))
}
