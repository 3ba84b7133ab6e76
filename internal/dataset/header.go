package dataset

import (
	"fmt"
	"slices"
	"strconv"
	"strings"
	"unicode"
)

// ClassOfColumns returns the class that each column is named after, or nil if the header names no
// classes. If it names all but one, the word that is left over stands for that class. It refuses a
// header that names fewer, unless each of those is in its class's place.
func ClassOfColumns(header, classes []string) ([]int, error) {
	if len(header) != len(classes) {
		return nil, nil
	}
	index, bare := NewClassIndex(classes), WithoutAffixes(header)
	spaced := make([]string, len(classes))
	for class, name := range classes {
		spaced[class] = withSpaces(name)
	}
	spacedIndex := NewClassIndex(spaced)
	var best []int
	most := 0
	for _, names := range [][]string{header, bare} {
		order, seen := make([]int, len(names)), map[int]bool{}
		for column, name := range names {
			class, found := index.Named(name)
			if !found {
				class, found = spacedIndex.Named(withSpaces(name))
			}
			if order[column] = Missing; found {
				order[column], seen[class] = class, true
			}
		}
		if len(seen) > most {
			best, most = order, len(seen)
		}
	}
	if most == len(classes) {
		return best, nil
	}
	if order := Positions(bare); order != nil {
		return order, nil
	}
	if odd := slices.Index(best, Missing); most == len(classes)-1 && odd >= 0 && bare[odd] != "" && !strings.ContainsAny(bare[odd], "0123456789") {
		best[odd] = len(classes) * most / 2 // the sum of all classes, less the others below
		for column, class := range best {
			if column != odd {
				best[odd] -= class
			}
		}
		return best, nil
	}
	for column, class := range best {
		if class != Missing && class != column {
			odd := header[max(slices.Index(best, Missing), 0)]
			return nil, fmt.Errorf("the header names some classes in another order, and %q is none of the classes %s", odd, Abbreviate(classes, ", "))
		}
	}
	return nil, nil
}

// withSpaces undoes what R and SQL do to a name with spaces.
func withSpaces(name string) string {
	if _, err := strconv.ParseFloat(name, 64); err == nil {
		return name
	}
	return strings.Map(func(r rune) rune {
		if r == '_' || r == '.' || r == '-' {
			return ' '
		}
		return r
	}, name)
}

// Positions returns the place that each name stands for, if together they count from 0 or from 1.
func Positions(names []string) []int {
	order := make([]int, len(names))
	for i, name := range names {
		var err error
		if order[i], err = strconv.Atoi(name); err != nil {
			return nil
		}
	}
	sorted := slices.Sorted(slices.Values(order))
	for i := range order {
		if order[i] -= sorted[0]; sorted[i] != sorted[0]+i || sorted[0] != 0 && sorted[0] != 1 {
			return nil
		}
	}
	return order
}

// WithoutAffixes drops what all names begin or end with, as in p_cat and p_dog, or p0 and p1. It
// never cuts a word or a number in two.
func WithoutAffixes(names []string) []string {
	if len(names) < 2 {
		return names
	}
	parts := make([][]string, len(names))
	for i, name := range names {
		parts[i] = Words(name)
	}
	shared := func(at func([]string) string) bool {
		return !slices.ContainsFunc(parts, func(p []string) bool { return len(p) < 2 || at(p) != at(parts[0]) })
	}
	for shared(func(p []string) string { return p[0] }) {
		for i := range parts {
			parts[i] = parts[i][1:]
		}
	}
	for shared(func(p []string) string { return p[len(p)-1] }) {
		for i := range parts {
			parts[i] = parts[i][:len(parts[i])-1]
		}
	}
	bare := make([]string, len(names))
	for i := range parts {
		bare[i] = strings.Join(parts[i], "")
	}
	return bare
}

func isDecimalPoint(name string, at int) bool {
	return at > 0 && at+1 < len(name) && name[at] == '.' && unicode.IsDigit(rune(name[at-1])) && unicode.IsDigit(rune(name[at+1]))
}

// Words parts a name into runs of letters, numbers, and single other characters.
func Words(name string) []string {
	var parts []string
	start, previous := 0, rune(0)
	for i, r := range name {
		joined := unicode.IsLetter(r) && unicode.IsLetter(previous) || unicode.IsDigit(r) && unicode.IsDigit(previous) ||
			isDecimalPoint(name, i) || isDecimalPoint(name, i-1)
		if i > 0 && !joined {
			parts, start = append(parts, name[start:i]), i
		}
		previous = r
	}
	return append(parts, name[start:])
}
