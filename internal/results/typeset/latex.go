package typeset

import (
	"fmt"
	"strings"
	"unicode"

	"golang.org/x/text/unicode/norm"
)

// LaTeX returns the table as a tabular of at most so many inches, which needs only booktabs. The caption
// is a comment.
func (t Table) LaTeX(inches float64) string {
	room := usable * inches * pointsPerInch
	fit := t.fit(room)
	format := func(column int, c Cell) string {
		text := escapeLaTeX(c.Text)
		if column >= t.Labels {
			text = minusSigns(text)
		}
		if c.Best && text != "" {
			return `\textbf{` + text + "}"
		}
		return text
	}
	var text strings.Builder
	fmt.Fprintf(&text, "%% %s\n", escapeLaTeX(Printable(t.Caption)))
	fmt.Fprintf(&text, "{\\fontsize{%g}{%g}\\selectfont\\setlength{\\tabcolsep}{%gpt}%%\n", fit.size, fit.size+2, fit.gap/2)
	fmt.Fprintf(&text, "\\begin{tabular}{@{}%s%s@{}}\n", strings.Repeat("l", t.Labels), strings.Repeat("r", fit.block))
	for start := t.Labels; start == t.Labels || start < len(t.Header); start += max(fit.block, 1) {
		block, headerLines := t.block(fit, start)
		if start > t.Labels {
			text.WriteString("\\addlinespace\n")
		}
		text.WriteString("\\toprule\n")
		for i, line := range block.lines(format) {
			text.WriteString(strings.Join(line, " & ") + ` \\` + "\n")
			if i+1 == headerLines {
				text.WriteString("\\midrule\n")
			}
		}
	}
	text.WriteString("\\bottomrule\n")
	if t.Note != "" {
		text.WriteString("\\addlinespace[2pt]\n")
		for _, line := range fit.wrap(Cell{Text: Printable(t.Note)}, max(fit.total(), room/2)) {
			fmt.Fprintf(&text, "\\multicolumn{%d}{@{}l@{}}{%s} \\\\\n", t.Labels+fit.block, escapeLaTeX(line))
		}
	}
	text.WriteString("\\end{tabular}}\n")
	return text.String()
}

// block returns the labels and the columns of one block, with a row for each line of their wrapped
// cells, and how many lines the header takes.
func (t Table) block(fit fitted, start int) (block Table, headerLines int) {
	var columns []int
	for i := range t.Header {
		if i < t.Labels || i >= start && i < start+fit.block {
			columns = append(columns, i)
		}
	}
	header := make([]Cell, len(t.Header))
	for i, name := range t.Header {
		header[i].Text = name
	}
	var lines [][]Cell
	for r, row := range append([][]Cell{header}, t.Rows...) {
		first := len(lines)
		for at, i := range columns {
			var c Cell
			if i < len(row) {
				c = Cell{Text: Printable(row[i].Text), Best: row[i].Best}
			}
			for n, line := range fit.wrap(c, fit.widths[i]) {
				if first+n == len(lines) {
					lines = append(lines, make([]Cell, len(columns)))
				}
				lines[first+n][at] = Cell{Text: line, Best: c.Best}
			}
		}
		if r == 0 {
			headerLines = len(lines)
		}
	}
	block = Table{Labels: t.Labels, Rows: lines[1:]}
	for _, c := range lines[0] {
		block.Header = append(block.Header, c.Text)
	}
	return block, headerLines
}

// isMinus reports whether the hyphen at i begins a negative number.
func isMinus(text string, i int) bool {
	return (i == 0 || text[i-1] == ' ' || text[i-1] == '(') && i+1 < len(text) && text[i+1] >= '0' && text[i+1] <= '9'
}

// minusSigns sets the hyphen of each negative number as a minus.
func minusSigns(text string) string {
	var out strings.Builder
	for i, r := range text {
		if r == '-' && isMinus(text, i) {
			out.WriteString("$-$")
		} else {
			out.WriteRune(r)
		}
	}
	return out.String()
}

// escapeLaTeX returns ASCII that pdfLaTeX sets with its default fonts. A character that those lack
// appears as its code point.
func escapeLaTeX(text string) string {
	var out strings.Builder
	for _, r := range norm.NFC.String(text) {
		out.WriteString(latexRune(r))
	}
	// The second pass reaches the hyphens that the first skips in a run of three or more.
	return strings.ReplaceAll(strings.ReplaceAll(out.String(), "--", "-{}-"), "--", "-{}-")
}

// symbols holds the characters that have commands of their own.
var symbols = map[rune]string{
	'\\': `\textbackslash{}`, '~': `\textasciitilde{}`, '^': `\textasciicircum{}`, '<': `\textless{}`,
	'>': `\textgreater{}`, '|': `\textbar{}`, '"': `\texttt{"}`, '`': `\textasciigrave{}`,
	'[': "{[}", ']': "{]}", '*': "{*}", // after a row's end these would be read as its options
	'±': `$\pm$`, '†': `$^\dagger$`, '‡': `$^\ddagger$`, 'ß': `\ss{}`, 'æ': `\ae{}`, 'Æ': `\AE{}`, 'ø': `\o{}`, 'Ø': `\O{}`,
	'ł': `\l{}`, 'Ł': `\L{}`, 'α': `$\alpha$`, 'β': `$\beta$`, 'λ': `$\lambda$`,
}

func latexRune(r rune) string {
	switch {
	case symbols[r] != "":
		return symbols[r]
	case strings.ContainsRune("#$%&_{}", r):
		return `\` + string(r)
	case r <= unicode.MaxASCII:
		return string(r)
	}
	accents := map[rune]string{
		0x300: "`", 0x301: "'", 0x302: "^", 0x303: "~", 0x304: "=", 0x306: "u", 0x307: ".",
		0x308: `"`, 0x30a: "r", 0x30b: "H", 0x30c: "v", 0x327: "c",
	}
	if parts := []rune(norm.NFD.String(string(r))); len(parts) == 2 && parts[0] <= unicode.MaxASCII && accents[parts[1]] != "" {
		return `\` + accents[parts[1]] + "{" + string(parts[0]) + "}"
	}
	return fmt.Sprintf("{[}%U{]}", r)
}
