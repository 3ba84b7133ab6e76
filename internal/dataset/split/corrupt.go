package split

import (
	"math"
	"slices"

	"handoff/internal/dataset"
	"handoff/internal/rng"
)

// Noise redraws a share of the labels of some classes, uniformly over all classes.
type Noise struct {
	Classes []int   `json:"classes"`
	Rate    float64 `json:"rate"`
}

// Tail keeps Size training rows of each class that is not in the head.
type Tail struct {
	Head []int `json:"head"`
	Size int   `json:"size"`
}

// corrupt thins the tail by the clean labels, and then puts the noisy labels in place.
func (s Spec) corrupt(d *dataset.Data, noisy []int32) {
	targets := []*dataset.Split{&d.Train}
	if s.CorruptHoldout {
		targets = append(targets, &d.Holdout)
	}
	if s.CorruptTest {
		targets = append(targets, &d.Calibration, &d.Test)
	}
	classes, tasks := len(d.Info.Classes), len(d.Info.Tasks)
	shares := s.Tail.shares(d.Train, classes)
	for _, split := range targets {
		if s.Tail != nil {
			*split = thin(s.Seed, *split, shares)
		}
		chosen, redrawn := rng.New(s.Seed, "label noise/rows"), rng.New(s.Seed, "label noise/labels")
		for i, truth := range split.Truth {
			id := uint64(int(split.Rows[i/tasks])*tasks + i%tasks)
			if noisy != nil && noisy[id] != dataset.Missing && truth != dataset.Missing {
				split.Labels[i] = noisy[id]
			}
			if s.Noise != nil && contains(s.Noise.Classes, truth) && chosen.Float(id) < s.Noise.Rate {
				split.Labels[i] = int32(redrawn.Float(id) * float64(classes))
			}
		}
	}
}

func contains(sorted []int, class int32) bool {
	_, found := slices.BinarySearch(sorted, int(class))
	return found
}

// shares returns the part of each class that the training rows keep.
func (t *Tail) shares(train dataset.Split, classes int) []float64 {
	if t == nil {
		return nil
	}
	shares := make([]float64, classes)
	for class, rows := range byClass(train, classes) {
		shares[class] = 1
		if !contains(t.Head, int32(class)) && len(rows) > t.Size {
			shares[class] = float64(t.Size) / float64(len(rows))
		}
	}
	return shares
}

func thin(seed int64, s dataset.Split, shares []float64) dataset.Split {
	dropped := map[int32]bool{}
	for class, rows := range byClass(s, len(shares)) {
		keep := int(math.Round(shares[class] * float64(len(rows))))
		_, rest := dealer{seed: seed}.draw("long tail", rows, keep)
		for _, row := range rest {
			dropped[row] = true
		}
	}
	return s.Filter(func(i int) bool { return !dropped[s.Rows[i]] })
}

func byClass(s dataset.Split, classes int) [][]int32 {
	rows := make([][]int32, classes)
	for i, class := range s.Truth {
		if class != dataset.Missing {
			rows[class] = append(rows[class], s.Rows[i])
		}
	}
	return rows
}
