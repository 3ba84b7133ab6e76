package table

import (
	"math"
	"strconv"
	"strings"
)

// cell is a value in nine bytes. A number is held as one, with the form that gives its spelling back.
type cell struct {
	form form
	bits uint64 // a float64, or an index of the table's texts or lists
}

type form uint8

const (
	empty form = iota
	text
	list
	shortest // as Python prints a float
	fixed    // plus the number of decimals

	mostDecimals = 100
	scientific   = fixed + mostDecimals + 1 // plus the number of decimals
)

func (c cell) isNumber() bool  { return c.form >= shortest }
func (c cell) number() float64 { return math.Float64frombits(c.bits) }
func (c cell) hasPoint() bool  { return c.isNumber() && c.form != fixed && c.form != scientific }

// mayBeThousands is true of 1.234, and not of 0.234 or 1234.567.
func (c cell) mayBeThousands() bool {
	size := math.Abs(c.number())
	return c.form == fixed+3 && size >= 1 && size < 1000
}

func (c cell) appendNumber(to []byte) []byte {
	v := c.number()
	switch size := math.Abs(v); {
	case c.form >= scientific:
		return strconv.AppendFloat(to, v, 'e', int(c.form-scientific), 64)
	case c.form >= fixed:
		return strconv.AppendFloat(to, v, 'f', int(c.form-fixed), 64)
	case math.IsInf(v, 0), math.IsNaN(v):
		return append(to, strings.ToLower(strings.TrimPrefix(strconv.FormatFloat(v, 'g', -1, 64), "+"))...)
	case size >= 1e16, size < 1e-4 && v != 0:
		return strconv.AppendFloat(to, v, 'e', -1, 64)
	case v == math.Trunc(v):
		return strconv.AppendFloat(to, v, 'f', 1, 64)
	}
	return strconv.AppendFloat(to, v, 'f', -1, 64)
}

func floatCell(v float64) cell {
	if math.IsNaN(v) {
		return cell{}
	}
	return cell{shortest, math.Float64bits(v)}
}

// hold makes a cell that reads as s. It keeps no reference to s.
func (t *Table) hold(s string) cell {
	if s == "" {
		return cell{}
	}
	if c, ok := t.asNumber(s); ok {
		return c
	}
	const mostKnown, longestKnown = 1 << 16, 64
	at, known := t.known[s]
	if !known {
		at, t.texts = uint64(len(t.texts)), append(t.texts, strings.Clone(s))
		if len(t.known) < mostKnown && len(s) <= longestKnown {
			t.known[t.texts[at]] = at
		}
	}
	return cell{text, at}
}

// asNumber holds s as a number if nothing of its spelling is lost that way.
func (t *Table) asNumber(s string) (cell, bool) {
	if len(s) > mostDecimals || s[0] != '-' && !isDigit(s[0]) || !isDigit(s[len(s)-1]) {
		return cell{}, false
	}
	v, err := strconv.ParseFloat(s, 64)
	if err != nil {
		return cell{}, false
	}
	c, digits := cell{fixed, math.Float64bits(v)}, s
	if at := strings.IndexByte(s, 'e'); at >= 0 {
		c.form, digits = scientific, s[:at]
	}
	if at := strings.IndexByte(digits, '.'); at >= 0 {
		c.form += form(len(digits) - at - 1)
	}
	t.scratch = c.appendNumber(t.scratch[:0])
	return c, string(t.scratch) == s
}

func isDigit(c byte) bool { return '0' <= c && c <= '9' }

// Cell returns a cell, without the spaces around it.
func (t *Table) Cell(row, column int) string { return t.spell(t.columns[column].at(row)) }

func (t *Table) spell(c cell) string {
	switch c.form {
	case empty:
		return ""
	case text:
		return t.texts[c.bits]
	case list:
		return spellList(t.lists[c.bits])
	}
	var room [32]byte
	return string(c.appendNumber(room[:0]))
}

// cells is a column. It grows by blocks, so that it is never copied whole.
type cells struct {
	kept   bool
	blocks []block
}

const blockRows = 512

// block ends at its last cell that is not empty.
type block struct {
	forms []form
	bits  []uint64
}

func (c *cells) at(row int) cell {
	if n, i := row/blockRows, row%blockRows; n < len(c.blocks) && i < len(c.blocks[n].forms) {
		return cell{c.blocks[n].forms[i], c.blocks[n].bits[i]}
	}
	return cell{}
}

func (c *cells) set(row int, value cell) {
	if value.form == empty && c.at(row).form == empty {
		return
	}
	n, i := row/blockRows, row%blockRows
	for len(c.blocks) <= n {
		c.blocks = append(c.blocks, block{})
	}
	b := &c.blocks[n]
	if n > 0 && b.forms == nil {
		*b = block{make([]form, 0, blockRows), make([]uint64, 0, blockRows)}
	}
	for len(b.forms) <= i {
		b.forms, b.bits = append(b.forms, empty), append(b.bits, 0)
	}
	b.forms[i], b.bits[i] = value.form, value.bits
}
