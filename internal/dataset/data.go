package dataset

// Data is a data set as one seed splits it.
type Data struct {
	Info Info
	Seed int64

	Train, Holdout, Calibration, Test Split
}

// Split is some rows, in the order of their IDs, with all that is known of them but the examples.
// A column that the data lacks is nil.
type Split struct {
	Rows   []int32 // IDs
	Labels []int32 // rows x tasks, with any label noise; Missing where masked
	Truth  []int32 // the labels without noise, from which simulated experts answer
	Units  []int32 // who each row belongs to, such as a patient; no unit is in two drawn splits

	Groups  []int32   // an index into Info.Groups, or Missing
	Answers []int32   // rows x tasks; the expert's answer, or Missing
	Votes   []float32 // rows x classes; all zero where nobody voted
}

// Len returns the number of rows.
func (s Split) Len() int { return len(s.Rows) }

// Select returns the rows at the given positions.
func (s Split) Select(at []int32) Split {
	n := s.Len()
	return Split{
		Rows:    gather(s.Rows, n, at),
		Labels:  gather(s.Labels, n, at),
		Truth:   gather(s.Truth, n, at),
		Units:   gather(s.Units, n, at),
		Groups:  gather(s.Groups, n, at),
		Answers: gather(s.Answers, n, at),
		Votes:   gather(s.Votes, n, at),
	}
}

// Filter returns the rows at the positions that keep accepts.
func (s Split) Filter(keep func(position int) bool) Split {
	var at []int32
	for i := range s.Len() {
		if keep(i) {
			at = append(at, int32(i))
		}
	}
	return s.Select(at)
}

// gather picks rows from a column that has the given number of them.
func gather[T any, I int | int32](column []T, rows int, at []I) []T {
	if len(column) == 0 || len(at) == 0 {
		return nil
	}
	width := len(column) / rows
	out := make([]T, 0, len(at)*width)
	for _, i := range at {
		out = append(out, column[int(i)*width:][:width]...)
	}
	return out
}

// SideColumns is the side columns of every row, by ID.
type SideColumns struct {
	GroupNames []string
	Groups     []int32
	Answers    []int32
	Votes      []float32
}

// Sides says which of the columns are there.
func (c SideColumns) Sides() Sides {
	return Sides{Groups: c.GroupNames, HasAnswers: c.Answers != nil, HasVotes: c.Votes != nil}
}

// Attach gives each split its part of the side columns.
func (d *Data) Attach(c SideColumns) {
	d.Info.Sides = c.Sides()
	for _, s := range d.Splits() {
		s.Groups = gather(c.Groups, d.Info.Rows(), s.Rows)
		s.Answers = gather(c.Answers, d.Info.Rows(), s.Rows)
		s.Votes = gather(c.Votes, d.Info.Rows(), s.Rows)
	}
}

// Splits returns the four splits by their names.
func (d *Data) Splits() map[string]*Split {
	return map[string]*Split{"train": &d.Train, "holdout": &d.Holdout, "calibration": &d.Calibration, "test": &d.Test}
}
