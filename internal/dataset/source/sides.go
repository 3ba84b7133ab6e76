package source

import (
	"fmt"
	"math"
	"slices"

	"handoff/internal/dataset"
	"handoff/internal/fault"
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
