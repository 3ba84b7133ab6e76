package logged

import (
	"math"

	"handoff/internal/deferral"
	"handoff/internal/fault"
	"handoff/internal/format/table"
)

// Shared names the columns of a log that are about the request itself. Any may be empty.
type Shared struct {
	ID       string   `json:"id,omitzero"`
	Text     string   `json:"text,omitzero"`
	Features []string `json:"features,omitempty"` // each holds a number, or a list such as an embedding
}

// Inputs returns what a rule may route on, or nil if there is neither a text nor features.
func (s Shared) Inputs(t *table.Table) (*deferral.Inputs, error) {
	if s.Text == "" && len(s.Features) == 0 {
		return nil, nil
	}
	in := &deferral.Inputs{}
	if s.Text != "" {
		column, err := t.Column(s.Text)
		if err != nil {
			return nil, err
		}
		in.Words = make([][]int32, t.Len())
		for row := range in.Words {
			in.Words[row] = deferral.Words(t.Cell(row, column))
		}
	}
	if len(s.Features) > 0 {
		in.Features = make([][]float32, t.Len())
	}
	for _, name := range s.Features {
		if err := appendFeatures(in.Features, t, name); err != nil {
			return nil, err
		}
	}
	return in, nil
}

func appendFeatures(features [][]float32, t *table.Table, name string) error {
	column, err := t.Column(name)
	if err != nil {
		return err
	}
	isList := table.IsList(t.Cell(0, column))
	for row := range features {
		values := make([]float64, 1)
		if isList {
			values, err = t.Numbers(row, column)
		} else {
			values[0], err = t.Number(row, column)
		}
		if err != nil {
			return err
		}
		for _, v := range values {
			if !(math.Abs(v) <= math.MaxFloat32) {
				return fault.Inputf("%s: a feature is missing or infinite", t.Where(row, column))
			}
			features[row] = append(features[row], float32(v))
		}
		if len(features[row]) != len(features[0]) || len(values) == 0 {
			return fault.Inputf("%s: the list has %d numbers, and must be as long as in the other rows, and not empty", t.Where(row, column), len(values))
		}
	}
	return nil
}

// checkIDs refuses an ID that a file has twice, as its request would count twice, and may be both
// fitted and tested on.
func checkIDs(t *table.Table, name string) error {
	column, err := t.Column(name)
	if err != nil {
		return fault.Under("id", err)
	}
	first := make(map[string]int32, t.Len())
	for row := range t.Len() {
		id := t.Cell(row, column)
		if id == "" {
			return fault.Inputf("%s: the ID is missing", t.Where(row, column))
		}
		if before, repeated := first[id]; repeated {
			return fault.Inputf("%s: the ID %.60q is repeated from %s; a log has one row for each request. "+
				"If another column tells the rows apart, name it with --id-column (data.id)", t.Where(row, column), id, t.Place(int(before)))
		}
		first[id] = int32(row)
	}
	return nil
}
