package imported

import (
	"slices"
	"strconv"
	"strings"

	"handoff/internal/fault"
	"handoff/internal/format/table"
)

// sheet is a CSV file.
type sheet struct {
	*table.Table
	columns []int
	ignored []string
	// skip is 1 while a first row of "0" or "0,1" counts as the header that pandas writes.
	skip int
}

func openSheet(path string, decimal rune) (*sheet, error) {
	t, err := table.ReadFile(path, table.Options{IsData: table.IsNumber, Decimal: decimal})
	if err == nil && len(t.Header) == 1 && isSpacedNumbers(t.Cell(t.Len()-1, 0)) {
		t, err = table.ReadFile(path, table.Options{IsData: table.IsNumber, Decimal: decimal, Delimiter: ' '})
	}
	if err != nil {
		return nil, err
	}
	s := &sheet{Table: t, columns: t.DataColumns()}
	s.chooseColumns()
	if len(s.columns) == 0 {
		return nil, fault.Inputf("%s has no column of predictions", path)
	}
	if s.Len() > 1 && s.firstRowCountsUp() {
		s.skip = 1
	}
	return s, nil
}

// isSpacedNumbers knows a row as numpy.savetxt writes it.
func isSpacedNumbers(line string) bool {
	cells := strings.Fields(line)
	return len(cells) > 1 && !slices.ContainsFunc(cells, func(cell string) bool { return !table.IsNumber(cell) })
}

// chooseColumns leaves out what people save beside their predictions.
func (s *sheet) chooseColumns() {
	isAnswer := s.named("pred", "prediction", "predicted", "predicted_label", "predicted_class", "y_pred", "answer", "argmax")
	isConfidence := s.named("confidence")
	s.ignore(0, s.named("id", "index", "idx", "row", "file", "filename", "file_name", "path", "image_id", "example_id", "sample_id"))
	s.ignore(1, s.named("label", "labels", "true_label", "y_true", "y", "ground_truth"))
	if !s.ignore(2, func(column int) bool { return isAnswer(column) || isConfidence(column) || s.isText(column) }) {
		s.ignore(1, func(column int) bool { return !isAnswer(column) })
	}
}

func (s *sheet) named(names ...string) func(int) bool {
	return func(column int) bool { return slices.Contains(names, table.NameKey(s.Header[column])) }
}

func (s *sheet) isText(column int) bool {
	first := s.Cell(0, column)
	return !table.IsNumber(first) && !table.IsMissing(first) && !slices.ContainsFunc(s.Strings(column), table.IsNumber)
}

// ignore leaves out the columns that match, if at least the given number remain, and reports
// whether they do.
func (s *sheet) ignore(least int, matches func(column int) bool) bool {
	kept := slices.DeleteFunc(slices.Clone(s.columns), matches)
	if len(kept) < least {
		return false
	}
	for _, column := range s.columns {
		if !slices.Contains(kept, column) {
			s.ignored = append(s.ignored, s.columnName(column))
		}
	}
	s.columns = kept
	return true
}

func (s *sheet) columnName(column int) string {
	if s.Header[column] == "" {
		return strconv.Itoa(column + 1)
	}
	return strconv.Quote(s.Header[column])
}

func (s *sheet) hasHeader() bool { return strings.Join(s.Header, "") != "" }

func (s *sheet) firstRowCountsUp() bool {
	for i, column := range s.columns {
		if s.Cell(0, column) != strconv.Itoa(i) {
			return false
		}
	}
	return !s.hasHeader()
}

// expect takes a doubtful first row for data if that gives the right number of rows. Likewise a
// column of class names may have had no header, and lost its first row to one.
func (s *sheet) expect(rows int) {
	switch {
	case s.Len() == rows:
		s.skip = 0
	case s.Len() == rows-1 && len(s.Header) == 1 && s.hasHeader() && !table.IsNumber(s.Cell(0, 0)):
		header := s.Header[0]
		if t, err := table.ReadFile(s.Name, table.Options{IsData: func(cell string) bool { return cell == header }}); err == nil {
			s.Table = t
		}
	}
}

func (s *sheet) shape() []int { return []int{s.Len() - s.skip, len(s.columns)} }
func (s *sheet) narrow() bool { return false }

func (s *sheet) header() (used, ignored []string) {
	for _, column := range s.columns {
		used = append(used, s.Header[column])
	}
	return used, s.ignored
}

func (s *sheet) where(row int) string {
	cell := s.Where(row+s.skip, 0)
	return cell[:len(cell)-len(", column "+s.columnName(0))]
}

func (s *sheet) cells() ([]string, error) {
	var cells []string
	for row := s.skip; row < s.Len(); row++ {
		for _, column := range s.columns {
			cells = append(cells, s.Cell(row, column))
		}
	}
	return cells, nil
}

func (s *sheet) scan(rows int, visit func([]float64) error) error {
	for first := s.skip; first < s.Len(); first += rows {
		var values []float64
		for row := first; row < min(first+rows, s.Len()); row++ {
			for _, column := range s.columns {
				v, err := s.Number(row, column)
				if err != nil {
					return err
				}
				values = append(values, v)
			}
		}
		if err := visit(values); err != nil {
			return err
		}
	}
	return nil
}
