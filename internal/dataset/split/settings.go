// Package split deals the rows of a data set into train, held-out, calibration and test, and
// applies the subsample, long tail and label noise. Its result holds row IDs and labels alone.
package split

import (
	"errors"
	"fmt"
	"math"
	"slices"

	"handoff/internal/dataset"
	"handoff/internal/fault"
)

// The sizes that apply when the settings give none.
const (
	defaultTest            = 0.2 // when there is no test file
	defaultFromTrain       = 0.1 // for the held-out rows, and again for calibration
	maxDefaultFromTrain    = 10_000
	defaultHoldoutFromTest = 0.5
	defaultCalibrationTest = 0.2
	defaultTailSize        = 50
)

// Settings is the part of the data section that says how to split.
type Settings struct {
	Holdout     *Size       `yaml:"holdout"`
	HoldoutFrom string      `yaml:"holdout_from" enum:"train,test"`
	Calibration *Size       `yaml:"calibration"`
	TrainSize   *Size       `yaml:"train_size"`
	TestSize    *Size       `yaml:"test_size"`
	TestFrom    string      `yaml:"test_from" enum:"test,train"`
	BorrowTest  *Size       `yaml:"borrow_test"`
	LabelNoise  *LabelNoise `yaml:"label_noise"`
	LongTail    *LongTail   `yaml:"long_tail"`
	Corrupt     []string    `yaml:"corrupt" enum:"holdout,test"`

	// HasTargets sets calibration rows aside even if Calibration is absent.
	HasTargets bool `yaml:"-"`
	// NoTraining says that no model is trained, so that the held-out and calibration rows may take the
	// whole training file, as by default they do.
	NoTraining bool `yaml:"-"`
}

// LabelNoise redraws the labels of some classes uniformly over all classes.
type LabelNoise struct {
	dataset.ClassSet
	Rate *float64 `yaml:"rate" min:"0" max:"1"` // the share that is redrawn; all by default
}

// LongTail keeps all rows of the head classes, and a few of each other class.
type LongTail struct {
	dataset.ClassSet
	TailSize *int `yaml:"tail_size" min:"0"`
}

// Size is a number of rows, or a fraction of those that it is taken from.
type Size struct {
	Count    int
	Fraction float64
}

// UnmarshalSetting reads a whole number as a count, and a decimal up to 1 as a fraction.
func (s *Size) UnmarshalSetting(v any) error {
	count, isCount := v.(int64)
	number, isFloat := v.(float64)
	switch {
	case isCount && count >= 0:
		*s = Size{Count: int(count)}
	case isFloat && number >= 0 && number <= 1:
		*s = Size{Fraction: number}
	case isFloat && number > 1 && number <= math.MaxInt32 && number == math.Trunc(number):
		*s = Size{Count: int(number)}
	default:
		return errors.New("must be a count of rows, such as 5000, or a fraction from 0 to 1, such as 0.1")
	}
	return nil
}

// of returns the size as a count, or fallback if it is absent. A fraction is at least one row.
func (s *Size) of(rows, fallback int) int {
	switch {
	case s == nil:
		return fallback
	case s.Fraction > 0:
		return share(s.Fraction, rows)
	}
	return s.Count
}

func share(fraction float64, rows int) int { return max(1, int(math.Round(fraction*float64(rows)))) }

// Sizes is the number of rows in each split, before any long tail. Splitting by unit, or skipping
// images, changes them a little.
type Sizes struct{ Train, Holdout, Calibration, Test int }

// Resolve checks the settings against the data, and returns their canonical form and the sizes
// that they lead to. The spec still lacks its seed and preprocessing.
func (s Settings) Resolve(info dataset.Info) (Spec, Sizes, error) {
	spec := Spec{FromTest: s.HoldoutFrom == "test" || info.TrainRows == 0}
	sizes, err := s.resolveSizes(&spec, info)
	if err != nil && !info.Placeholder {
		return Spec{}, Sizes{}, err
	}
	if spec.Noise, err = s.LabelNoise.resolve(info); err != nil {
		return Spec{}, Sizes{}, fault.Under("label_noise", err)
	}
	if spec.Tail, err = s.LongTail.resolve(info); err != nil {
		return Spec{}, Sizes{}, fault.Under("long_tail", err)
	}
	spec.CorruptHoldout, spec.CorruptTest = slices.Contains(s.Corrupt, "holdout"), slices.Contains(s.Corrupt, "test")
	return spec, sizes, nil
}

