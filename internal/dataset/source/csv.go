package source

import (
	"cmp"
	"context"
	"fmt"
	"path/filepath"
	"slices"
	"strings"

	"handoff/internal/dataset"
	"handoff/internal/dataset/join"
	"handoff/internal/dataset/preprocess"
	"handoff/internal/fault"
	"handoff/internal/format/table"
)

// maxCategories keeps a column of IDs or free text from becoming a feature for each row.
const maxCategories = 1000

// sheets is the table of the training rows, and that of the test rows if there is one.
type sheets []*table.Table

func tableColumn(t *table.Table, index int) column {
	return column{t.Strings(index), func(row int) string { return t.Where(row, index) }}
}

// column returns the column that the setting key names, through all the sheets.
func (s sheets) column(key, name string) (column, error) {
	var whole column
	for _, t := range s {
		index, err := t.Column(name)
		if err != nil && key == "label" && slices.ContainsFunc(t.Header, table.IsNumber) {
			err = fmt.Errorf("%w\n  If the file has no header, name its columns with data.header", err)
		}
		if err != nil {
			return column{}, fault.Under(key, err)
		}
		whole = whole.then(tableColumn(t, index))
	}
	return whole, nil
}

func (s sheets) columns(key string, names []string) ([]column, error) {
	columns := make([]column, len(names))
	for i, name := range names {
		var err error
		if columns[i], err = s.column(key, name); err != nil {
			return nil, err
		}
	}
	return columns, nil
}

// labelColumns returns the columns that the setting label names. Without it, the source labels
// takes a table's only column, or the one with a usual name.
func (r reader) labelColumns(s sheets) ([]column, error) {
	if len(r.Label) > 0 {
		return s.columns("label", r.Label)
	}
	if columns := valueColumns(s[0]); len(columns) == 1 {
		return []column{tableColumn(s[0], columns[0])}, nil
	}
	for _, name := range []string{"label", "labels", "class", "target", "y"} {
		if labels, err := s.column("label", name); err == nil {
			return []column{labels}, nil
		}
	}
	return nil, fault.Setting("label", "is required, as %s has several columns and none is named label", r.Path)
}

// valueColumns lists the columns that hold data, without IDs if there are any others.
func valueColumns(t *table.Table) []int {
	if columns := slices.DeleteFunc(t.DataColumns(), func(column int) bool { return table.IsIDName(t.Header[column]) }); len(columns) > 0 {
		return columns
	}
	return t.DataColumns()
}

// noteTable keeps the IDs of one of the data's own tables, and says how it was read.
func (r reader) noteTable(c *contents, t *table.Table, isTest bool, what string) {
	if isTest {
		c.ids[1] = join.Of(t, r.ID)
	} else {
		c.ids[0] = join.Of(t, r.ID)
	}
	c.noteFile(t.Name, what, t.Len(), dataset.SkippedLines(t.Skipped))
}

