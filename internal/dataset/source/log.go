package source

import (
	"context"
	"fmt"

	"handoff/internal/fault"
	"handoff/internal/format/table"
)

// Log is the source whose table holds what some models did on each request.
const Log = "log"

// LogUse says what a sweep needs of a log besides those models' columns.
type LogUse struct {
	// Classes says that some stage is graded by class, and Examples that one is trained here.
	Classes, Examples bool

	// Tables and Labels are what has been read already, so that a large file is read once.
	Tables []*table.Table `json:"-"`
	Labels []string       `json:"-"` // nil if there are none
}

// readLog reads the rows of a log. Unless a model is trained on them, none of them is a training row.
func (r reader) readLog(ctx context.Context) (c *contents, err error) {
	s := sheets(r.LogUse.Tables)
	switch {
	case r.LogUse.Examples && r.Text == "" && r.Features == nil:
		return nil, fault.Setting("", "a model that is trained on a log needs its text or features; name them with data.text or data.features")
	case r.LogUse.Examples && r.LabelFrom != "":
		return nil, fault.Setting("label_from", "applies to logged models alone; to train on a model's answers, name their column as data.label")
	case r.LogUse.Examples || s == nil:
		return r.readCSV(ctx)
	case r.LogUse.Classes && r.LogUse.Labels == nil:
		return nil, fault.Setting("label", "is required, as a stage that is not logged is graded against it")
	}
	rows, trainRows := s[0].Len(), 0
	if len(s) > 1 {
		rows, trainRows = rows+s[1].Len(), rows
	}
	if r.LogUse.Labels != nil && (r.LogUse.Classes || r.Classes != nil) {
		c, err = r.labelled([]column{{r.LogUse.Labels, func(row int) string {
			if row < s[0].Len() {
				return fmt.Sprintf("%s, %s", s[0].Name, s[0].Place(row))
			}
			return fmt.Sprintf("%s, %s", s[1].Name, s[1].Place(row-s[0].Len()))
		}}}, 0)
	} else {
		c = newContents(nil, nil, make([]int32, rows))
	}
	if err != nil {
		return nil, err
	}
	c.labels.Info.TrainRows, c.labels.Info.TestRows = trainRows, rows-trainRows
	for i, t := range s {
		r.noteTable(c, t, i == len(s)-1, "a log in "+string(t.Format))
	}
	return c, r.readSideColumns(c, s)
}
