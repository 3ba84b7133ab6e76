package dataset

import (
	"cmp"
	"maps"
	"math"
	"slices"
	"strconv"
	"strings"

	"golang.org/x/text/unicode/norm"
)

// Fold returns a label without its letter case and stray spaces.
func Fold(label string) string {
	return strings.ToLower(strings.Join(strings.Fields(norm.NFKC.String(label)), " "))
}

// LabelKey is equal for all that may be spellings of one label. Beyond Fold, it ignores the zeros,
// decimals and exponents that spreadsheets, pandas and NumPy add to whole numbers or take from them.
// Distinct says which of them are one label.
func LabelKey(label string) string {
	key := Fold(label)
	if n, err := strconv.Atoi(key); err == nil {
		return strconv.Itoa(n)
	}
	if strings.ContainsAny(key, ".,+") { // and not an ID such as 12e3
		v, err := strconv.ParseFloat(strings.Replace(key, ",", ".", 1), 64)
		if err == nil && v == math.Trunc(v) && math.Abs(v) <= math.MaxInt32 {
			return strconv.Itoa(int(v))
		}
	}
	return key
}

// Distinct returns the labels among some cells, each in its commonest spelling, and without the empty
// one. Whole numbers come first, in their order, and the rest in alphabetical order.
//
// Labels are text: 007 is not 7. Only where no label has decimals of its own is 3.0 the label 3, as
// among codes such as 2.1 and 2.10 they are part of the name.
func Distinct(cells []string) []string {
	counts := map[string]int{}
	for _, cell := range cells {
		counts[cell]++
	}
	sorted := slices.Sorted(maps.Keys(counts))
	hasDecimals := slices.ContainsFunc(sorted, func(cell string) bool {
		v, err := strconv.ParseFloat(cell, 64)
		return err == nil && v != math.Trunc(v) && !math.IsNaN(v)
	})
	type label struct {
		key, spelling string
		word, number  int // word is 1 unless it is a whole number
	}
	labels := map[string]label{}
	for _, cell := range sorted {
		l := label{key: Fold(cell), spelling: cell, word: 1}
		if n, err := strconv.Atoi(LabelKey(cell)); err == nil {
			if l.word, l.number = 0, n; !hasDecimals && !hasLeadingZero(l.key) {
				l.key, l.spelling = strconv.Itoa(n), strconv.Itoa(n)
			}
		}
		if best, seen := labels[l.key]; l.key != "" && (!seen || counts[cell] > counts[best.spelling]) {
			labels[l.key] = l
		}
	}
	var names []string
	for _, l := range slices.SortedFunc(maps.Values(labels), func(a, b label) int {
		return cmp.Or(a.word-b.word, cmp.Compare(a.number, b.number), cmp.Compare(a.key, b.key))
	}) {
		names = append(names, l.spelling)
	}
	return names
}

func hasLeadingZero(number string) bool {
	return len(number) > 1 && number[0] == '0' && '0' <= number[1] && number[1] <= '9'
}
