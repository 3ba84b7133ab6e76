// Package typeset writes tables of results as plain text, Markdown, LaTeX and CSV. In each of them
// user text stays text.
package typeset

import (
	"slices"
	"strings"
	"unicode"

	"github.com/mattn/go-runewidth"
)

// Table is a header and rows of as many cells.
type Table struct {
	Caption string   `json:"caption"`
	Header  []string `json:"header"`
	Labels  int      `json:"labels"` // how many of the first columns hold names and not numbers
	Rows    [][]Cell `json:"rows"`
	Note    string   `json:"note,omitzero"` // set under the table
}

// Cell is one entry of a table.
type Cell struct {
	Text string `json:"text"`
	Best bool   `json:"best,omitzero"` // set in bold
}

// WithOneLabel returns the table with its labels joined in the first column, which a page can then hold
// in place while the rest scrolls.
func (t Table) WithOneLabel() Table {
	if t.Labels <= 1 {
		return t
	}
	joined := func(parts []string) string {
		return strings.Join(slices.DeleteFunc(slices.Clone(parts), func(part string) bool { return part == "" }), " · ")
	}
	rows := make([][]Cell, len(t.Rows))
	for i, row := range t.Rows {
		var labels []string
		for _, c := range row[:t.Labels] {
			labels = append(labels, c.Text)
		}
		rows[i] = append([]Cell{{Text: joined(labels)}}, row[t.Labels:]...)
	}
	t.Header, t.Labels, t.Rows = append([]string{joined(t.Header[:t.Labels])}, t.Header[t.Labels:]...), 1, rows
	return t
}

// Printable replaces what a terminal or a line-based format would act on with spaces.
func Printable(text string) string {
	return strings.Map(func(r rune) rune {
		if !unicode.IsPrint(r) {
			return ' '
		}
		return r
	}, text)
}

// lines returns the header and the rows as format writes each cell, padded so that columns line up.
func (t Table) lines(format func(column int, c Cell) string) [][]string {
	lines := [][]string{make([]string, len(t.Header))}
	for i, name := range t.Header {
		lines[0][i] = format(i, Cell{Text: Printable(name)})
	}
	for _, row := range t.Rows {
		line := make([]string, len(t.Header))
		for i, c := range row[:min(len(row), len(line))] {
			line[i] = format(i, Cell{Text: Printable(c.Text), Best: c.Best})
		}
		lines = append(lines, line)
	}
	for column := range t.Header {
		widest := 0
		for _, line := range lines {
			widest = max(widest, displayWidth(line[column]))
		}
		for _, line := range lines {
			padding := strings.Repeat(" ", widest-displayWidth(line[column]))
			if column < t.Labels {
				line[column] += padding
			} else {
				line[column] = padding + line[column]
			}
		}
	}
	return lines
}

// displayWidth ignores the locale, so that a table is the same wherever it is made.
func displayWidth(text string) int {
	return (&runewidth.Condition{StrictEmojiNeutral: true}).StringWidth(text)
}

// Text returns the table for a terminal, indented and without its caption. A star follows the best cells.
func (t Table) Text() string {
	var text strings.Builder
	for _, line := range t.lines(func(_ int, c Cell) string {
		if c.Best {
			return c.Text + "*"
		}
		return c.Text + " "
	}) {
		text.WriteString(strings.TrimRight("  "+strings.Join(line, "  "), " ") + "\n")
	}
	return text.String()
}
