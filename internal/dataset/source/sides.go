package source

import (
	"fmt"
	"math"
	"slices"
	"strconv"

	"handoff/internal/dataset"
	"handoff/internal/dataset/join"
	"handoff/internal/fault"
	"handoff/internal/format/npy"
	"handoff/internal/format/table"
)

// readSideColumns reads the units, groups, answers, noisy labels and votes that are columns of the
// data's table.
func (r reader) readSideColumns(c *contents, s sheets) error {
	if r.SplitBy != "" {
		units, err := s.column("split_by", r.SplitBy)
		if err != nil {
			return err
		}
		if err := c.setUnits(units); err != nil {
			return err
		}
	}
	if r.Group != "" {
		groups, err := s.column("group", r.Group)
		if err != nil {
			return err
		}
		c.sides.GroupNames, c.sides.Groups = numberValues(groups)
	}
	var err error
	if len(r.Answers) > 0 && r.AnswersFile == "" {
		if c.sides.Answers, err = c.answerColumns(s, "answers", r.Answers); err != nil {
			return err
		}
	}
	if len(r.NoisyLabel) > 0 && r.NoisyLabels == "" { // a test file need not have the column
		if c.labels.Noisy, err = c.answerColumns(s[:1], "noisy_label", r.NoisyLabel); err != nil {
			return err
		}
		c.labels.Noisy = append(c.labels.Noisy, slices.Repeat([]int32{dataset.Missing}, len(c.labels.Clean)-len(c.labels.Noisy))...)
	}
	if len(r.Votes) > 0 && r.VotesFile == "" {
		if c.sides.Votes, err = c.sheetVotes(s, r.Votes); err != nil {
			return fault.Under("votes", err)
		}
	}
	return r.readRecorded(c, s)
}

func (c *contents) sheetVotes(s sheets, names []string) ([]float32, error) {
	var all []float32
	for _, t := range s {
		votes, err := c.tableVotes(t, names)
		if err != nil {
			return nil, err
		}
		all = append(all, votes...)
	}
	return all, nil
}

func (c *contents) setUnits(units column) error {
	_, c.labels.Units = numberValues(units)
	if row := slices.Index(c.labels.Units, dataset.Missing); row >= 0 {
		return fmt.Errorf("%s: the value to split by is missing", units.where(row))
	}
	trainRows := c.labels.Info.TrainRows
	trained := map[int32]bool{}
	for _, unit := range c.labels.Units[:trainRows] {
		trained[unit] = true
	}
	if at := slices.IndexFunc(c.labels.Units[trainRows:], func(unit int32) bool { return trained[unit] }); at >= 0 {
		c.warn("%s: %s is in the training file too, so the test rows are not independent of it", units.where(trainRows+at), units.cells[trainRows+at])
	}
	return nil
}

func (c *contents) answerColumns(s sheets, key string, names []string) ([]int32, error) {
	columns, err := s.columns(key, names)
	if err != nil {
		return nil, err
	}
	answers, err := c.readAnswers(columns)
	return answers, fault.Under(key, err)
}

func (c *contents) readAnswers(columns []column) ([]int32, error) {
	info := c.labels.Info
	if len(columns) != len(info.Tasks) {
		return nil, fmt.Errorf("there are %d columns, and there must be one for each of the data's %d tasks; "+
			"name them with expert.column, data.answers or data.noisy_label", len(columns), len(info.Tasks))
	}
	return classify(columns, info.Classes, isNoAnswer)
}

// tableVotes reads the named columns, or else all that hold data. They follow the order of the
// classes, unless every one of them is named after a class.
func (c *contents) tableVotes(t *table.Table, names []string) ([]float32, error) {
	columns, err := pickColumns(t, names)
	if err != nil {
		return nil, err
	}
	classes := c.labels.Info.Classes
	if len(columns) != len(classes) {
		return nil, fmt.Errorf("there are votes in %d columns of %s, and the data has %d classes", len(columns), t.Name, len(classes))
	}
	header, isClass := make([]string, len(columns)), among(classes)
	for i, column := range columns {
		header[i] = t.Header[column]
	}
	order, err := dataset.ClassOfColumns(header, classes)
	if err != nil && len(names) == 0 {
		return nil, fmt.Errorf("%s: %w; list the columns in the classes' order with data.votes", t.Name, err)
	}
	// Columns that the setting lists are in the order that it gives them, unless they are the classes' very names.
	if order != nil && (len(names) == 0 || !slices.ContainsFunc(header, func(name string) bool { return !isClass(name) })) {
		for i, column := range slices.Clone(columns) {
			columns[order[i]] = column
		}
	}
	votes := make([]float32, t.Len()*len(columns))
	for i := range votes {
		row, column := i/len(columns), columns[i%len(columns)]
		v, err := t.Number(row, column)
		if err != nil {
			return nil, err
		}
		if votes[i], err = voteCount(v); err != nil {
			return nil, fmt.Errorf("%s: %w", t.Where(row, column), err)
		}
	}
	return votes, nil
}

