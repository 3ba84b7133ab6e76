package table

import (
	"math"
	"slices"
	"strconv"
	"strings"
	"unicode"

	"handoff/internal/fault"
)

// nestedList stands for a list of lists, whose items are not held.
const nestedList = "[[…]]"

// holdList makes a cell of a list's items.
func (t *Table) holdList(items []cell) cell {
	numbers := make([]float64, len(items))
	for i, item := range items {
		switch {
		case item.isNumber():
			numbers[i] = item.number()
		case item.form == empty:
			numbers[i] = math.NaN()
		default:
			return t.holdWords(items)
		}
	}
	t.lists = append(t.lists, numbers)
	return cell{list, uint64(len(t.lists) - 1)}
}

func (t *Table) holdWords(items []cell) cell {
	words := make([]string, len(items))
	for i, item := range items {
		if words[i] = t.spell(item); !IsNumber(words[i]) {
			words[i] = strconv.Quote(words[i])
		}
	}
	return t.hold("[" + strings.Join(words, ", ") + "]")
}

func spellList(numbers []float64) string {
	spelt := []byte{'['}
	for i, v := range numbers {
		if i > 0 {
			spelt = append(spelt, ", "...)
		}
		spelt = cell{shortest, math.Float64bits(v)}.appendNumber(spelt)
	}
	return string(append(spelt, ']'))
}

// IsList reports whether a cell is written as a list.
func IsList(cell string) bool { return strings.HasPrefix(cell, "[") && strings.HasSuffix(cell, "]") }

var numpyScalars = strings.NewReplacer("np.float64(", "", "np.float32(", "", "np.float16(", "", "np.int64(", "", "np.int32(", "", ")", "")

// Numbers returns a cell that holds a list: one of Parquet's or JSON's, or text as Python and NumPy
// print one. It returns nil if the cell is missing, and NaN for an item that is.
func (t *Table) Numbers(row, column int) ([]float64, error) {
	if c := t.columns[column].at(row); c.form == list {
		return slices.Clone(t.lists[c.bits]), nil
	}
	cell := t.Cell(row, column)
	if IsMissing(cell) {
		return nil, nil
	}
	if !IsList(cell) || strings.Contains(cell[1:], "[") {
		return nil, fault.Inputf("%s: %.40q is not a list of numbers, such as [0.2, 0.8]", t.Where(row, column), cell)
	}
	numbers := []float64{}
	for item := range strings.FieldsFuncSeq(numpyScalars.Replace(cell[1:len(cell)-1]), func(r rune) bool { return r == ',' || unicode.IsSpace(r) }) {
		v, err := strconv.ParseFloat(item, 64)
		switch {
		case err == nil:
		case IsMissing(item):
			v = math.NaN()
		case item == "...":
			return nil, fault.Inputf("%s: NumPy left out the middle of this list as it printed it; save the column with tolist()", t.Where(row, column))
		default:
			return nil, fault.Inputf("%s: %.40s in the list is not a number", t.Where(row, column), item)
		}
		numbers = append(numbers, v)
	}
	return numbers, nil
}
