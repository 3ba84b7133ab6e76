package source

import (
	"cmp"
	"fmt"
	"slices"

	"handoff/internal/dataset"
	"handoff/internal/dataset/preprocess"
	"handoff/internal/fault"
	"handoff/internal/format/table"
)

// maxCategories keeps a column of IDs or free text from becoming a feature for each row.
const maxCategories = 1000

func (r reader) addFeatures(c *contents, s sheets) error {
	names, err := r.featureNames(s[0])
	if err != nil {
		return err
	}
	c.description = r.featureDescription(0)
	isCategorical := among(r.Categorical)
	for _, name := range names {
		feature, width, err := describeColumn(s, name, isCategorical(name))
		if err := cmp.Or(err, r.stop()); err != nil {
			return err
		}
		c.description.Columns = append(c.description.Columns, feature)
		c.description.Input.Features += width
	}
	c.noteFeatures()
	return c.addRecords(s)
}

// featureNames returns the features that the settings list, or else every column without a role.
// They are sorted, so that the order of a file's columns changes nothing.
func (r reader) featureNames(t *table.Table) ([]string, error) {
	for _, name := range r.Ignore {
		if _, err := t.Column(name); err != nil {
			return nil, fault.Under("ignore", err)
		}
	}
	hasRole, isLabel := among(r.namedColumns()), among(r.Label)
	names := slices.Concat(r.Features, r.Categorical)
	for _, index := range t.DataColumns() {
		if name := t.Header[index]; len(r.Features) == 0 && name != "" && !hasRole(name) {
			names = append(names, name)
		}
	}
	if len(names) == 0 {
		return nil, fault.Setting("features", "%s has no column left to learn from; name one with features, text or image", t.Name)
	}
	for i, name := range names {
		if isLabel(name) {
			return nil, fault.Setting("features", "%q is the label", name)
		}
		names[i] = table.NameKey(name)
	}
	slices.Sort(names)
	return slices.Compact(names), nil
}

// describeColumn takes a column for numbers if most of its values are, so that a typo among them
// is reported rather than turned into a category. It also returns how many features it gives.
func describeColumn(s sheets, name string, declared bool) (preprocess.Column, int, error) {
	key := "features"
	if declared {
		key = "categorical"
	}
	numbers, words := 0, 0
	for _, t := range s {
		index, err := t.Column(name)
		if err != nil {
			return preprocess.Column{}, 0, fault.Under(key, err)
		}
		n, w := t.Count(index)
		numbers, words = numbers+n, words+w
	}
	if !declared && numbers >= words {
		return preprocess.Column{Name: name}, 1, nil
	}
	values, err := s.column(key, name)
	if err != nil {
		return preprocess.Column{}, 0, err
	}
	feature := preprocess.Column{Name: name, Categorical: true}
	cells := slices.Compact(slices.Sorted(slices.Values(values.cells)))
	categories := categoryKeys(feature, cells)
	hasGaps := cells[0] == ""
	if words == 0 { // among numbers, NA is a gap
		hasGaps, cells = categories[""], slices.DeleteFunc(cells, table.IsMissing)
	}
	apart := len(dataset.Distinct(cells))
	if hasGaps {
		apart++
	}
	// Only a column that needs it is verbatim, so that models of all others keep their keys.
	if feature.Verbatim = apart > len(categories); feature.Verbatim {
		categories = categoryKeys(feature, values.cells)
	}
	if !declared && len(categories) > maxCategories {
		return preprocess.Column{}, 0, fault.Setting("features",
			"column %q of %s has %d distinct values, like an ID or free text; name it under ignore, text, image or categorical",
			name, s[0].Name, len(categories))
	}
	return feature, len(categories), nil
}

func categoryKeys(c preprocess.Column, cells []string) map[string]bool {
	keys := map[string]bool{}
	for _, cell := range cells {
		keys[c.CategoryKey(cell)] = true
	}
	return keys
}

// noteFeatures says which columns hold numbers, and which categories.
func (c *contents) noteFeatures() {
	kinds := map[bool][]string{}
	for _, column := range c.description.Columns {
		kinds[column.Categorical] = append(kinds[column.Categorical], column.Name)
	}
	list := func(names []string) string { return cmp.Or(dataset.Abbreviate(names, ", "), "none") }
	c.notes = append(c.notes, fmt.Sprintf("features read as numbers: %s; as categories: %s", list(kinds[false]), list(kinds[true])))
}
