package typeset

import "strings"

// Markdown returns the caption and the table in GitHub's dialect.
func (t Table) Markdown() string {
	lines := t.lines(func(_ int, c Cell) string {
		if c.Best {
			return "**" + escapeMarkdown(c.Text) + "**"
		}
		return escapeMarkdown(c.Text)
	})
	var text strings.Builder
	text.WriteString(escapeMarkdown(Printable(t.Caption)) + "\n\n")
	for i, line := range lines {
		text.WriteString("| " + strings.Join(line, " | ") + " |\n")
		if i == 0 {
			text.WriteString(strings.Repeat("| :-- ", t.Labels) + strings.Repeat("| --: ", len(line)-t.Labels) + "|\n")
		}
	}
	if t.Note != "" {
		text.WriteString("\n" + escapeMarkdown(Printable(t.Note)) + "\n")
	}
	return text.String()
}

var escapeMarkdown = strings.NewReplacer(
	"&", "&amp;", "<", "&lt;", ">", "&gt;", `\`, `\\`, "|", `\|`, "*", `\*`, "_", `\_`,
	"`", "\\`", "[", `\[`, "]", `\]`, "~", `\~`, "$", `\$`, "#", `\#`,
).Replace
