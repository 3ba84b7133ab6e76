package dataset

import (
	"slices"
	"strings"
	"testing"

	"handoff/internal/fault"
)

func TestClassSet(t *testing.T) {
	named := Info{Classes: []string{"ant", "bee", "T-shirt", "dog", "eel"}}
	numbered := Info{Classes: []string{"1", "10", "2"}}
	for _, c := range []struct {
		info    Info
		items   []any
		want    []int
		problem string
	}{
		{named, []any{int64(4), "0-1", "t-shirt", " BEE"}, []int{0, 1, 2, 4}, ""},
		{numbered, []any{"1-2"}, []int{0, 2}, ""},
		{numbered, []any{int64(0)}, nil, `"0" is not a class`},
		{named, []any{"3-5"}, nil, `in the range 3-5, "5" is not a class`},
		{named, []any{"3-1"}, nil, "backwards"},
		{named, []any{"cow"}, nil, "the classes are ant, bee"},
	} {
		var set ClassSet
		if err := set.Classes.UnmarshalSetting(c.items); err != nil {
			t.Fatal(err)
		}
		got, err := set.Resolve(c.info)
		if !slices.Equal(got, c.want) || c.problem != "" && (!fault.IsInput(err) || !strings.Contains(err.Error(), c.problem)) {
			t.Errorf("%v: got %v, %v", c.items, got, err)
		}
	}
	if got, _ := (ClassSet{First: new(2)}).Resolve(named); !slices.Equal(got, []int{0, 1}) {
		t.Errorf("the first 2 classes are %v", got)
	}
}

func TestLabelKey(t *testing.T) {
	for label, want := range map[string]string{
		" Hate  Speech ": "hate speech", "3.0": "3", "3,00": "3", "3.000000000000000000e+00": "3", "-1.0": "-1",
		"3.5": "3.5", "12e3": "12e3", "e\u0301": "é",
	} {
		if got := LabelKey(label); got != want {
			t.Errorf("%q gives %q, want %q", label, got, want)
		}
	}
}

func TestSpecialist(t *testing.T) {
	info := Info{Classes: []string{"a", "b"}, Tasks: []string{""}}
	var train Split
	for row := range int32(4000) {
		train.Rows, train.Labels = append(train.Rows, row), append(train.Labels, row%2)
	}
	var smaller []int32
	for _, share := range []float64{0, 0.1, 0.5, 1} {
		spec, err := (&Specialist{First: new(1), KeepOthers: share}).Resolve(info)
		if err != nil || (spec == nil) != (share == 1) {
			t.Fatalf("share %v: got %v, %v", share, spec, err)
		}
		kept := spec.Apply(0, train)
		others := kept.Filter(func(i int) bool { return kept.Labels[i] == 1 })
		if off := float64(others.Len()) - 2000*share; kept.Len()-others.Len() != 2000 || max(off, -off) > 90 { // 4 standard deviations
			t.Errorf("share %v keeps %d rows, %d of them others", share, kept.Len(), others.Len())
		}
		if slices.ContainsFunc(smaller, func(row int32) bool { return !slices.Contains(others.Rows, row) }) {
			t.Errorf("share %v drops rows that a smaller one keeps", share)
		}
		smaller = others.Rows
	}
}
