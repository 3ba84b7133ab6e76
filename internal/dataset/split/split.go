package split

import (
	"cmp"
	"slices"

	"handoff/internal/dataset"
	"handoff/internal/dataset/preprocess"
	"handoff/internal/fault"
	"handoff/internal/rng"
)

// Spec is the settings of a split job. Sizes are numbers of rows.
type Spec struct {
	Seed        int64 `json:"seed"`
	Test        int   `json:"test,omitzero"`   // drawn from the training file, in place of any test file
	Borrow      int   `json:"borrow,omitzero"` // test rows that are given up to the other splits
	FromTest    bool  `json:"from_test,omitzero"`
	Holdout     int   `json:"holdout,omitzero"`
	Calibration int   `json:"calibration,omitzero"`
	Train       int   `json:"train,omitzero"`    // 0 keeps all the rest
	NoTrain     bool  `json:"no_train,omitzero"` // the rest may be no rows at all

	Noise          *Noise `json:"noise,omitzero"`
	Tail           *Tail  `json:"tail,omitzero"`
	CorruptHoldout bool   `json:"corrupt_holdout,omitzero"`
	CorruptTest    bool   `json:"corrupt_test,omitzero"` // and calibration, which must be like it

	Preprocess preprocess.Description `json:"preprocess"` // not yet fitted
}

// Kind implements job.Spec.
func (Spec) Kind() (string, int) { return "split", 1 }

// Apply splits the rows. Those in skipped take part in the draws and are then dropped, so that
// mending an image leaves the other rows where they were.
func (s Spec) Apply(labels *Labels, skipped []int32) (*dataset.Data, error) {
	info := labels.Info
	all := dataset.Split{Rows: make([]int32, info.Rows()), Labels: labels.Clean, Truth: labels.Clean, Units: labels.Units}
	for i := range all.Rows {
		all.Rows[i] = int32(i)
	}
	d := &dataset.Data{Info: info, Seed: s.Seed}
	for into, rows := range s.deal(d, all) {
		rows = slices.Sorted(slices.Values(rows))
		*into = all.Select(slices.DeleteFunc(rows, func(row int32) bool {
			_, found := slices.BinarySearch(skipped, row)
			return found
		}))
	}
	s.corrupt(d, labels.Noisy)

	wanted := map[string]bool{"train": info.TrainRows > 0 && !s.NoTrain, "holdout": s.Holdout > 0, "calibration": s.Calibration > 0, "test": true}
	for _, name := range []string{"train", "holdout", "calibration", "test"} {
		if wanted[name] && d.Splits()[name].Len() == 0 {
			return nil, fault.Inputf("no rows are left for the %s split; look at data.split_by, data.long_tail and the sizes of the other splits", name)
		}
	}
	return d, nil
}

// deal returns the rows of each of d's splits.
func (s Spec) deal(d *dataset.Data, all dataset.Split) map[*dataset.Split][]int32 {
	dealer := dealer{seed: s.Seed, units: all.Units}
	train, test := all.Rows[:d.Info.TrainRows], all.Rows[d.Info.TrainRows:]
	if s.Test > 0 {
		test, train = dealer.draw("split/test", train, s.Test)
	}
	borrowed, test := dealer.draw("split/borrow", test, s.Borrow)
	pool := &train
	if s.FromTest && s.Borrow > 0 {
		pool = &borrowed
	} else if s.FromTest {
		pool = &test
	}
	// The two come from opposite ends of one order, so that the size of either leaves the other alone.
	holdout, rest := dealer.draw("split/holdout", *pool, s.Holdout)
	rest = dealer.shuffled("split/holdout", rest)
	slices.Reverse(rest)
	calibration, rest := dealer.cut(rest, s.Calibration)
	*pool = rest

	train = slices.Concat(train, borrowed)
	if s.Train > 0 {
		dealer.units = nil // the subsample is of rows
		train, _ = dealer.draw("split/train", train, s.Train)
	}
	return map[*dataset.Split][]int32{&d.Train: train, &d.Holdout: holdout, &d.Calibration: calibration, &d.Test: test}
}

// dealer draws rows at random, and never parts the rows of a unit.
type dealer struct {
	seed  int64
	units []int32 // by row; nil makes each row a unit
}

func (d dealer) unit(row int32) int32 {
	if d.units == nil {
		return row
	}
	return d.units[row]
}

// shuffled orders rows by a draw for each unit. So the order of two rows never depends on which
// others there are, and a larger draw holds a smaller one.
func (d dealer) shuffled(purpose string, rows []int32) []int32 {
	draws := rng.New(d.seed, purpose)
	order := slices.Clone(rows)
	slices.SortFunc(order, func(a, b int32) int {
		return cmp.Or(cmp.Compare(draws.At(uint64(d.unit(a))), draws.At(uint64(d.unit(b)))), cmp.Compare(a, b))
	})
	return order
}

// cut takes the first count rows, and as many more as complete the last unit.
func (d dealer) cut(order []int32, count int) (taken, rest []int32) {
	count = min(count, len(order))
	for count > 0 && count < len(order) && d.unit(order[count]) == d.unit(order[count-1]) {
		count++
	}
	return order[:count:count], order[count:]
}

func (d dealer) draw(purpose string, rows []int32, count int) (taken, rest []int32) {
	if count == 0 {
		return nil, rows
	}
	return d.cut(d.shuffled(purpose, rows), count)
}
