package table

import (
	"fmt"
	"strings"
)

// The largest table that is read.
const (
	MaxRows      = 50_000_000
	MaxColumns   = 250_000
	MaxCells     = 500_000_000 // in the columns that are kept
	MaxLineBytes = 32 << 20
)

var (
	errLongLine = fmt.Errorf("the row is longer than the limit of %d MiB; is a quote left open, or is this no table?", MaxLineBytes>>20)
	errWide     = fmt.Errorf("there are more columns than the limit of %d", MaxColumns)
	errLong     = fmt.Errorf("there are more rows than the limit of %d", MaxRows)
)

func (t *Table) addColumns(names []string) error {
	if len(t.Header)+len(names) > MaxColumns {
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
	return t.checkSize(int64(t.Len()))
}

func (t *Table) checkSize(rows int64) error {
	switch {
	case rows > MaxRows:
		return errLong
	case rows*int64(t.kept) > MaxCells:
		return fmt.Errorf("there are more cells than the limit of %d", MaxCells)
	}
	return nil
}
