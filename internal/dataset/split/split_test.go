package split

import (
	"math"
	"slices"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"handoff/internal/dataset"
	"handoff/internal/fault"
)

// rows returns labels in ten classes that take turns.
func rows(train, test int) *Labels {
	l := &Labels{Info: dataset.Info{Classes: strings.Split("abcdefghij", ""), Tasks: []string{""}, TrainRows: train, TestRows: test}}
	for row := range train + test {
		l.Clean = append(l.Clean, int32(row%10))
	}
	return l
}

func apply(t *testing.T, s Settings, l *Labels, seed int64) *dataset.Data {
	t.Helper()
	spec, _, err := s.Resolve(l.Info)
	if err != nil {
		t.Fatal(err)
	}
	spec.Seed = seed
	d, err := spec.Apply(l, nil)
	if err != nil {
		t.Fatal(err)
	}
	return d
}

func first(n int) dataset.ClassSet { return dataset.ClassSet{First: &n} }

func TestSplitsPartitionTheRows(t *testing.T) {
	size := rapid.Ptr(rapid.OneOf(
		rapid.Map(rapid.IntRange(0, 20), func(n int) Size { return Size{Count: n} }),
		rapid.Map(rapid.Float64Range(0, 0.6), func(f float64) Size { return Size{Fraction: f} }),
	), true)
	rapid.Check(t, func(t *rapid.T) {
		shape := rapid.SampledFrom([][2]int{{100, 40}, {100, 0}, {0, 40}}).Draw(t, "files")
		l := rows(shape[0], shape[1])
		s := Settings{
			Holdout: size.Draw(t, "holdout"), Calibration: size.Draw(t, "calibration"), HasTargets: rapid.Bool().Draw(t, "targets"),
			HoldoutFrom: rapid.SampledFrom([]string{"", "test"}).Draw(t, "from"),
		}
		if shape[0] > 0 {
			s.BorrowTest = size.Draw(t, "borrow")
		}
		spec, sizes, err := s.Resolve(l.Info)
		if fault.IsInput(err) {
			t.Skip()
		}
		spec.Seed = rapid.Int64().Draw(t, "seed")
		d, err := spec.Apply(l, nil)
		if err != nil {
			t.Fatal(err)
		}
		if got := (Sizes{d.Train.Len(), d.Holdout.Len(), d.Calibration.Len(), d.Test.Len()}); got != sizes {
			t.Fatalf("sizes %v, planned %v", got, sizes)
		}
		all := slices.Sorted(slices.Values(slices.Concat(d.Train.Rows, d.Holdout.Rows, d.Calibration.Rows, d.Test.Rows)))
		if len(all) != l.Info.Rows() || len(slices.Compact(all)) != l.Info.Rows() || !slices.IsSorted(d.Test.Rows) {
			t.Fatalf("the splits are no partition: %+v", d)
		}
		for _, row := range slices.Concat(d.Holdout.Rows, d.Calibration.Rows) {
			if shape[1] > 0 && spec.FromTest != (int(row) >= shape[0]) {
				t.Fatalf("row %d is from the wrong file", row)
			}
		}
	})
}

func contained(part, whole []int32) bool {
	return len(part) > 0 && !slices.ContainsFunc(part, func(row int32) bool { return !slices.Contains(whole, row) })
}

