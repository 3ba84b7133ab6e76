package dataset

import (
	"slices"

	"handoff/internal/fault"
	"handoff/internal/rng"
)

// Specialist is the setting that trains a model on some classes and a share of the other rows.
type Specialist struct {
	First      *int      `yaml:"first" min:"0"`
	Classes    ClassList `yaml:"classes"`
	KeepOthers float64   `yaml:"keep_others" min:"0" max:"1"`
}

// Validate checks that the classes are given in exactly one way.
func (s Specialist) Validate() error { return ClassSet{s.First, s.Classes}.Validate() }

// Resolve returns the setting's canonical form, which is nil if the setting is absent or keeps
// every row: such a model is then the same job as a plain one.
func (s *Specialist) Resolve(info Info) (*SpecialistSpec, error) {
	if s == nil {
		return nil, nil
	}
	classes, err := ClassSet{s.First, s.Classes}.Resolve(info)
	switch {
	case err != nil:
		return nil, err
	case len(info.Tasks) > 1:
		return nil, fault.Setting("", "needs data with one task, and this has %d", len(info.Tasks))
	case len(classes) == 0 && s.KeepOthers == 0:
		return nil, fault.Setting("", "has no classes and keeps no other rows, which leaves nothing to train on")
	case len(classes) == len(info.Classes) || s.KeepOthers == 1:
		return nil, nil
	}
	return &SpecialistSpec{Classes: classes, KeepOthers: s.KeepOthers}, nil
}

// SpecialistSpec is a specialist as a job's spec holds it.
type SpecialistSpec struct {
	Classes    []int   `json:"classes"`
	KeepOthers float64 `json:"keep_others,omitzero"`
}

// Apply returns the training rows that the specialist sees; a nil specialist sees them all.
// A larger share keeps all the rows that a smaller one does.
func (s *SpecialistSpec) Apply(seed int64, train Split) Split {
	if s == nil {
		return train
	}
	draws := rng.New(seed, "specialist")
	return train.Filter(func(i int) bool {
		_, own := slices.BinarySearch(s.Classes, int(train.Labels[i]))
		return own || draws.Float(uint64(train.Rows[i])) < s.KeepOthers
	})
}
