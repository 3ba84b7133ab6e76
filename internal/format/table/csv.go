package table

import (
	"bytes"
	"encoding/csv"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"

	"handoff/internal/fault"
	"handoff/internal/format/limit"
)

// readCSV reads the rows of a file that starts with sample.
func (t *Table) readCSV(sample string, file io.Reader) error {
	t.Format = CSV
	if isTooWide(sample) {
		return fmt.Errorf("%s: %w", t.Name, errWide)
	}
	shape := sniff(sample, t.options)
	if names := t.options.Header; names != nil && len(names) != shape.width {
		return fault.Setting("header", "names %d columns, and %s has %d", len(names), t.Name, shape.width)
	}
	if !shape.hasHeader {
		names := make([]string, shape.width)
		copy(names, t.options.Header)
		if err := t.addColumns(names); err != nil {
			return fmt.Errorf("%s: %w", t.Name, err)
		}
	}
	source := &replay{r: file, line: 1, delimiter: []byte(string(shape.delimiter))}
	r, above := newReader(source, shape.delimiter, false), 0
	for {
		cells, err := r.Read()
		if errors.Is(err, csv.ErrBareQuote) { // as in 5" disk; a quote left open is still refused
			source = &replay{r: io.MultiReader(bytes.NewReader(source.unused), file), line: source.line, delimiter: source.delimiter}
			r, above = newReader(source, shape.delimiter, true), source.line-1
			continue
		}
		if problem, ok := errors.AsType[*csv.ParseError](err); ok {
			return fmt.Errorf("%s, line %d: a quoted cell is not closed where it ends; double any quotes inside it",
				t.Name, above+problem.StartLine)
		}
		if errors.Is(err, io.EOF) {
			t.noteBlanks(source.line, source.line+bytes.Count(source.unused, []byte{'\n'}), shape)
			break
		}
		if err != nil {
			return fmt.Errorf("%s, line %d: %w", t.Name, source.line, explain(err))
		}
		line, _ := r.FieldPos(0)
		t.noteBlanks(source.line, above+line, shape)
		source.advance(r.InputOffset())
		if err := t.addRecord(above+line, cells, shape); err != nil {
			return fmt.Errorf("%s, line %d: %w", t.Name, above+line, err)
		}
	}
	return nil
}

// isTooWide keeps a line of millions of cells from being split, in a file's sample.
func isTooWide(sample string) bool {
	for line := range strings.Lines(sample) {
		for _, delimiter := range delimiters {
			if strings.Count(line, string(delimiter)) > 2*limit.Columns {
				return true
			}
		}
	}
	return false
}

// noteBlanks remembers the empty lines from one up to another, as Expect may make rows of them.
func (t *Table) noteBlanks(from, to int, shape layout) {
	isBelowTop := from > shape.firstLine || !shape.hasHeader && t.Skipped == nil
	for line := from; shape.width == 1 && isBelowTop && line < to && len(t.blanks) < limit.Rows; line++ {
		t.blanks = append(t.blanks, int32(line))
	}
}

// replay keeps what has been read since the last whole record, so that the next can be read again.
type replay struct {
	r      io.Reader
	buffer []byte
	unused []byte // the end of buffer
	offset int64  // of unused
	line   int    // of unused

	delimiter []byte
	cells     int  // about how many the record being read has
	quoted    bool // whether what was last read ends within quotes
}

func (s *replay) Read(p []byte) (int, error) {
	if len(s.unused) > limit.LineBytes {
		return 0, errLongLine
	}
	if s.cells > 2*limit.Columns { // the CSV reader would take 40 bytes for each
		return 0, errWide
	}
	n, err := s.r.Read(p)
	if len(s.unused) < len(s.buffer) {
		s.buffer = append(s.buffer[:0], s.unused...)
	}
	s.buffer = append(s.buffer, p[:n]...)
	s.unused = s.buffer
	for part := range bytes.SplitAfterSeq(p[:n], []byte{'"'}) {
		if !s.quoted {
			s.cells += bytes.Count(part, s.delimiter)
		}
		s.quoted = s.quoted != bytes.HasSuffix(part, []byte{'"'})
	}
	return n, err
}

func (s *replay) advance(offset int64) {
	used := s.unused[:offset-s.offset]
	s.line += bytes.Count(used, []byte{'\n'})
	s.unused, s.offset, s.cells = s.unused[len(used):], offset, 0
}

func (t *Table) addRecord(line int, cells []string, shape layout) error {
	// This is how pandas writes a missing value in a file of one column.
	quotedEmpty := shape.width == 1 && len(cells) == 1 && cells[0] == ""
	trim(cells)
	filled := extent(cells)
	switch {
	case filled == 0 && (!quotedEmpty || line < shape.firstLine):
		t.noteBlanks(line, line+1, shape)
	case line < shape.firstLine:
		t.Skipped = append(t.Skipped, line)
	case line == shape.firstLine && shape.rowNames:
		return t.addColumns(append([]string{""}, cells...))
	case line == shape.firstLine && shape.hasHeader:
		return t.addColumns(cells[:shape.width])
	case filled > shape.width:
		return fmt.Errorf("%d cells where %d are expected; put quotes round text that holds %q", filled, shape.width, shape.delimiter)
	case len(cells) < shape.width:
		return fmt.Errorf("%d cells where %d are expected; is the row cut short, or a line break not in quotes?", len(cells), shape.width)
	case shape.namedHeader && slices.Equal(cells[:shape.width], t.Header): // files joined end to end
		t.Skipped = append(t.Skipped, line)
	default:
		for column, cell := range cells[:shape.width] {
			if t.columns[column].kept {
				t.columns[column].set(t.Len(), t.hold(cell))
			}
		}
		return t.endRow(line)
	}
	return nil
}

func newReader(text io.Reader, delimiter rune, lazyQuotes bool) *csv.Reader {
	r := csv.NewReader(text)
	r.Comma, r.LazyQuotes, r.FieldsPerRecord = delimiter, lazyQuotes, -1
	r.ReuseRecord = true
	r.TrimLeadingSpace = delimiter != '\t' // it would take empty cells for space
	return r
}

func trim(cells []string) {
	for i, cell := range cells {
		cells[i] = strings.TrimFunc(cell, isPadding)
	}
}

// extent returns the number of cells up to the last that is not empty.
func extent(cells []string) int {
	n := len(cells)
	for n > 0 && cells[n-1] == "" {
		n--
	}
	return n
}