func TestSettingsLeaveOtherDrawsAlone(t *testing.T) {
	l := rows(1000, 100)
	base := Settings{Holdout: &Size{Count: 100}, Calibration: &Size{Count: 50}, LabelNoise: &LabelNoise{ClassSet: first(2)}}
	want := apply(t, base, l, 1)
	with := func(change func(*Settings)) *dataset.Data {
		s := base
		change(&s)
		return apply(t, s, l, 1)
	}
	if got := with(func(s *Settings) { s.Holdout = &Size{Count: 200} }); !contained(want.Holdout.Rows, got.Holdout.Rows) ||
		!slices.Equal(got.Calibration.Rows, want.Calibration.Rows) {
		t.Error("a larger held-out set redrew rows")
	}
	got := with(func(s *Settings) {
		s.Calibration, s.TrainSize, s.LabelNoise = nil, &Size{Count: 300}, &LabelNoise{ClassSet: first(5)}
	})
	if !slices.Equal(got.Holdout.Rows, want.Holdout.Rows) {
		t.Error("other settings changed the held-out rows")
	}
	for i, row := range got.Train.Rows {
		if at, found := slices.BinarySearch(want.Train.Rows, row); found && row%10 < 2 && got.Train.Labels[i] != want.Train.Labels[at] {
			t.Fatalf("row %d has other noise", row)
		}
	}
	small, large := with(func(s *Settings) { s.TrainSize = &Size{Count: 100} }), with(func(s *Settings) { s.TrainSize = &Size{Fraction: 0.5} })
	if small.Train.Len() != 100 || large.Train.Len() != 425 || !contained(small.Train.Rows, large.Train.Rows) {
		t.Error("subsamples are not nested")
	}
	if slices.Equal(apply(t, base, l, 2).Holdout.Rows, want.Holdout.Rows) {
		t.Error("the seed changes nothing")
	}
}

func TestLabelNoiseIsUniformOverAllClasses(t *testing.T) {
	d := apply(t, Settings{LabelNoise: &LabelNoise{ClassSet: first(3)}}, rows(20_000, 1000), 0)
	counts, noisy := make([]float64, 10), 0.0
	for i, label := range d.Train.Labels {
		switch truth := d.Train.Truth[i]; {
		case truth != d.Train.Rows[i]%10, truth >= 3 && label != truth:
			t.Fatalf("row %d has truth %d and label %d", d.Train.Rows[i], truth, label)
		case truth < 3:
			counts[label]++
			noisy++
		}
	}
	for class, n := range counts {
		if !(math.Abs(n-noisy/10) < 4*math.Sqrt(noisy*0.09)) {
			t.Errorf("class %d has %v of %v redrawn labels", class, n, noisy)
		}
	}
	if !slices.Equal(d.Holdout.Labels, d.Holdout.Truth) || !slices.Equal(d.Test.Labels, d.Test.Truth) {
		t.Error("noise reached the evaluation")
	}
}

func TestLongTail(t *testing.T) {
	count := func(s dataset.Split, class int32) int {
		return s.Filter(func(i int) bool { return s.Truth[i] == class }).Len()
	}
	s := Settings{Holdout: &Size{}, LongTail: &LongTail{ClassSet: first(4), TailSize: new(20)}}
	d := apply(t, s, rows(1000, 500), 0)
	if count(d.Train, 3) != 100 || count(d.Train, 4) != 20 || d.Test.Len() != 500 {
		t.Errorf("got %d head rows, %d tail rows and %d test rows", count(d.Train, 3), count(d.Train, 4), d.Test.Len())
	}
	s.Corrupt, s.LabelNoise = []string{"test"}, &LabelNoise{ClassSet: first(1)}
	if d = apply(t, s, rows(1000, 500), 0); count(d.Test, 3) != 50 || count(d.Test, 4) != 10 || slices.Equal(d.Test.Labels, d.Test.Truth) {
		t.Errorf("the corrupted test rows have %d head and %d tail rows", count(d.Test, 3), count(d.Test, 4))
	}
}

func TestNoUnitIsInTwoSplits(t *testing.T) {
	l := rows(1000, 0)
	for row := range 1000 {
		l.Units = append(l.Units, int32(row*row%331))
	}
	d := apply(t, Settings{HasTargets: true}, l, 0)
	home := map[int32]string{}
	for name, s := range d.Splits() {
		if s.Len() < 100 {
			t.Errorf("%s has %d rows", name, s.Len())
		}
		for _, unit := range s.Units {
			if other, seen := home[unit]; seen && other != name {
				t.Fatalf("unit %d is in %s and %s", unit, name, other)
			}
			home[unit] = name
		}
	}
	l.Units = make([]int32, 1000)
	spec, _, _ := Settings{}.Resolve(l.Info)
	if _, err := spec.Apply(l, nil); !fault.IsInput(err) {
		t.Errorf("a single unit gives %v", err)
	}
}
