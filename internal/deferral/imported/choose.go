package imported

import (
	"slices"
	"strings"
	"unicode"

	"handoff/internal/dataset"
	"handoff/internal/format/table"
)

// ClassNames returns the classes that a CSV file's header names, or nil if it only numbers them.
func (f *File) ClassNames() []string {
	used, _ := f.header()
	names := withoutAffixes(used)
	keys := map[string]bool{}
	for _, name := range names {
		if name == "" || table.IsNumber(name) {
			return nil
		}
		keys[dataset.LabelKey(name)] = true
	}
	if len(names) < 2 || len(keys) < len(names) {
		return nil
	}
	return names
}

// withoutAffixes drops what all names begin or end with, as in p_cat and p_dog, or p0 and p1. It
// never cuts a word in two.
func withoutAffixes(names []string) []string {
	if len(names) < 2 {
		return names
	}
	parts := make([][]string, len(names))
	for i, name := range names {
		parts[i] = words(name)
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

// words parts a name into runs of letters, runs of digits, and single other characters.
func words(name string) []string {
	var parts []string
	start, previous := 0, rune(0)
	for i, r := range name {
		joined := unicode.IsLetter(r) && unicode.IsLetter(previous) || unicode.IsDigit(r) && unicode.IsDigit(previous)
		if i > 0 && !joined {
			parts, start = append(parts, name[start:i]), i
		}
		previous = r
	}
	return append(parts, name[start:])
}

// classOfColumns returns the class that each column is named after, or nil unless the header names
// each class once.
func classOfColumns(header, classes []string) []int {
	if len(header) != len(classes) {
		return nil
	}
	index := dataset.NewClassIndex(classes)
	for _, names := range [][]string{header, withoutAffixes(header)} {
		var order []int
		for _, name := range names {
			if class, err := index.Find(name); err == nil {
				order = append(order, class)
			}
		}
		if len(slices.Compact(slices.Sorted(slices.Values(order)))) == len(classes) {
			return order
		}
	}
	return nil
}
