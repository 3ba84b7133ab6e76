package typeset

import (
	"slices"
	"strings"
	"unicode"
)

const (
	pointsPerInch = 72.27
	// usable is the share of a stated width that a table takes at most. Journals' columns of "3.3
	// inches" run from 3.17 to 3.35.
	usable = 0.95
)

// font is a way to set a table's cells.
type font struct {
	size, gap float64 // in points; the gap is between columns
	stretch   float64 // how much wider than at 10 points Computer Modern draws its letters at that size
}

// letterWidths holds those of Computer Modern at 10 points, in thousandths of an em, from the space to
// the tilde. The fonts of most journals are narrower.
var letterWidths = [...]float64{
	333, 278, 525, 833, 500, 833, 778, 278, 389, 389, 500, 778, 278, 333, 278, 500,
	500, 500, 500, 500, 500, 500, 500, 500, 500, 500, 278, 278, 778, 778, 778, 472,
	778, 750, 708, 722, 764, 681, 653, 785, 750, 361, 514, 778, 625, 917, 750, 778,
	681, 778, 736, 556, 722, 750, 750, 1028, 750, 750, 611, 278, 500, 278, 500, 778,
	500, 500, 556, 444, 556, 444, 306, 500, 556, 278, 306, 528, 278, 833, 556, 500,
	556, 528, 392, 394, 389, 556, 528, 722, 528, 528, 444, 500, 278, 500, 500,
}

// width returns about how many points a cell takes, and rather more than fewer.
func (f font) width(c Cell) float64 {
	const bold, symbol = 1.16, 790
	var sum float64
	for i, r := range c.Text {
		switch set := latexRune(r); {
		case r == '-' && isMinus(c.Text, i):
			sum += symbol
		case r >= ' ' && r < unicode.MaxASCII:
			sum += letterWidths[r-' ']
		case r == '†' || r == '‡':
			sum += 450
		case strings.HasPrefix(set, "{[}"):
			sum += 760 * float64(len(set)-4)
		default:
			sum += symbol
		}
	}
	if c.Best {
		sum *= bold
	}
	return sum / 1000 * f.size * f.stretch
}

// wrap breaks a cell into lines that fit the room: after a space or a mark if it can, and else anywhere.
func (f font) wrap(c Cell, room float64) []string {
	var lines []string
	if f.width(c) <= room {
		return []string{c.Text}
	}
	rest := []rune(c.Text)
	for {
		end, lastBreak := 0, 0
		for end < len(rest) && (end == 0 || f.width(Cell{Text: string(rest[:end+1]), Best: c.Best}) <= room) {
			if end++; strings.ContainsRune(" -_.,:=/", rest[end-1]) || end < len(rest) && rest[end] == ' ' {
				lastBreak = end
			}
		}
		if end == len(rest) {
			return append(lines, string(rest))
		}
		if lastBreak > 0 {
			end = lastBreak
		}
		lines, rest = append(lines, strings.TrimSpace(string(rest[:end]))), []rune(strings.TrimSpace(string(rest[end:])))
	}
}

// fitted is a way to set a table within a width.
type fitted struct {
	font
	labels int
	widths []float64 // by column: what its cells are wrapped to
	block  int       // how many columns of numbers stand side by side; the others continue underneath
}

// total returns the width of the table. Its blocks share their columns.
func (f fitted) total() float64 {
	shown := slices.Clone(f.widths[:f.labels+f.block])
	for i, w := range f.widths[f.labels:] {
		at := f.labels + i%f.block
		shown[at] = max(shown[at], w)
	}
	total := float64(len(shown)-1) * f.gap
	for _, w := range shown {
		total += w
	}
	return total
}

// measure returns the table in one block, with each column as wide as its cells and, if wanted, its header.
func (t Table) measure(f font, wholeHeaders bool) fitted {
	fit := fitted{font: f, labels: t.Labels, widths: make([]float64, len(t.Header)), block: len(t.Header) - t.Labels}
	for i, name := range t.Header {
		parts := []string{name}
		if !wholeHeaders {
			parts = strings.SplitAfter(strings.NewReplacer(" ", "\n", "-", "-\n", ".", ".\n", "_", "_\n").Replace(name), "\n")
		}
		for _, part := range parts {
			fit.widths[i] = max(fit.widths[i], f.width(Cell{Text: Printable(strings.TrimSpace(part))}))
		}
		for _, row := range t.Rows {
			if i < len(row) {
				fit.widths[i] = max(fit.widths[i], f.width(Cell{Text: Printable(row[i].Text), Best: row[i].Best}))
			}
		}
	}
	return fit
}

// fit tries, in this order: smaller type, headers on several lines, several blocks, and cells on several lines.
func (t Table) fit(room float64) fitted {
	var fit fitted
	for _, wholeHeaders := range []bool{true, false} {
		for _, f := range []font{{9, 12, 1.03}, {9, 8, 1.03}, {8, 7, 1.065}} {
			if fit = t.measure(f, wholeHeaders); fit.total() <= room {
				return fit
			}
		}
	}
	numbers := fit.block
	for blocks := 2; blocks <= numbers && fit.total() > room; blocks++ {
		fit.block = (numbers + blocks - 1) / blocks
	}
	for fit.total() > room {
		widest := slices.Max(fit.widths)
		if widest < fit.size {
			break // there are too many columns of labels for any width of theirs
		}
		for i, w := range fit.widths {
			fit.widths[i] = min(w, widest-2)
		}
	}
	return fit
}
