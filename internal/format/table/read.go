package table

import (
	"bufio"
	"bytes"
	"encoding/csv"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
	"strings"
	"unicode/utf8"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"handoff/internal/fault"
)

// ReadFile reads the table in a file.
func ReadFile(path string, options Options) (*Table, error) {
	f, err := os.Open(path)
	if err != nil {
		return nil, fault.Input(err)
	}
	defer f.Close()
	if info, err := f.Stat(); err == nil && info.Mode().IsRegular() {
		return read(path, f, options)
	}
	return Read(path, f, options)
}

// Read reads a table from a stream, which it calls name in its messages.
func Read(name string, r io.Reader, options Options) (*Table, error) {
	data, err := io.ReadAll(r)
	if err != nil {
		return nil, fault.Inputf("reading %s: %w", name, err)
	}
	return read(name, bytes.NewReader(data), options)
}

// ReadLines reads a text file in the encodings and line endings that ReadFile knows. It leaves out
// blank lines at the end.
func ReadLines(path string) ([]string, error) {
	file, err := os.ReadFile(path)
	if err != nil {
		return nil, fault.Input(err)
	}
	text, err := io.ReadAll(decode(bytes.NewReader(file)))
	if err != nil || !isText(string(text)) {
		return nil, fault.Inputf("%s: %w", path, errEncoding)
	}
	lines := strings.Split(string(text), "\n")
	trim(lines)
	return lines[:extent(lines)], nil
}

var errEncoding = errors.New("this is not UTF-8 text, nor UTF-16 with a byte-order mark; save the file as UTF-8")

func isText(s string) bool { return utf8.ValidString(s) && strings.IndexByte(s, 0) < 0 }

func read(name string, file io.ReadSeeker, options Options) (*Table, error) {
	sample, err := io.ReadAll(io.LimitReader(decode(file), sampleBytes))
	if err != nil {
		return nil, fault.Inputf("reading %s: %w", name, err)
	}
	if bytes.HasPrefix(sample, []byte("PK\x03\x04")) {
		return nil, fault.Inputf("%s is a workbook or an archive; save it as CSV", name)
	}
	shape := sniff(string(sample), options)
	t, err := parse(name, file, shape, false)
	if errors.Is(err, csv.ErrBareQuote) { // as in 5" disk; a quote left open is still refused
		t, err = parse(name, file, shape, true)
	}
	if problem, ok := errors.AsType[*csv.ParseError](err); ok {
		err = fmt.Errorf("%s, line %d: a quoted cell is not closed where it ends; double any quotes inside it", name, problem.StartLine)
	}
	if err != nil {
		return nil, fault.Input(err)
	}
	if t.Len() == 0 {
		return nil, fault.Inputf("%s has no rows of data", name)
	}
	t.decimal = options.Decimal
	return t, nil
}

func parse(name string, file io.ReadSeeker, shape layout, lazyQuotes bool) (*Table, error) {
	if _, err := file.Seek(0, io.SeekStart); err != nil {
		return nil, err
	}
	t := &Table{Name: name, Header: make([]string, shape.width), marks: map[int]marks{}}
	r := newReader(decode(file), shape.delimiter, lazyQuotes)
	r.ReuseRecord = true
	for {
		cells, err := r.Read()
		if errors.Is(err, io.EOF) {
			return t, nil
		}
		if err != nil {
			return nil, err
		}
		line, _ := r.FieldPos(0)
		if err := t.add(line, cells, shape); err != nil {
			return nil, fmt.Errorf("%s, line %d: %w", name, line, err)
		}
	}
}

func (t *Table) add(line int, cells []string, shape layout) error {
	for _, cell := range cells {
		if !isText(cell) {
			return errEncoding
		}
	}
	// This is how pandas writes a missing value in a file of one column.
	quotedEmpty := shape.width == 1 && len(cells) == 1 && cells[0] == ""
	trim(cells)
	filled := extent(cells)
	switch {
	case line < shape.firstLine, filled == 0 && !quotedEmpty:
	case line == shape.firstLine && shape.hasHeader:
		copy(t.Header, cells)
	case filled > shape.width:
		return fmt.Errorf("%d cells where %d are expected; put quotes round text that holds %q", filled, shape.width, shape.delimiter)
	case len(cells) < shape.width:
		return fmt.Errorf("%d cells where %d are expected; is the row cut short, or a line break not in quotes?", len(cells), shape.width)
	case shape.namedHeader && slices.Equal(cells[:shape.width], t.Header): // files joined end to end
	default:
		t.rows = append(t.rows, newRow(line, cells[:shape.width]))
	}
	return nil
}

func newReader(text io.Reader, delimiter rune, lazyQuotes bool) *csv.Reader {
	r := csv.NewReader(text)
	r.Comma, r.LazyQuotes, r.FieldsPerRecord = delimiter, lazyQuotes, -1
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

// decode gives a file's text as UTF-8, with line feeds alone ending its lines.
func decode(file io.Reader) io.Reader {
	return &lineEnds{r: transform.NewReader(bufio.NewReaderSize(file, 1<<16), unicode.BOMOverride(transform.Nop))}
}

type lineEnds struct {
	r       io.Reader
	afterCR bool
}

func (l *lineEnds) Read(p []byte) (int, error) {
	n, err := l.r.Read(p)
	kept := p[:0]
	for _, c := range p[:n] {
		switch {
		case c == '\r':
			kept = append(kept, '\n')
		case c != '\n' || !l.afterCR:
			kept = append(kept, c)
		}
		l.afterCR = c == '\r'
	}
	return len(kept), err
}
