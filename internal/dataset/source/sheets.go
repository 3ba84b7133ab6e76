package source

import (
	"fmt"
	"slices"

	"handoff/internal/dataset"
	"handoff/internal/dataset/join"
	"handoff/internal/fault"
	"handoff/internal/format/table"
)

// column is a cell for each row, from a table or an array.
type column struct {
	cells []string
	where func(row int) string // names a cell for a message
}

// then returns the rows of c followed by those of next.
func (c column) then(next column) column {
	return column{slices.Concat(c.cells, next.cells), func(row int) string {
		if row < len(c.cells) {
			return c.where(row)
		}
		return next.where(row - len(c.cells))
	}}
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

// valueColumns lists the columns that hold data, without IDs if there are any others.
func valueColumns(t *table.Table) []int {
	if columns := slices.DeleteFunc(t.DataColumns(), func(column int) bool { return table.IsIDName(t.Header[column]) }); len(columns) > 0 {
		return columns
	}
	return t.DataColumns()
}

func pickColumns(t *table.Table, names []string) ([]int, error) {
	if len(names) == 0 {
		return valueColumns(t), nil
	}
	columns := make([]int, len(names))
	for i, name := range names {
		var err error
		if columns[i], err = t.Column(name); err != nil {
			return nil, err
		}
	}
	return columns, nil
}

// among returns a test of whether a column's name is one of names.
func among(names []string) func(name string) bool {
	keys := map[string]bool{}
	for _, name := range names {
		keys[table.NameKey(name)] = true
	}
	return func(name string) bool { return keys[table.NameKey(name)] }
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

// SharedColumns lists the columns of the data's table that the settings name.
func (f Files) SharedColumns() []string {
	return slices.Concat(f.namedColumns(), f.Features, f.Categorical)
}

// ReadTables reads the data's table, and that of its test rows if it has one. It holds only the columns
// that keep accepts, and header helps to find them. An error from stop ends the reading.
func (f Files) ReadTables(stop func() error, header []string, keep func(column string) bool) ([]*table.Table, error) {
	paths, err := f.sheetPaths()
	tables := make([]*table.Table, len(paths))
	options := reader{Files: f, stop: stop}.tableOptions(header)
	options.Header, options.Keep = f.Header, keep
	for i := 0; i < len(paths) && err == nil; i++ {
		tables[i], err = table.ReadFile(paths[i], options)
	}
	return tables, err
}

func (r reader) tableOptions(columns []string) table.Options {
	return table.Options{
		Columns:   columns,
		Delimiter: map[string]rune{"comma": ',', "semicolon": ';', "tab": '\t', "pipe": '|'}[r.Delimiter],
		Decimal:   r.DecimalMark(),
		Stop:      r.stop,
	}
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

func findTable(dir, name string) string {
	return findIn(dir, name+".csv", name+".csv.gz", name+".parquet", name+".jsonl", name+".jsonl.gz")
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