func (s Settings) resolveSizes(spec *Spec, info dataset.Info) (Sizes, error) {
	train, test := info.TrainRows, info.TestRows
	if s.TestFrom == "train" {
		test = 0
	}
	switch {
	case train == 0 && s.TestFrom == "train":
		return Sizes{}, fault.Setting("test_from", "must be test, as the data has no training rows")
	case test == 0 && s.TestFrom == "test":
		return Sizes{}, fault.Setting("test_from", "must be train, as the data has no test file")
	case train == 0 && s.HoldoutFrom == "train":
		return Sizes{}, fault.Setting("holdout_from", "must be test, as the data has no training rows")
	case test > 0 && s.TestSize != nil:
		return Sizes{}, fault.Setting("test_size", "is for data without test rows of its own, and this has %d; to draw them from the training file, set test_from: train", test)
	case test == 0:
		spec.Test = s.TestSize.of(train, share(defaultTest, train))
		if spec.Test == 0 || spec.Test >= train {
			return Sizes{}, fault.Setting("test_size", "is %d rows, and must be above 0 and below the %d that the data has", spec.Test, train)
		}
		train, test = train-spec.Test, spec.Test
	}
	if spec.Borrow = s.BorrowTest.of(test, 0); spec.Borrow >= test {
		return Sizes{}, fault.Setting("borrow_test", "is %d rows, and there are only %d test rows", spec.Borrow, test)
	}

	// The pool is what the held-out and calibration rows are taken from, and room is how many of
	// them it can give. Fractions of a file's rows stay fractions of the whole file.
	pool, room, name := info.TrainRows, train-1, fmt.Sprintf("%d training rows", train)
	holdout := min(share(defaultFromTrain, pool), maxDefaultFromTrain)
	calibration := holdout
	switch {
	case spec.FromTest && spec.Borrow > 0:
		pool, room, name = spec.Borrow, spec.Borrow, fmt.Sprintf("%d borrowed test rows", spec.Borrow)
		holdout, calibration = share(defaultFromTrain, pool), share(defaultFromTrain, pool)
	case spec.FromTest:
		pool, room, name = test, test-1, fmt.Sprintf("%d test rows", test)
		holdout, calibration = share(defaultHoldoutFromTest, pool), share(defaultCalibrationTest, pool)
	case s.NoTraining:
		spec.NoTrain, room, calibration = true, train, train-s.Holdout.of(pool, (train+1)/2)
	}
	if !s.HasTargets {
		calibration = 0
	}
	if spec.NoTrain {
		holdout = max(train-s.Calibration.of(pool, calibration), 0)
	}
	spec.Holdout, spec.Calibration = s.Holdout.of(pool, holdout), s.Calibration.of(pool, calibration)
	if spec.Holdout > room {
		return Sizes{}, fault.Setting("holdout", "a held-out set of %d rows is too large for the data, which has %s", spec.Holdout, name)
	}
	if spec.Calibration > room-spec.Holdout {
		return Sizes{}, fault.Setting("calibration", "%d calibration rows and %d held-out rows are too many for the data, which has %s",
			spec.Calibration, spec.Holdout, name)
	}

	sizes := Sizes{Train: train + spec.Borrow, Holdout: spec.Holdout, Calibration: spec.Calibration, Test: test - spec.Borrow}
	if spec.FromTest && spec.Borrow == 0 {
		sizes.Test -= spec.Holdout + spec.Calibration
	} else {
		sizes.Train -= spec.Holdout + spec.Calibration
	}
	switch kept := s.TrainSize.of(sizes.Train, sizes.Train); {
	case kept == sizes.Train:
	case kept == 0 || kept > sizes.Train:
		return Sizes{}, fault.Setting("train_size", "is %d rows, and must be from 1 to the %d that the other splits leave", kept, sizes.Train)
	default:
		spec.Train, sizes.Train = kept, kept
	}
	return sizes, nil
}

func (n *LabelNoise) resolve(info dataset.Info) (*Noise, error) {
	if n == nil {
		return nil, nil
	}
	classes, err := n.Resolve(info)
	rate := 1.0
	if n.Rate != nil {
		rate = *n.Rate
	}
	if err != nil || len(classes) == 0 || rate == 0 {
		return nil, err
	}
	return &Noise{Classes: classes, Rate: rate}, nil
}

func (t *LongTail) resolve(info dataset.Info) (*Tail, error) {
	if t == nil {
		return nil, nil
	}
	if len(info.Tasks) > 1 {
		return nil, fault.Setting("", "needs data with one task, and this has %d", len(info.Tasks))
	}
	head, err := t.Resolve(info)
	if err != nil || len(head) == len(info.Classes) {
		return nil, err
	}
	tail := &Tail{Head: head, Size: defaultTailSize}
	if t.TailSize != nil {
		tail.Size = *t.TailSize
	}
	return tail, nil
}
