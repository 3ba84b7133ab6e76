package source

import (
	"context"
	"fmt"
	"path/filepath"
	"slices"
	"strings"

	"handoff/internal/dataset"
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

func (r reader) tableOptions(columns []string) table.Options {
	return table.Options{
		Columns:   columns,
		Delimiter: map[string]rune{"comma": ',', "semicolon": ';', "tab": '\t', "pipe": '|'}[r.Delimiter],
		Decimal:   r.DecimalMark(),
	}
}

// namedColumns lists the columns of the data's own table that the settings give a role other than
// that of a feature.
func (r reader) namedColumns() []string {
	names := slices.Concat(r.Label, r.Ignore, []string{r.Text, r.Image, r.Group, r.SplitBy})
	if r.AnswersFile == "" {
		names = append(names, r.Answers...)
	}
	if r.NoisyLabels == "" {
		names = append(names, r.NoisyLabel...)
	}
	if r.VotesFile == "" {
		names = append(names, r.Votes...)
	}
	return slices.DeleteFunc(names, func(name string) bool { return name == "" })
}

// labelColumns returns the columns that the setting label names. Without it, the source labels
// takes a table's only column, or the one with a usual name.
func (r reader) labelColumns(s sheets) ([]column, error) {
	if len(r.Label) > 0 {
		return s.columns("label", r.Label)
	}
	if columns := s[0].DataColumns(); len(columns) == 1 {
		return []column{tableColumn(s[0], columns[0])}, nil
	}
	for _, name := range []string{"label", "labels", "class", "target", "y"} {
		if labels, err := s.column("label", name); err == nil {
			return []column{labels}, nil
		}
	}
	return nil, fault.Setting("label", "is required, as %s has several columns and none is named label", r.Path)
}

func (r reader) readCSV(ctx context.Context) (*contents, error) {
	if len(r.Label) == 0 {
		r.Label = []string{"label"}
	}
	s, err := r.readSheets()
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

func (r reader) readSheets() (sheets, error) {
	paths := []string{r.Path, r.TestPath}
	if isDir(r.Path) {
		if paths[0] = findIn(r.Path, "train.csv"); paths[0] == "" {
			return nil, fault.Setting("path", "%s is a folder with no train.csv", r.Path)
		}
		if r.TestPath == "" {
			paths[1] = findIn(r.Path, "test.csv")
		}
	}
	var s sheets
	for _, path := range slices.DeleteFunc(paths, func(p string) bool { return p == "" }) {
		t, err := table.ReadFile(path, r.tableOptions(slices.Concat(r.namedColumns(), r.Features, r.Categorical)))
		if err != nil {
			return nil, err
		}
		s = append(s, t)
	}
	return s, nil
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
	for _, name := range names {
		feature, width, err := r.describeColumn(s, name)
		if err != nil {
			return err
		}
		c.description.Columns = append(c.description.Columns, feature)
		c.description.Input.Features += width
	}
	return c.addRecords(s)
}

// addRecords adds the rows of the sheets, as the description reads them.
func (c *contents) addRecords(s sheets) error {
	var records [][]byte
	for _, t := range s {
		more, err := c.description.TableRecords(t)
		if err != nil {
			return err
		}
		records = append(records, more...)
	}
	c.parts = []part{recordsPart("table", records)}
	return nil
}

func hasName(names []string, name string) bool {
	return slices.ContainsFunc(names, func(n string) bool { return table.NameKey(n) == table.NameKey(name) })
}

// featureNames returns the features that the settings list, or else every column without a role.
// They are sorted, so that the order of a file's columns changes nothing.
func (r reader) featureNames(t *table.Table) ([]string, error) {
	if _, err := (sheets{t}).columns("ignore", r.Ignore); err != nil {
		return nil, err
	}
	names := slices.Concat(r.Features, r.Categorical)
	for _, index := range t.DataColumns() {
		if name := t.Header[index]; len(r.Features) == 0 && name != "" && !hasName(r.namedColumns(), name) {
			names = append(names, name)
		}
	}
	if len(names) == 0 {
		return nil, fault.Setting("features", "%s has no column left to learn from; name one with features, text or image", t.Name)
	}
	for i, name := range names {
		if hasName(r.Label, name) {
			return nil, fault.Setting("features", "%q is the label", name)
		}
		names[i] = table.NameKey(name)
	}
	slices.Sort(names)
	return slices.Compact(names), nil
}

// describeColumn takes a column for numbers if most of its values are, so that a typo among them
// is reported rather than turned into a category. It also returns how many features it gives.
func (r reader) describeColumn(s sheets, name string) (preprocess.Column, int, error) {
	key, declared := "features", hasName(r.Categorical, name)
	if declared {
		key = "categorical"
	}
	values, err := s.column(key, name)
	if err != nil {
		return preprocess.Column{}, 0, err
	}
	numbers, words := 0, 0
	for _, cell := range values.cells {
		switch {
		case table.IsMissing(cell):
		case table.IsNumber(cell):
			numbers++
		default:
			words++
		}
	}
	if !declared && numbers >= words {
		return preprocess.Column{Name: name}, 1, nil
	}
	categories := map[string]bool{}
	for _, cell := range values.cells {
		categories[preprocess.CategoryKey(cell)] = true
	}
	if !declared && len(categories) > maxCategories {
		return preprocess.Column{}, 0, fault.Setting("features",
			"column %q of %s has %d distinct values, like an ID or free text; name it under ignore, text, image or categorical",
			name, s[0].Name, len(categories))
	}
	return preprocess.Column{Name: name, Categorical: true}, len(categories), nil
}

// numberValues numbers the distinct values of a column. An empty cell is Missing.
func numberValues(c column) (names []string, values []int32) {
	names = distinct(c.cells)
	index := dataset.NewClassIndex(names)
	values = make([]int32, len(c.cells))
	for row, cell := range c.cells {
		value, err := index.Find(cell)
		if err != nil {
			value = dataset.Missing
		}
		values[row] = int32(value)
	}
	return names, values
}
