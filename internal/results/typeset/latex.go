package typeset

import (
	"fmt"
	"strings"
	"unicode"

	"golang.org/x/text/unicode/norm"
)

// LaTeX returns the table as a tabular that needs only booktabs, with the caption as a comment.
func (t Table) LaTeX() string {
	format := func(column int, c Cell) string {
		text := escapeLaTeX(c.Text)
		if column >= t.Labels {
			text = minusSigns(text)
		}
		if c.Best {
			return `\textbf{` + text + "}"
		}
		return text
	}
	blocks := t.Blocks()
	var text strings.Builder
	fmt.Fprintf(&text, "%% %s\n", escapeLaTeX(Printable(t.Caption)))
	fmt.Fprintf(&text, "\\begin{tabular}{%s%s}\n", strings.Repeat("l", t.Labels), strings.Repeat("r", len(blocks[0].Header)-t.Labels))
	for _, block := range blocks {
		text.WriteString("\\toprule\n")
		for i, line := range block.lines(format) {
			text.WriteString(strings.Join(line, " & ") + ` \\` + "\n")
			if i == 0 {
				text.WriteString("\\midrule\n")
			}
		}
	}
	text.WriteString("\\bottomrule\n\\end{tabular}\n")
	return text.String()
}

// minusSigns sets the hyphen of each negative number as a minus.
func minusSigns(text string) string {
	return strings.NewReplacer(" -0", " $-$0", "(-0", "($-$0").Replace(" " + text)[1:]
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

func latexRune(r rune) string {
	symbols := map[rune]string{
		'\\': `\textbackslash{}`, '~': `\textasciitilde{}`, '^': `\textasciicircum{}`, '<': `\textless{}`,
		'>': `\textgreater{}`, '|': `\textbar{}`, '"': `\texttt{"}`, '`': `\textasciigrave{}`,
		'[': "{[}", ']': "{]}", '*': "{*}", // after a row's end these would be read as its options
		'±': `$\pm$`, '†': `$^\dagger$`, 'ß': `\ss{}`, 'æ': `\ae{}`, 'Æ': `\AE{}`, 'ø': `\o{}`, 'Ø': `\O{}`,
		'ł': `\l{}`, 'Ł': `\L{}`, 'α': `$\alpha$`, 'β': `$\beta$`, 'λ': `$\lambda$`,
	}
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
