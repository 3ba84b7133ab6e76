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
	"unicode"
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
	// Header, if set, names the columns of a CSV file that has no header.
	Header []string
	// LinesAbove is the number of lines that came before, if the text is a part of a stream of JSON Lines.
	LinesAbove int
	// Stop, if set, is asked now and then, and its error ends the reading. A context's Err serves.
	Stop func() error
}

// Table is the rows below the header. It is not safe for concurrent use.
type Table struct {
	Name string
	// Header has a name for each column, which is empty where the file gives none.
	Header []string

	Format Format
	// Skipped is the lines that have text and are neither rows nor the header: a title, or the header again.
	Skipped []int

	columns []cells
	kept    int     // how many of the columns hold their cells
	lines   []int32 // where each row starts
	blanks  []int32 // the empty lines below the header, in a file of one column
	byName  map[string][]int
	texts   []string
	known   map[string]uint64 // where some of the texts are, so that labels are held once
	lists   [][]float64
	scratch []byte

	options  Options
	marks    map[int]marks // the decimal marks seen so far, by column
	currency string        // the sign that Amount has seen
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

// Stopped returns the error of the option Stop, for those who work long on a table.
func (t *Table) Stopped() error {
	if t.options.Stop == nil {
		return nil
	}
	return t.options.Stop()
}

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

func isPadding(r rune) bool { return unicode.IsSpace(r) || r == '\ufeff' || r == '\u200b' }
