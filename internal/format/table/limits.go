package table

import (
	"cmp"
	"fmt"
	"strings"

	"handoff/internal/format/limit"
)

var (
	errLongLine = fmt.Errorf("the row is longer than the limit of %d MiB; is a quote left open, or is this no table?", limit.LineBytes>>20)
	errWide     = fmt.Errorf("there are more columns than the limit of %d", limit.Columns)
	errLong     = fmt.Errorf("there are more rows than the limit of %d", limit.Rows)
)

func (t *Table) addColumns(names []string) error {
	if len(t.Header)+len(names) > limit.Columns {
		return errWide
	}
	for _, name := range names {
		kept := t.options.Keep == nil || t.options.Keep(name)
		if kept {
			t.kept++
		}
		t.Header, t.columns = append(t.Header, strings.Clone(name)), append(t.columns, cells{kept: kept})
	}
	return nil
}

// endRow counts the row whose cells have just been set.
func (t *Table) endRow(line int) error {
	t.lines = append(t.lines, int32(line))
	return cmp.Or(t.checkSize(int64(t.Len())), t.Stopped())
}

func (t *Table) checkSize(rows int64) error {
	switch {
	case rows > limit.Rows:
		return errLong
	case rows*int64(t.kept) > limit.Cells:
		return fmt.Errorf("there are more cells than the limit of %d", limit.Cells)
	}
	return nil
}
