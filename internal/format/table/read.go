package table

import (
	"bufio"
	"bytes"
	"cmp"
	"compress/gzip"
	"errors"
	"fmt"
	"io"
	"os"
	"regexp"
	"slices"
	"strings"

	"golang.org/x/text/encoding"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"handoff/internal/fault"
	"handoff/internal/format/limit"
)

// ReadFile reads the table in a file. Its content tells the format, and not its name.
func ReadFile(path string, options Options) (*Table, error) {
	f, err := os.Open(path)
	if err != nil {
		return nil, fault.Input(err)
	}
	defer f.Close()
	return Read(path, f, options)
}

// Read reads a table from a stream, which it calls name in its messages.
func Read(name string, r io.Reader, options Options) (*Table, error) {
	t := &Table{Name: name, options: options, known: map[string]uint64{}, marks: map[int]marks{}}
	file := bufio.NewReaderSize(r, 1<<16)
	var err error
	switch magic, _ := file.Peek(4); {
	case string(magic) == "PAR1":
		t.Format, err = Parquet, t.readParquet(r, file)
	case string(magic) == "PK\x03\x04":
		err = fmt.Errorf("%s is a workbook or an archive; save it as CSV", name)
	case bytes.HasPrefix(magic, []byte("\x1f\x8b")):
		var unzipped io.Reader
		if unzipped, err = gzip.NewReader(file); err != nil {
			return nil, fault.Inputf("%s: %w", name, explain(err))
		}
		err = t.readText(unzipped)
	default:
		err = t.readText(file)
	}
	if err != nil {
		return nil, cmp.Or(t.Stopped(), fault.Input(err))
	}
	if options.Header != nil && t.Format != CSV {
		return nil, fault.Setting("header", "is for a CSV file, and %s is %s, which names its own columns", name, t.Format)
	}
	if t.Len() == 0 || len(t.Header) == 0 {
		return nil, fault.Inputf("%s has no rows of data", name)
	}
	t.known = map[string]uint64{}
	return t, nil
}

var (
	jsonLinesStart = regexp.MustCompile(`^\s*\{\s*["}]`)
	jsonArrayStart = regexp.MustCompile(`^\s*\[\s*\{\s*"`)
	// objectLine matches no line of a CSV file, which would double the quotes or have tabs between its cells.
	objectLine = regexp.MustCompile(`^ *\{ *"[^"]+" *:[^\t]*\}\s*$`)
)

func (t *Table) readText(file io.Reader) error {
	text := decode(file)
	var sample bytes.Buffer
	for lines := 0; lines < sampleLines && sample.Len() < limit.LineBytes; {
		n, err := io.CopyN(&sample, text, sampleBytes)
		lines += bytes.Count(sample.Bytes()[sample.Len()-int(n):], []byte{'\n'})
		switch {
		case errors.Is(err, io.EOF):
			lines = sampleLines
		case err != nil:
			return fmt.Errorf("%s, line %d: %w", t.Name, lines+1, explain(err))
		case lines == 0 && sample.Len() >= limit.LineBytes:
			return fmt.Errorf("%s, line 1: %w", t.Name, errLongLine)
		}
	}
	start := sample.String()
	whole := io.MultiReader(strings.NewReader(start), text)
	switch {
	case jsonLinesStart.MatchString(start), t.options.LinesAbove > 0:
		return t.readJSONLines(whole, 0)
	case jsonArrayStart.MatchString(start):
		return fmt.Errorf("%s is one JSON array; save it as JSON Lines, with an object on each line (in pandas, lines=True)", t.Name)
	}
	const mostTitleLines = 20
	lines := strings.SplitN(start, "\n", mostTitleLines+1)
	if title := slices.IndexFunc(lines[:min(len(lines), mostTitleLines)], objectLine.MatchString); title >= 0 {
		return t.readJSONLines(whole, title)
	}
	return t.readCSV(start, whole)
}

// ReadLines reads a text file in the encodings and line endings that ReadFile knows. It leaves out
// blank lines at the end.
func ReadLines(path string) ([]string, error) {
	f, err := os.Open(path)
	if err != nil {
		return nil, fault.Input(err)
	}
	defer f.Close()
	var lines []string
	err = eachLine(path, decode(f), 0, func(_ int, line []byte) error {
		if lines = append(lines, string(line)); len(lines) > limit.Rows {
			return errLong
		}
		return nil
	})
	trim(lines)
	return lines[:extent(lines)], fault.Input(err)
}

func eachLine(name string, text io.Reader, above int, use func(number int, line []byte) error) error {
	lines := bufio.NewScanner(text)
	lines.Buffer(make([]byte, 1<<16), limit.LineBytes)
	number := above + 1
	for ; lines.Scan() && lines.Err() == nil; number++ {
		if err := use(number, lines.Bytes()); err != nil {
			return fmt.Errorf("%s, line %d: %w", name, number, err)
		}
	}
	if err := lines.Err(); err != nil {
		return fmt.Errorf("%s, line %d: %w", name, number, explain(err))
	}
	return nil
}

// explain words an error from reading a text file.
func explain(err error) error {
	switch {
	case errors.Is(err, encoding.ErrInvalidUTF8):
		return errors.New("this is not UTF-8 text, nor UTF-16 with a byte-order mark; save the file as UTF-8")
	case errors.Is(err, bufio.ErrTooLong):
		return errLongLine
	case errors.Is(err, io.ErrUnexpectedEOF):
		return errors.New("the compressed file is cut short")
	}
	return err
}

// decode gives a file's text as UTF-8, with line feeds alone ending its lines.
func decode(file io.Reader) io.Reader {
	return &lineEnds{r: transform.NewReader(file, transform.Chain(unicode.BOMOverride(transform.Nop), encoding.UTF8Validator))}
}

type lineEnds struct {
	r       io.Reader
	afterCR bool
}

func (l *lineEnds) Read(p []byte) (int, error) {
	n, err := l.r.Read(p)
	if !l.afterCR && bytes.IndexByte(p[:n], '\r') < 0 {
		return n, err
	}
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
