package preprocess

import (
	"cmp"
	"encoding/binary"
	"fmt"
	"math"
	"strconv"
	"strings"

	"handoff/internal/dataset"
	"handoff/internal/fault"
	"handoff/internal/format/table"
)

// A stored record is raw, since scaling and vocabulary depend on the seed's training rows. It is
// the pixels of an image, the text of a row, the little-endian float32s of an array's row, or the
// cells of a table's row in a canonical spelling with cellSeparator between them.
const cellSeparator = "\x00"

// FloatRecord returns the record of one row of features.
func FloatRecord(values []float32) []byte {
	record, _ := binary.Append(nil, binary.LittleEndian, values) // floats always encode
	return record
}

// Records returns the record of each row of a table of features or text. With nil doubts it refuses text
// in a numeric column. After training, one odd cell must not stop the other rows from being answered, so
// there such text counts as missing, and is added to the doubts.
func (d *Description) Records(t *table.Table, doubts *Doubts) ([][]byte, error) {
	records := make([][]byte, t.Len())
	if d.Input.Kind == dataset.Tokens {
		column, err := t.Column(d.Text)
		if err != nil {
			return nil, err
		}
		for row := range records {
			records[row] = []byte(t.Cell(row, column))
		}
		return records, nil
	}
	for i, c := range d.Columns {
		column, err := t.Column(c.Name)
		if err := cmp.Or(err, t.Stopped()); err != nil {
			return nil, err
		}
		for row := range records {
			if i > 0 {
				records[row] = append(records[row], cellSeparator...)
			}
			if doubts != nil && doubts.note(c, t, row, column) && !c.Categorical {
				records[row] = append(records[row], "NaN"...)
			} else if records[row], err = c.appendCell(records[row], t, row, column); err != nil {
				return nil, err
			}
		}
	}
	return records, nil
}

func (c Column) appendCell(record []byte, t *table.Table, row, column int) ([]byte, error) {
	if c.Categorical {
		return append(record, strings.ReplaceAll(c.CategoryKey(t.Cell(row, column)), cellSeparator, "")...), nil
	}
	v, err := t.Number(row, column)
	if err == nil && math.IsInf(float64(float32(v)), 0) {
		err = fault.Inputf("%s: %s is too large for a feature", t.Where(row, column), t.Cell(row, column))
	}
	return strconv.AppendFloat(record, v, 'g', -1, 32), err
}

// CategoryKey is equal for the spellings of one category. No value is a category too.
func (c Column) CategoryKey(cell string) string {
	switch {
	case c.Verbatim:
		return dataset.Fold(cell)
	case table.IsMissing(cell):
		return ""
	}
	return dataset.LabelKey(cell)
}

// rawValue is one raw feature.
type rawValue struct {
	number   float64 // NaN when missing
	category string
}

// decodeFeatures reads a record into one value for each column.
func (d *Description) decodeFeatures(values []rawValue, record []byte) error {
	if !d.isTable() {
		if len(record) != 4*len(values) {
			return fmt.Errorf("a record of %d bytes does not hold %d features", len(record), len(values))
		}
		for i := range values {
			values[i].number = float64(math.Float32frombits(binary.LittleEndian.Uint32(record[4*i:])))
		}
		return nil
	}
	cells := strings.Split(string(record), cellSeparator)
	if len(cells) != len(values) {
		return fmt.Errorf("a record of %d cells does not hold %d features", len(cells), len(values))
	}
	for i, cell := range cells {
		if d.Columns[i].Categorical {
			values[i].category = cell
			continue
		}
		var err error
		if values[i].number, err = strconv.ParseFloat(cell, 32); err != nil {
			return err
		}
	}
	return nil
}
