package table

import (
	"cmp"
	"math"
	"regexp"
	"strconv"
	"strings"
	"unicode"

	"handoff/internal/fault"
)

// marks is a set of decimal marks.
type marks uint8

const (
	point marks = 1 << iota
	comma
)

// The ways to write a number with each decimal mark, with or without marks between thousands.
var (
	withPoint = regexp.MustCompile(`^[-+]?([1-9]\d{0,2}([, ']\d{3})+|\d*)(\.\d*)?([eE][-+]?\d+)?$`)
	withComma = regexp.MustCompile(`^[-+]?([1-9]\d{0,2}([. ']\d{3})+|\d*)(,\d*)?([eE][-+]?\d+)?$`)

	plainSigns = strings.NewReplacer("\u2212", "-", "\u00a0", " ", "\u202f", " ", "\u2009", " ", "\u2019", "'")
	fromPoint  = strings.NewReplacer(",", "", " ", "", "'", "")
	fromComma  = strings.NewReplacer(".", "", " ", "", "'", "", ",", ".")
)

// IsMissing reports whether a cell is empty, or holds a usual word for no value.
func IsMissing(cell string) bool {
	switch strings.ToLower(cell) {
	case "", "na", "n/a", "#n/a", "<na>", "nan", "null", "none", "-", "?":
		return true
	}
	return false
}

// LooksLikeAGap reports whether a label is what R, pandas or a spreadsheet writes for no value. It may
// still be a class, so it is cause for a warning. None is too usual a class for that.
func LooksLikeAGap(label string) bool {
	return label != "" && IsMissing(label) && !strings.EqualFold(label, "none")
}

// IsNumber reports whether a cell can be read as a number.
func IsNumber(cell string) bool {
	_, _, fits := readings(cell)
	return fits != 0
}

// readings returns a cell's value with a decimal point and with a decimal comma, and which of the
// two make sense.
func readings(cell string) (byPoint, byComma float64, fits marks) {
	if v, err := strconv.ParseFloat(cell, 64); err == nil && !mayBeThousands(cell) {
		if strings.Contains(cell, ".") {
			return v, 0, point
		}
		return v, v, point | comma
	}
	text, percent := strings.CutSuffix(plainSigns.Replace(cell), "%")
	text = strings.TrimSpace(text)
	if v, err := strconv.ParseFloat(fromPoint.Replace(text), 64); err == nil && withPoint.MatchString(text) {
		byPoint, fits = v, fits|point
	}
	if v, err := strconv.ParseFloat(fromComma.Replace(text), 64); err == nil && withComma.MatchString(text) {
		byComma, fits = v, fits|comma
	}
	if percent {
		return byPoint / 100, byComma / 100, fits
	}
	return byPoint, byComma, fits
}

func mayBeThousands(cell string) bool { return len(cell) > 4 && cell[len(cell)-4] == '.' }

// Number returns a cell as a number, and NaN if it is missing. A cell such as 1,234 is read with the
// decimal mark that its column uses, or else the rest of the table; if nothing tells, it is refused.
func (t *Table) Number(row, column int) (float64, error) {
	switch c := t.columns[column].at(row); {
	case c.form == empty:
		return math.NaN(), nil
	case c.isNumber() && (t.Format != CSV || !c.mayBeThousands() || t.decimalMark(column) == point):
		return c.number(), nil
	}
	return t.parse(t.Cell(row, column), row, column)
}

// Amount is Number for a cell that may have the sign of a currency, as $0.64 and 0,64 € do. All the
// amounts of a table must be in one currency.
func (t *Table) Amount(row, column int) (float64, error) {
	if t.columns[column].at(row).form != text {
		return t.Number(row, column)
	}
	number, sign := cutCurrency(t.Cell(row, column))
	if t.currency = cmp.Or(t.currency, sign); sign != "" && sign != t.currency {
		return 0, fault.Inputf("%s: this amount is in %s, and an earlier one in %s; convert them to one unit", t.Where(row, column), sign, t.currency)
	}
	return t.parse(number, row, column)
}

// cutCurrency parts a cell into the sign of a currency at either end, if it has one, and the rest.
func cutCurrency(cell string) (rest, sign string) {
	rest = strings.TrimFunc(cell, func(r rune) bool { return unicode.Is(unicode.Sc, r) })
	return strings.TrimSpace(rest), strings.Replace(cell, rest, "", 1)
}

// parse reads the text of a cell as a number.
func (t *Table) parse(cell string, row, column int) (float64, error) {
	byPoint, byComma, fits := readings(cell)
	if fits == point|comma && byPoint != byComma && !math.IsNaN(byPoint) {
		fits = t.decimalMark(column)
		if fits != point && fits != comma {
			return 0, fault.Inputf("%s: %s may be %v or %v; write the numbers with no mark between thousands and a decimal point, or set data.decimal",
				t.Where(row, column), cell, byPoint, byComma)
		}
	}
	switch {
	case fits&point != 0:
		return byPoint, nil
	case fits == comma:
		return byComma, nil
	case IsMissing(cell):
		return math.NaN(), nil
	}
	return 0, fault.Inputf("%s: %q is not a number", t.Where(row, column), cell)
}

// decimalMark returns the marks that an ambiguous cell of a column may be using.
func (t *Table) decimalMark(column int) marks {
	switch t.options.Decimal {
	case '.':
		return point
	case ',':
		return comma
	}
	seen := t.marksIn(column)
	if seen&(point|comma) == 0 {
		seen |= t.marksInTable()
	}
	// A file that never writes a comma in a number has no reason to mean thousands by a point.
	if seen&(comma|anyComma) == 0 {
		return point
	}
	return seen & (point | comma)
}

func (t *Table) marksInTable() marks {
	const wholeTable = -1
	seen, known := t.marks[wholeTable]
	if !known {
		for column := range t.Header {
			seen |= t.marksIn(column) & (point | comma)
		}
		t.marks[wholeTable] = seen
	}
	return seen
}

// anyComma notes that a column has a number with a comma in it, whatever that means.
const anyComma marks = 1 << 2

// marksIn returns the decimal marks of the cells that can be read in only one way.
func (t *Table) marksIn(column int) marks {
	seen, known := t.marks[column]
	if known {
		return seen
	}
	for row := range t.lines {
		if c := t.columns[column].at(row); c.form != text {
			if c.hasPoint() && !c.mayBeThousands() {
				seen |= point
			}
			continue
		}
		cell, _ := cutCurrency(t.Cell(row, column))
		_, _, fits := readings(cell)
		if fits == point || fits == comma {
			seen |= fits
		}
		if fits != 0 && strings.Contains(cell, ",") {
			seen |= anyComma
		}
	}
	t.marks[column] = seen
	return seen
}
