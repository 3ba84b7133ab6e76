package imported

import (
	"context"
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"

	"handoff/internal/dataset"
	"handoff/internal/dataset/join"
	"handoff/internal/fault"
	"handoff/internal/format/table"
)

// sheet is one way to read a table: its rows, in the order of the labels, and the columns that count.
type sheet struct {
	*table.Table
	choice
	whole *table.Table // as it was read, which is never changed
	match join.Match
	lent  bool // the match is with another model's file
}

func openSheet(ctx context.Context, path string, decimal rune) (*sheet, error) {
	t, err := table.ReadFile(path, table.Options{IsData: table.IsNumber, Decimal: decimal, Stop: ctx.Err})
	if err != nil {
		return nil, err
	}
	s := &sheet{Table: t, whole: t}
	if mayStartWithHeader(t) {
		s.Table = t.BelowFirstRow()
	}
	if s = s.choose(Expected{Tasks: 1}); len(s.columns) == 0 {
		return nil, fault.Inputf("%s has no column of predictions", path)
	}
	return s, nil
}

func hasHeader(t *table.Table) bool {
	return slices.ContainsFunc(t.Header, func(name string) bool { return name != "" })
}

// numbersIn returns the cells of a row that are numbers, and their sum.
func numbersIn(t *table.Table, row int) (cells []string, sum float64) {
	for column := range t.Header {
		if v, err := t.Number(row, column); err == nil && !math.IsNaN(v) {
			cells, sum = append(cells, t.Cell(row, column)), sum+v
		}
	}
	return cells, sum
}

func countsFromZero(cells []string) bool {
	if len(cells) == 0 || cells[0] != "0" {
		return false
	}
	places := dataset.Positions(cells)
	return places != nil && slices.IsSorted(places)
}

// mayStartWithHeader reports whether a first row of numbers looks like the names of classes, such
// as the 0,1 of pandas or 3,5,8, and unlike the row below it.
func mayStartWithHeader(t *table.Table) bool {
	if hasHeader(t) || t.Len() < 2 {
		return false
	}
	first, sum := numbersIn(t, 0)
	second, next := numbersIn(t, 1)
	if countsFromZero(first) {
		return true
	}
	if len(first) < 2 || len(dataset.Distinct(first)) < len(first) || math.Abs(sum-1) <= sumTolerance {
		return false
	}
	return math.Abs(next-1) <= sumTolerance || !slices.ContainsFunc(first, isFraction) && slices.ContainsFunc(second, isFraction)
}

func (s *sheet) fit(want Expected) (contents, error) {
	next := &sheet{Table: s.rowsFor(want), whole: s.whole}
	ids := join.Of(next.Table, want.IDs.Names()...)
	var err error
	if next.match, err = join.Rows(want.IDs, ids); err == nil && next.match.By == "" {
		var lent join.Match
		if lent, err = join.Rows(want.Lent, ids); lent.By != "" {
			next.match, next.lent = lent, true
		}
	}
	if err != nil {
		return nil, err
	}
	if next.match.Rows != nil {
		next.Table = next.Select(next.match.Rows)
	}
	next = next.choose(want)
	return next, next.doubt
}

// rowsFor settles what the file leaves in doubt: whether its first line is a header, and whether its
// empty lines are rows.
func (s *sheet) rowsFor(want Expected) *table.Table {
	t := new(*s.whole)
	switch doubted := s.Table != s.whole; {
	case t.Len() == want.Rows:
	case doubted && t.Len() == want.Rows+1:
		return s.Table
	case doubted && want.Rows == 0:
		first, _ := numbersIn(t, 0)
		if order, _ := dataset.ClassOfColumns(first, want.Classes); order != nil || countsFromZero(first) {
			return s.Table
		}
	case t.Len() == want.Rows-1 && len(t.Header) == 1 && namesClass(t.Header[0], want.Classes) && !table.IsNumber(t.Cell(0, 0)):
		header := t.Header[0] // a rare class, whose row was taken for the header
		if all, err := table.ReadFile(t.Name, table.Options{IsData: func(cell string) bool { return cell == header }}); err == nil {
			return all
		}
	case doubted && len(t.Header) > 1:
		return s.Table
	default:
		t.Expect(want.Rows)
	}
	return t
}

func namesClass(cell string, classes []string) bool {
	_, found := dataset.NewClassIndex(classes).Named(cell)
	return found
}

// remarks says what was done with the rows, to follow the sentence on how the file was read.
func (s *sheet) remarks() string {
	var text string
	if hasHeader(s.Table) && !hasHeader(s.whole) {
		text += "; its first line was taken for a header"
	}
	if s.match.By != "" {
		text += fmt.Sprintf("; its rows were joined by %q", s.match.By)
	}
	if skipped := dataset.SkippedLines(s.Skipped); skipped != "" {
		text += "; " + skipped
	}
	return text
}

func (s *sheet) columnName(column int) string {
	if s.Header[column] == "" {
		return strconv.Itoa(column + 1)
	}
	return strconv.Quote(s.Header[column])
}

func (s *sheet) width() int   { return max(len(s.columns), s.listed) }
func (s *sheet) shape() []int { return []int{s.Len(), s.width()} }
func (s *sheet) narrow() bool { return false }

func (s *sheet) header() (used, ignored []string) {
	isUsed := make([]bool, len(s.Header))
	for _, column := range s.columns {
		used, isUsed[column] = append(used, s.Header[column]), true
	}
	for _, column := range s.DataColumns() {
		if !isUsed[column] && (s.match.By == "" || s.Header[column] != s.match.By) {
			ignored = append(ignored, s.columnName(column))
		}
	}
	if s.listed > 0 {
		return nil, ignored
	}
	return used, ignored
}

func (s *sheet) where(row int) string { return s.Name + ", " + s.Place(row) }

func (s *sheet) cells() ([]string, error) {
	cells := make([]string, 0, s.Len()*len(s.columns))
	for row := range s.Len() {
		for _, column := range s.columns {
			cells = append(cells, s.Cell(row, column))
		}
	}
	if s.listed > 0 {
		for row, cell := range cells {
			cells[row] = strings.Trim(cell, "[ ]")
		}
	}
	return cells, nil
}

func (s *sheet) scan(rows int, visit func([]float64) error) error {
	for first := 0; first < s.Len(); first += rows {
		end := min(first+rows, s.Len())
		values := make([]float64, 0, (end-first)*s.width())
		for row := first; row < end; row++ {
			var err error
			if values, err = s.appendRow(values, row); err != nil {
				return err
			}
		}
		if err := visit(values); err != nil {
			return err
		}
	}
	return nil
}

func (s *sheet) appendRow(values []float64, row int) ([]float64, error) {
	if s.listed > 0 {
		list, err := s.Numbers(row, s.columns[0])
		if err == nil && len(list) != s.listed {
			err = fault.Inputf("%s: the list has %d numbers, and the first row's has %d", s.Where(row, s.columns[0]), len(list), s.listed)
		}
		return append(values, list...), err
	}
	for _, column := range s.columns {
		v, err := s.Number(row, column)
		if err != nil {
			return nil, err
		}
		values = append(values, v)
	}
	return values, nil
}
