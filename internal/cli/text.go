package cli

import (
	"cmp"
	"fmt"
	"io"
	"regexp"
	"slices"
	"strings"
	"text/tabwriter"
	"unicode"
)

// printable keeps names and logs from steering the terminal.
func printable(text string) string {
	return strings.Map(func(r rune) rune {
		if unicode.IsControl(r) && r != '\n' && r != '\t' {
			return unicode.ReplacementChar
		}
		return r
	}, text)
}

// oneLine makes any text fit for a cell of a table.
func oneLine(text string) string { return printable(strings.Join(strings.Fields(text), " ")) }

// printColumns prints nothing if there are no rows.
func printColumns(out io.Writer, heading string, rows [][]string) {
	if len(rows) == 0 {
		return
	}
	table := tabwriter.NewWriter(out, 0, 0, 2, ' ', 0)
	for _, row := range append([][]string{strings.Fields(heading)}, rows...) {
		for i, cell := range row {
			row[i] = cmp.Or(oneLine(cell), "-")
		}
		fmt.Fprintln(table, strings.Join(row, "\t"))
	}
	_ = table.Flush() // as with any print to stdout, there is nobody to tell
}

func count(n int, noun string) string {
	if n == 1 {
		return "1 " + noun
	}
	return fmt.Sprintf("%d %ss", n, noun)
}

func printWarnings(out io.Writer, warnings ...string) {
	for _, warning := range warnings {
		fmt.Fprintln(out, "warning:", printable(warning))
	}
}

// shellWords writes words so that a shell takes each as it is.
func shellWords(words ...string) string {
	plain, quoted := regexp.MustCompile(`^[\w@%+:,./-]+$`), slices.Clone(words)
	for i, word := range words {
		if !plain.MatchString(word) {
			quoted[i] = "'" + strings.ReplaceAll(word, "'", `'\''`) + "'"
		}
	}
	return strings.Join(quoted, " ")
}
