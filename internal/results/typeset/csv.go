package typeset

import (
	"bytes"
	"encoding/csv"
	"math"
	"strconv"
	"strings"
)

// CSV builds a file whose cells no spreadsheet takes for formulas.
type CSV struct {
	file   bytes.Buffer
	writer *csv.Writer
}

// NewCSV starts a file with its header.
func NewCSV(header ...string) *CSV {
	c := &CSV{}
	c.writer = csv.NewWriter(&c.file)
	c.Add(header...)
	return c
}

// Add adds a row. Text that starts as a formula does gets an apostrophe in front.
func (c *CSV) Add(cells ...string) {
	row := make([]string, len(cells))
	for i, cell := range cells {
		row[i] = cell
		if start := strings.TrimSpace(cell); start != "" && strings.ContainsRune("=+-@", rune(start[0])) {
			if _, err := strconv.ParseFloat(cell, 64); err != nil {
				row[i] = "'" + cell
			}
		}
	}
	_ = c.writer.Write(row) // a buffer never fails
}

// Bytes returns the file.
func (c *CSV) Bytes() []byte {
	c.writer.Flush()
	return c.file.Bytes()
}

// Rounded writes a number for a CSV to at most eight decimals, which hides the last bits of sums.
// NaN, for undefined, is an empty cell.
func Rounded(v float64) string {
	text := Exact(v)
	if !math.IsNaN(v) && !math.IsInf(v, 0) {
		text = strings.TrimSuffix(strings.TrimRight(strconv.FormatFloat(v, 'f', 8, 64), "0"), ".")
	}
	if text == "-0" {
		return "0"
	}
	return text
}

// Exact writes a number for a CSV so that it reads back unchanged.
func Exact(v float64) string {
	if math.IsNaN(v) {
		return ""
	}
	return strings.ToLower(strings.TrimPrefix(strconv.FormatFloat(v, 'g', -1, 64), "+"))
}
