package source

import (
	"fmt"
	"slices"
	"strconv"

	"handoff/internal/dataset"
	"handoff/internal/dataset/join"
	"handoff/internal/fault"
	"handoff/internal/format/npy"
	"handoff/internal/format/table"
)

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