// noteFile says how a file was read.
func (c *contents) noteFile(path, what string, rows int, remarks ...string) {
	text := fmt.Sprintf("%s was read as %s: %d rows", filepath.Base(path), what, rows)
	c.notes = append(c.notes, strings.Join(append([]string{text}, slices.DeleteFunc(remarks, func(r string) bool { return r == "" })...), "; "))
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

func (r reader) readCSV(ctx context.Context) (*contents, error) {
	if len(r.Label) == 0 {
		r.Label = []string{"label"}
	}
	s, err := r.ReadTables(r.stop, r.SharedColumns(), nil)
	if err != nil {
		return nil, err
	}
	tasks, err := r.labelColumns(s)
	if err != nil {
		return nil, err
	}
	c, err := r.labelled(tasks, s[0].Len())
	if err != nil {
		return nil, err
	}
	for i, t := range s {
		r.noteTable(c, t, i == 1, "examples in "+string(t.Format))
	}
	if err := r.readSideColumns(c, s); err != nil {
		return nil, err
	}
	switch {
	case r.Image != "":
		err = r.addManifest(ctx, c, s)
	case r.Text != "":
		err = r.addText(ctx, c, s)
	default:
		err = r.addFeatures(c, s)
	}
	return c, err
}

func findTable(dir, name string) string {
	return findIn(dir, name+".csv", name+".csv.gz", name+".parquet", name+".jsonl", name+".jsonl.gz")
}

func (r reader) addManifest(ctx context.Context, c *contents, s sheets) error {
	var paths []string
	for _, t := range s {
		names, err := sheets{t}.column("image", r.Image)
		if err != nil {
			return err
		}
		root := r.ImageRoot
		if root == "" {
			root = filepath.Dir(t.Name)
		}
		for row, name := range names.cells {
			if name == "" {
				return fmt.Errorf("%s: the image's path is missing", names.where(row))
			}
			paths = append(paths, imagePath(root, name))
		}
	}
	return r.addPhotos(ctx, c, paths)
}

// imagePath resolves a path from a manifest, which may have been written on Windows.
func imagePath(root, name string) string {
	name = strings.ReplaceAll(name, `\`, "/")
	if filepath.IsAbs(name) {
		return name
	}
	return filepath.Join(root, name)
}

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

// addRecords adds the rows of the sheets, as the description reads them.
func (c *contents) addRecords(s sheets) error {
	var records [][]byte
	for _, t := range s {
		more, err := c.description.Records(t, nil)
		if err != nil {
			return err
		}
		records = append(records, more...)
	}
	c.setRecords("table", records)
	return nil
}

// among returns a test of whether a column's name is one of names.
func among(names []string) func(name string) bool {
	keys := map[string]bool{}
	for _, name := range names {
		keys[table.NameKey(name)] = true
	}
	return func(name string) bool { return keys[table.NameKey(name)] }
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

// numberValues numbers the distinct values of a column. An empty cell is Missing.
func numberValues(c column) (names []string, values []int32) {
	names = dataset.Distinct(c.cells)
	index := dataset.NewClassIndex(names)
	values = make([]int32, len(c.cells))
	for row, cell := range c.cells {
		value, found := index.Named(cell)
		if !found {
			value = dataset.Missing
		}
		values[row] = int32(value)
	}
	return names, values
}

func (r reader) tableOptions(columns []string) table.Options {
	return table.Options{
		Columns:   columns,
		Delimiter: map[string]rune{"comma": ',', "semicolon": ';', "tab": '\t', "pipe": '|'}[r.Delimiter],
		Decimal:   r.DecimalMark(),
		Stop:      r.stop,
	}
}

// namedColumns lists the columns of the data's own table that the settings give a role other than
// that of a feature.
func (f Files) namedColumns() []string {
	names := slices.Concat(f.Label, f.Ignore, []string{f.Text, f.Image, f.Group, f.SplitBy, f.ID})
	if f.AnswersFile == "" {
		names = append(names, f.Answers...)
	}
	if f.NoisyLabels == "" {
		names = append(names, f.NoisyLabel...)
	}
	if f.VotesFile == "" {
		names = append(names, f.Votes...)
	}
	for _, e := range f.Recorded {
		if e.File == "" {
			names = append(names, e.Columns...)
		} else if e.Long != nil {
			names = append(names, e.Long.Row)
		}
	}
	return slices.DeleteFunc(names, func(name string) bool { return name == "" })
}

func (f Files) sheetPaths() ([]string, error) {
	paths := []string{f.Path, f.TestPath}
	if isDir(f.Path) {
		if paths[0] = findTable(f.Path, "train"); paths[0] == "" {
			return nil, fault.Setting("path", "%s is a folder with no train.csv, train.jsonl or train.parquet", f.Path)
		}
		if f.TestPath == "" {
			paths[1] = findTable(f.Path, "test")
		}
	}
	return slices.DeleteFunc(paths, func(p string) bool { return p == "" }), nil
}