// voteCount takes a missing count for no votes.
func voteCount(v float64) (float32, error) {
	switch {
	case math.IsNaN(v):
		return 0, nil
	case v < 0 || v > math.MaxFloat32:
		return 0, fmt.Errorf("%v is not a count of votes", v)
	}
	return float32(v), nil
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

// readSideFiles reads the files that add to any source.
func (r reader) readSideFiles(c *contents) (err error) {
	if r.AnswersFile != "" {
		if c.sides.Answers, err = r.readAnswerFile(c, r.AnswersFile, r.Answers); err != nil {
			return fault.Under("answers_file", err)
		}
	}
	if r.NoisyLabels != "" {
		if c.labels.Noisy, err = r.readNoisyLabels(c); err != nil {
			return fault.Under("noisy_labels", err)
		}
	}
	if r.VotesFile != "" {
		if c.sides.Votes, err = r.readVotesFile(c); err != nil {
			return fault.Under("votes_file", err)
		}
	}
	c.checkAnswers("the expert's", c.sides.Answers)
	c.listUnanswered()
	if r.GroupFile != "" {
		return fault.Under("group_file", r.readGroupFile(c))
	}
	return nil
}

func (r reader) readSideTable(c *contents, path string, names []string, isData func(string) bool) (*table.Table, error) {
	options := r.tableOptions(names)
	if len(names) == 0 {
		options.IsData = isData
	}
	t, err := table.ReadFile(path, options)
	if err != nil {
		return nil, err
	}
	info := c.labels.Info
	t.Expect(info.Rows(), info.TrainRows, info.TestRows)
	ids := c.ids[0]
	switch {
	case info.TrainRows > 0 && info.TestRows > 0 && t.Len() == info.Rows():
		ids = c.ids[0].Then(c.ids[1])
	case t.Len() == info.TrainRows && t.Len() == info.TestRows && r.FileRows == "":
		return t, nil // spread asks which file it is for
	case info.TrainRows == 0, t.Len() == info.TestRows && (t.Len() != info.TrainRows || r.FileRows == "test"):
		ids = c.ids[1]
	}
	match, err := join.Rows(ids, join.Of(t, ids.Names()...))
	if err != nil {
		return nil, err
	}
	if match.Rows != nil {
		t = t.Select(match.Rows)
	}
	var joined string
	if match.By != "" {
		joined = fmt.Sprintf("its rows were joined by %q", match.By)
	}
	c.noteFile(path, "more columns of the data", t.Len(), joined, dataset.SkippedLines(t.Skipped))
	return t, nil
}

// readSideArray reads the array of a .npz file that the settings name in place of a column, or else
// the file's only array, or the one with a usual name.
func readSideArray(path string, names []string, usual ...string) (*npy.Array, error) {
	if len(names) == 0 {
		return npy.ReadNamed(path, usual...)
	}
	if len(names) > 1 || !npy.IsArchive(path) {
		return nil, fmt.Errorf("%s holds an array, which has no column %q", path, names[0])
	}
	return npy.ReadNamed(path+":"+names[0], usual...)
}

// readSideFile returns the named columns of a table, or all those of a table or an array.
func (r reader) readSideFile(c *contents, path string, names []string, isData func(string) bool) ([]column, error) {
	if npy.IsArrayFile(path) {
		a, err := readSideArray(path, names, "labels", "answers", "groups")
		if err != nil {
			return nil, err
		}
		columns, err := arrayColumns(path, a)
		if err == nil {
			c.noteFile(path, "more columns of the data", a.Shape[0])
		}
		return columns, err
	}
	t, err := r.readSideTable(c, path, names, isData)
	if err != nil {
		return nil, err
	}
	indices, err := pickColumns(t, names)
	if answer, absent := t.Column("answer"); absent == nil && len(names) == 0 && path == r.AnswersFile && len(c.labels.Info.Tasks) == 1 {
		indices = []int{answer}
	}
	var columns []column
	for _, index := range indices {
		columns = append(columns, tableColumn(t, index))
	}
	return columns, err
}

func (r reader) readAnswerFile(c *contents, path string, names []string) ([]int32, error) {
	columns, err := r.readSideFile(c, path, names, isLabel(c.labels.Info.Classes))
	if err != nil {
		return nil, err
	}
	answers, err := c.readAnswers(columns)
	if err != nil {
		return nil, err
	}
	return spread(r, c.labels.Info, path, answers, len(columns), dataset.Missing)
}

func (r reader) readNoisyLabels(c *contents) ([]int32, error) {
	info := c.labels.Info
	if r.FileRows = ""; info.TrainRows == info.TestRows {
		r.FileRows = "train"
	}
	noisy, err := r.readAnswerFile(c, r.NoisyLabels, r.NoisyLabel)
	if err == nil && info.TrainRows > 0 && slices.Max(noisy[:info.TrainRows*len(info.Tasks)]) == dataset.Missing {
		err = fmt.Errorf("%s has no label for any of the %d training rows", r.NoisyLabels, info.TrainRows)
	}
	return noisy, err
}

func (r reader) readVotesFile(c *contents) ([]float32, error) {
	var votes []float32
	classes := len(c.labels.Info.Classes)
	if npy.IsArrayFile(r.VotesFile) {
		a, err := readSideArray(r.VotesFile, r.Votes, "votes", "counts")
		if err != nil {
			return nil, err
		}
		if len(a.Shape) != 2 || a.Shape[1] != classes || a.IsText() {
			return nil, fmt.Errorf("%s has shape %s, and must be counts of shape (rows, %d classes)", r.VotesFile, npy.FormatShape(a.Shape), classes)
		}
		c.noteFile(r.VotesFile, "more columns of the data", a.Shape[0])
		votes = make([]float32, a.Len())
		for i := range votes {
			if votes[i], err = voteCount(a.At(i)); err != nil {
				return nil, fmt.Errorf("%s, row %d: %w", r.VotesFile, i/classes, err)
			}
		}
	} else {
		t, err := r.readSideTable(c, r.VotesFile, r.Votes, table.IsNumber)
		if err != nil {
			return nil, err
		}
		if votes, err = c.tableVotes(t, r.Votes); err != nil {
			return nil, err
		}
	}
	return spread(r, c.labels.Info, r.VotesFile, votes, classes, 0)
}

func (r reader) readGroupFile(c *contents) error {
	columns, err := r.readSideFile(c, r.GroupFile, nil, table.IsNumber)
	if err != nil {
		return err
	}
	if len(columns) != 1 {
		return fmt.Errorf("%s has %d columns, and must have one", r.GroupFile, len(columns))
	}
	names, groups := numberValues(columns[0])
	c.sides.GroupNames = names
	c.sides.Groups, err = spread(r, c.labels.Info, r.GroupFile, groups, 1, dataset.Missing)
	return err
}

// spread places the rows of a side file among all rows, by how many there are of them.
func spread[T any](r reader, info dataset.Info, path string, values []T, width int, missing T) ([]T, error) {
	rows, firstRow := len(values)/width, 0
	switch isTrain, isTest := rows == info.TrainRows, rows == info.TestRows; {
	case rows == info.Rows():
		return values, nil
	case isTrain && isTest && r.FileRows == "":
		return nil, fmt.Errorf("%s has %d rows, as the training and the test file both do; say which it is for with data.file_rows", path, rows)
	case isTrain != isTest && r.FileRows != "" && isTest != (r.FileRows == "test"):
		return nil, fmt.Errorf("%s has %d rows, so it is not for the %s file, as data.file_rows says", path, rows, r.FileRows)
	case isTest && (!isTrain || r.FileRows == "test"):
		firstRow = info.TrainRows
	case !isTrain:
		have := strconv.Itoa(info.Rows())
		if info.TrainRows > 0 && info.TestRows > 0 {
			have += fmt.Sprintf(" (%d for training and %d for test, either of which would also do)", info.TrainRows, info.TestRows)
		}
		return nil, fmt.Errorf("%s has the wrong length: it has %d rows, and the data has %s", path, rows, have)
	}
	all := slices.Repeat([]T{missing}, info.Rows()*width)
	copy(all[firstRow*width:], values)
	return all, nil
}
