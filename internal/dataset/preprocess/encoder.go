package preprocess

import (
	"fmt"
	"math"
	"slices"

	"handoff/internal/dataset"
	"handoff/internal/fault"
)

// Encoder applies a fitted description. It is not safe for concurrent use.
type Encoder struct {
	*Description
	tokens map[string]int32
	values []rawValue
}

// Encoder checks the description and returns its encoder.
func (d *Description) Encoder() (*Encoder, error) {
	if err := d.check(); err != nil {
		return nil, fault.Input(err)
	}
	e := &Encoder{Description: d, tokens: make(map[string]int32, len(d.Words)), values: make([]rawValue, len(d.Columns))}
	for i, word := range d.Words {
		e.tokens[word] = int32(firstWord + i)
	}
	return e, nil
}

// Record writes a stored record into a row of a table.
func (e *Encoder) Record(into *dataset.Table, row int, record []byte) error {
	n := e.Input.RowLen()
	switch e.Input.Kind {
	case dataset.Tokens:
		e.encodeText(into.Tokens[row*n:][:n], string(record))
	case dataset.Features:
		return e.encodeFeatures(into.Features[row*n:][:n], record)
	default:
		if len(record) != n {
			return fmt.Errorf("an image has %d bytes where %d are expected", len(record), n)
		}
		copy(into.Pixels[row*n:], record)
	}
	return nil
}

func (e *Encoder) encodeText(row []int32, text string) {
	clear(row)
	words := Tokenize(text)
	for i, word := range words[:min(len(words), len(row))] {
		token, known := e.tokens[word]
		if !known {
			token = dataset.UnknownToken
		}
		row[i] = token
	}
}

func (e *Encoder) encodeFeatures(row []float32, record []byte) error {
	if err := e.decodeFeatures(e.values, record); err != nil {
		return err
	}
	clear(row)
	for i, c := range e.Columns {
		if c.Categorical {
			if at, known := slices.BinarySearch(c.Values, e.values[i].category); known {
				row[at] = 1
			}
			row = row[len(c.Values):]
			continue
		}
		v := e.values[i].number
		if math.IsNaN(v) {
			v = c.Mean
		}
		if !e.Unscaled {
			v -= c.Mean
			if c.Std > 0 {
				v /= c.Std
			}
		}
		row[0], row = float32(v), row[1:]
	}
	return nil
}
