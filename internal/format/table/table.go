// Package table reads tables in Parquet, JSON Lines and CSV, the last two also gzipped. It takes CSV
// as people save it: with any common delimiter, a byte-order mark, UTF-16, any line ending, a title
// above the header, blank rows, stray spaces and decimal commas.
//
// Nested fields are columns with dotted names, and a field of the objects in a list is a column of
// lists. A number of Parquet's reads as Python prints it, a boolean as true or false, and null and NaN
// as an empty cell. A cell of a CSV file keeps its spelling.
//
// Its errors are input errors that name the file, and the line where there is one.
package table

import (
	"fmt"
	"slices"
	"strings"
	"unicode"

	"golang.org/x/text/unicode/norm"

	"handoff/internal/fault"
	"handoff/internal/pipeline/yamltree"
)

// Options says what the caller knows of a file.
type Options struct {
	// Columns are names that the header should have. They help to find it and the delimiter.
	Columns []string
	// IsData, if set, allows the file to have no header: a first row with a cell that IsData accepts
	// is data, unless it counts 0, 1, 2 as the header of a pandas frame does. IsNumber often serves.
	IsData func(cell string) bool
	// Delimiter and Decimal are worked out from the file when they are zero.
	Delimiter, Decimal rune
	// Keep, if set, says which columns to hold. The header lists the others too, but their cells are empty.
	Keep func(name string) bool
}

// Table is the rows below the header. It is not safe for concurrent use.
type Table struct {
	Name string
	// Header has a name for each column, which is empty where the file gives none.
	Header []string

	Format Format

	columns []cells
	kept    int     // how many of the columns hold their cells
	lines   []int32 // where each row starts
	texts   []string
	known   map[string]uint64 // where some of the texts are, so that labels are held once
	lists   [][]float64
	scratch []byte

	options Options
	marks   map[int]marks // the decimal marks seen so far, by column
}

// Format is a kind of file.
type Format string

// The formats that are read.
const (
	CSV       Format = "CSV"
	JSONLines Format = "JSON Lines"
	Parquet   Format = "Parquet"
)

// Len returns the number of rows.
func (t *Table) Len() int { return len(t.lines) }

// Strings returns the cells of a column.
func (t *Table) Strings(column int) []string {
	cells := make([]string, t.Len())
	for row := range cells {
		cells[row] = t.Cell(row, column)
	}
	return cells
}

// Where names a cell for a message.
func (t *Table) Where(row, column int) string {
	name := fmt.Sprint(column + 1)
	if t.Header[column] != "" {
		name = fmt.Sprintf("%q", t.Header[column])
	}
	return fmt.Sprintf("%s, %s, column %s", t.Name, t.Place(row), name)
}

// Place names a row for a message: by its line, or by its number in a file that has no lines.
func (t *Table) Place(row int) string {
	if t.Format == Parquet {
		return fmt.Sprint("row ", t.lines[row])
	}
	return fmt.Sprint("line ", t.lines[row])
}

// Column finds a column by its name, whatever the letter case, spaces, hyphens and underscores.
func (t *Table) Column(name string) (int, error) {
	var found []int
	for column, header := range t.Header {
		if NameKey(header) == NameKey(name) {
			found = append(found, column)
		}
	}
	if len(found) == 0 {
		named := slices.DeleteFunc(slices.Clone(t.Header), func(h string) bool { return h == "" })
		return 0, fault.Inputf("%s: %s", t.Name, yamltree.Unknown("column", name, named))
	}
	if len(found) > 1 {
		found = slices.DeleteFunc(found, func(column int) bool { return t.Header[column] != name })
	}
	if len(found) != 1 {
		return 0, fault.Inputf("%s has more than one column named %q", t.Name, name)
	}
	return found[0], nil
}

// NameKey is equal for the spellings of one column's name.
func NameKey(name string) string {
	words := strings.FieldsFunc(strings.ToLower(norm.NFC.String(name)), func(r rune) bool {
		return r == '_' || r == '-' || isPadding(r)
	})
	return strings.Join(words, "_")
}

// DataColumns lists the columns but for empty ones, and for the unnamed first column in which pandas
// and R number the rows.
func (t *Table) DataColumns() []int {
	hasHeader := extent(t.Header) > 0
	var columns []int
	for column, name := range t.Header {
		isIndex := hasHeader && column == 0 && name == "" || strings.HasPrefix(name, "Unnamed: ") ||
			strings.HasPrefix(name, "__index_level_")
		if !isIndex && !t.isEmpty(column) {
			columns = append(columns, column)
		}
	}
	return columns
}

func (t *Table) isEmpty(column int) bool {
	for row := range t.lines {
		if t.columns[column].at(row).form != empty {
			return false
		}
	}
	return true
}

// Expect settles a first row of "0" or "0,1", which may be data or a pandas header: it becomes the
// header if that, and only that, leaves one of the given numbers of rows.
func (t *Table) Expect(rows ...int) {
	if extent(t.Header) > 0 || t.Len() < 2 || slices.Contains(rows, t.Len()) || !slices.Contains(rows, t.Len()-1) {
		return
	}
	first := make([]string, len(t.Header))
	for column := range first {
		first[column] = t.Cell(0, column)
	}
	if countsUp(first) {
		t.Header = first
		t.rearrange(t.lines[1:], func(row int) int { return row + 1 })
	}
}

// rearrange gives the table new rows, each a copy of the old row that from names, or empty for -1.
func (t *Table) rearrange(lines []int32, from func(row int) int) {
	for column, old := range t.columns {
		t.columns[column].blocks = nil
		for row := range lines {
			if source := from(row); source >= 0 {
				t.columns[column].set(row, old.at(source))
			}
		}
	}
	t.lines = lines
}

func isPadding(r rune) bool { return unicode.IsSpace(r) || r == '\ufeff' || r == '\u200b' }
