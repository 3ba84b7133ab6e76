package source

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"handoff/internal/dataset"
	"handoff/internal/fault"
	"handoff/internal/format/limit"
	"handoff/internal/format/npy"
	"handoff/internal/format/table"
)

// arrayColumns returns the columns of an array of one or two axes.
func arrayColumns(name string, a *npy.Array) ([]column, error) {
	if len(a.Shape) == 0 || len(a.Shape) > 2 || a.Len() == 0 {
		return nil, fmt.Errorf("%s has shape %s, and must be (rows,) or (rows, columns)", name, npy.FormatShape(a.Shape))
	}
	if a.Len() > limit.Labels {
		return nil, fmt.Errorf("%s has shape %s, which is beyond the limit of %d labels", name, npy.FormatShape(a.Shape), limit.Labels)
	}
	columns := make([]column, a.Len()/a.Shape[0])
	for i, cell := range a.Strings() {
		c := &columns[i%len(columns)]
		c.cells = append(c.cells, cell)
	}
	for i := range columns {
		columns[i].where = func(row int) string { return fmt.Sprintf("%s, row %d", name, row) }
	}
	return columns, nil
}

// readLabelArray reads an array of classes, or of one-hot rows.
func readLabelArray(ref arrayRef) (column, error) {
	a, err := npy.ReadNamed(ref.file, cmp.Or(ref.name, "labels"), "y", "test_y", "y_test")
	if err != nil {
		return column{}, err
	}
	if len(a.Shape) == 2 && a.Shape[1] > 1 {
		if a, err = fromOneHot(a); err != nil {
			return column{}, fmt.Errorf("%s %w", ref, err)
		}
	}
	columns, err := arrayColumns(ref.String(), a)
	if err != nil {
		return column{}, err
	}
	return columns[0], nil
}

func fromOneHot(a *npy.Array) (*npy.Array, error) {
	classes, width := make([]int32, a.Shape[0]), a.Shape[1]
	for row := range classes {
		ones, zeros := 0, 0
		for class := range width {
			switch a.At(row*width + class) {
			case 0:
				zeros++
			case 1:
				ones, classes[row] = ones+1, int32(class)
			}
		}
		if ones != 1 || zeros != width-1 {
			return nil, fmt.Errorf("has shape %s and row %d is not one-hot; labels are one class for each row", npy.FormatShape(a.Shape), row)
		}
	}
	return npy.Decode(npy.Encode(a.Shape[:1], classes))
}

// classify returns the class of every cell, as rows x columns. A cell that names no class is
// Missing if isMissing accepts it, and otherwise an error.
func classify(columns []column, classes []string, isMissing func(string) bool) ([]int32, error) {
	index := dataset.NewClassIndex(classes)
	out := make([]int32, len(columns[0].cells)*len(columns))
	for i, c := range columns {
		for row, cell := range c.cells {
			class, err := index.Find(cell)
			switch {
			case err == nil:
			case isMissing(cell):
				class = dataset.Missing
			case cell == "":
				return nil, fmt.Errorf("%s: the label is missing", c.where(row))
			case looksOneBased(c.cells, len(classes)):
				return nil, fmt.Errorf("%s: the label %s is out of range, and the labels look 1-based; the classes are 0 to %d",
					c.where(row), cell, len(classes)-1)
			case table.IsNumber(cell):
				return nil, fmt.Errorf("%s: label out of range: %w", c.where(row), err)
			default:
				return nil, fmt.Errorf("%s: unknown label: %w", c.where(row), err)
			}
			out[row*len(columns)+i] = int32(class)
		}
	}
	return out, nil
}

// classifyLabels lets a row lack some labels if there are several tasks. Those are masked.
func classifyLabels(tasks []column, classes []string) ([]int32, error) {
	return classify(tasks, classes, func(cell string) bool { return len(tasks) > 1 && isNoAnswer(cell) })
}

