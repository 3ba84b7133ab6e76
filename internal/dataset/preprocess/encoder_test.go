package preprocess

import (
	"slices"
	"strings"
	"testing"

	"handoff/internal/dataset"
	"handoff/internal/format/table"
)

func encode(d Description, csv string) (*dataset.Table, error) {
	d.Version = Version
	e, err := d.Encoder()
	if err != nil {
		return nil, err
	}
	t, err := table.Read("rows.csv", strings.NewReader(csv), table.Options{})
	if err != nil {
		return nil, err
	}
	records, err := d.Records(t, nil)
	size := len(records) * d.Input.RowLen()
	into := &dataset.Table{Features: slices.Repeat([]float32{9}, size), Tokens: slices.Repeat([]int32{9}, size)}
	for row := 0; row < len(records) && err == nil; row++ {
		err = e.Record(into, row, records[row])
	}
	return into, err
}

func patients() Description {
	return Description{Input: dataset.Input{Kind: dataset.Features, Features: 5}, Columns: []Column{
		{Name: "age", Mean: 40, Std: 10}, {Name: "plan", Categorical: true, Values: []string{"", "basic", "gold"}}, {Name: "constant", Mean: 7},
	}}
}

func TestFeaturesAreStandardisedAndOneHot(t *testing.T) {
	const rows = "plan,constant,age\nGold,7,60\n,8,\nsilver,7,35\n"
	unscaled := patients()
	unscaled.Unscaled = true
	for _, c := range []struct {
		d    Description
		want []float32
	}{
		{patients(), []float32{2, 0, 0, 1, 0 /**/, 0, 1, 0, 0, 1 /**/, -0.5, 0, 0, 0, 0}},
		{unscaled, []float32{60, 0, 0, 1, 7 /**/, 40, 1, 0, 0, 8 /**/, 35, 0, 0, 0, 7}},
	} {
		if got, err := encode(c.d, rows); err != nil || !slices.Equal(got.Features, c.want) {
			t.Errorf("got %v (%v), want %v", got, err, c.want)
		}
	}
}

func TestTextIsCutAndPadded(t *testing.T) {
	d := Description{Input: dataset.Input{Kind: dataset.Tokens, Length: 3, Vocabulary: 4}, Text: "text", Words: []string{"the", "cat"}}
	want := []int32{2, dataset.UnknownToken, 3, 3, dataset.PaddingToken, dataset.PaddingToken}
	if got, err := encode(d, "id,text\n1,The grey cat sat\n2,cat\n"); err != nil || !slices.Equal(got.Tokens, want) {
		t.Errorf("got %v (%v), want %v", got, err, want)
	}
}

func TestBadRowsAndDescriptionsAreRefused(t *testing.T) {
	short := patients()
	short.Input.Features = 4
	for says, c := range map[string]struct {
		d   Description
		row string
	}{
		`"old" is not a number`:   {patients(), "old,gold,7"},
		"too large for a feature": {patients(), "1e39,gold,7"},
		"does not fit":            {short, "1,gold,7"},
	} {
		if _, err := encode(c.d, "age,plan,constant\n"+c.row+"\n"); err == nil || !strings.Contains(err.Error(), says) {
			t.Errorf("got %v, want %q", err, says)
		}
	}
}