func looksOneBased(cells []string, classes int) bool {
	values := slices.DeleteFunc(dataset.Distinct(cells), table.IsMissing)
	if len(values) == 0 {
		return false
	}
	lowest, err := strconv.Atoi(values[0])
	return err == nil && lowest >= 1 && values[len(values)-1] == strconv.Itoa(classes)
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

// labelled starts the contents of a source from its labels, a column for each task.
func (r reader) labelled(tasks []column, trainRows int) (*contents, error) {
	classes, err := r.chooseClasses(tasks, trainRows)
	if err != nil {
		return nil, err
	}
	labels, err := classifyLabels(tasks, classes)
	if err != nil {
		return nil, err
	}
	c := newContents(classes, nil, labels)
	info := &c.labels.Info
	info.TrainRows, info.TestRows = trainRows, len(tasks[0].cells)-trainRows
	if len(tasks) > 1 {
		info.Tasks = r.Label
	}
	if r.Classes == nil && r.Guide.Rows == 0 {
		c.warnOfTypos()
	}
	return c, nil
}

// warnOfTypos points out classes that may stand for no label, and those that are words and have a single row.
func (c *contents) warnOfTypos() {
	classes := c.labels.Info.Classes
	counts := map[int32]int{}
	for _, label := range c.labels.Clean {
		counts[label]++
	}
	var lone []string
	for class, name := range classes {
		if table.LooksLikeAGap(name) {
			c.warn("the label %q is taken for a class; if it stands for a missing label, remove those rows", name)
		} else if counts[int32(class)] == 1 && !table.IsNumber(name) {
			lone = append(lone, strconv.Quote(name))
		}
	}
	if len(lone) > 0 {
		c.warn("these classes have a single row, and may be misspelt: %s", dataset.Abbreviate(lone, ", "))
	}
}

func isNoAnswer(cell string) bool { return table.IsMissing(cell) || dataset.LabelKey(cell) == "-1" }

// readLabels reads the source that has labels and no examples. All its rows are test rows.
func (r reader) readLabels(context.Context) (*contents, error) {
	if npy.IsArrayFile(r.Path) {
		if named := r.namedColumns(); len(named) > 0 {
			return nil, fault.Setting("path", "is an array, which has no column %q", named[0])
		}
		labels, err := readLabelArray(arrayRef{file: r.Path})
		if err != nil {
			return nil, err
		}
		c, err := r.labelled([]column{labels}, 0)
		if err == nil {
			c.noteFile(r.Path, "labels", len(labels.cells))
		}
		return c, err
	}
	t, err := r.readLabelTable()
	if err != nil {
		return nil, err
	}
	s := sheets{t}
	tasks, err := r.labelColumns(s)
	if err != nil {
		return nil, err
	}
	c, err := r.labelled(tasks, 0)
	if err != nil {
		return nil, err
	}
	r.noteTable(c, t, true, "labels")
	return c, r.readSideColumns(c, s)
}

func (r reader) readLabelTable() (*table.Table, error) {
	options := r.tableOptions(r.namedColumns())
	if options.Header = r.Header; len(options.Columns) == 0 {
		options.IsData = isLabel(slices.Concat(r.Classes, r.Guide.Names))
	}
	t, err := table.ReadFile(r.Path, options)
	if err != nil {
		return nil, err
	}
	// A first line that is a label further down is no header.
	if first := t.Header[0]; options.IsData != nil && r.Header == nil && t.Format == table.CSV && len(t.Header) == 1 && first != "" &&
		t.Len() != r.Guide.Rows && slices.ContainsFunc(t.Strings(0), func(cell string) bool { return strings.EqualFold(cell, first) }) {
		options.IsData = isLabel([]string{first})
		if t, err = table.ReadFile(r.Path, options); err != nil {
			return nil, err
		}
	}
	t.Expect(r.Guide.Rows)
	return t, nil
}

// isLabel tells a first row of labels from a header.
func isLabel(classes []string) func(string) bool {
	index := dataset.NewClassIndex(classes)
	return func(cell string) bool {
		_, err := index.Find(cell)
		return err == nil || table.IsNumber(cell)
	}
}
