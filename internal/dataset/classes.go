package dataset

import (
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"handoff/internal/fault"
)

// ClassesSetting names, for a message, the setting that declares the classes.
const ClassesSetting = "--classes (in a config, classes under data)"

// ClassSet is a setting that picks classes: `first: 25`, or `classes: [3, "10-19", truck]`.
type ClassSet struct {
	First   *int      `yaml:"first" min:"0"`
	Classes ClassList `yaml:"classes"`
}

// ClassList is a list of class names, class numbers and ranges of numbers.
type ClassList []string

// KeepsSpelling implements yamltree.Spelt.
func (ClassList) KeepsSpelling() {}

// UnmarshalSetting reads a list of numbers and strings, or one of them alone.
func (l *ClassList) UnmarshalSetting(v any) error {
	items, ok := v.([]any)
	if !ok && v != nil {
		items = []any{v}
	}
	*l = make(ClassList, len(items))
	for i, item := range items {
		switch item.(type) {
		case string, int64, bool:
			(*l)[i] = fmt.Sprint(item)
		default:
			return errors.New(`must list class names, numbers or ranges, as in [3, "10-19", truck]`)
		}
	}
	return nil
}

// Validate checks that the classes are given in exactly one way.
func (s ClassSet) Validate() error {
	switch {
	case s.First != nil && s.Classes != nil:
		return fault.Setting("classes", "give first or classes, not both")
	case s.First == nil && s.Classes == nil:
		return fault.Setting("", "say which classes, with first or classes")
	}
	return nil
}

// Resolve returns the indices of the classes, in rising order.
func (s ClassSet) Resolve(info Info) ([]int, error) {
	if err := s.Validate(); err != nil {
		return nil, err
	}
	var picked []int
	if s.First != nil {
		if *s.First > len(info.Classes) && !info.Placeholder {
			return nil, fault.Setting("first", "is %d, but the data has %d classes", *s.First, len(info.Classes))
		}
		for class := range min(*s.First, len(info.Classes)) {
			picked = append(picked, class)
		}
	}
	names := NewClassIndex(info.Classes)
	for i, item := range s.Classes {
		classes, err := names.expand(item)
		if err != nil && !info.Placeholder {
			return nil, fault.Setting("classes", "%v", err)
		}
		if err != nil { // the real names are unknown
			classes = []int{i % len(info.Classes)}
		}
		picked = append(picked, classes...)
	}
	slices.Sort(picked)
	return slices.Compact(picked), nil
}

// ClassIndex finds classes by what people call them.
type ClassIndex struct {
	names    []string
	exact    map[string]int
	folded   map[string]int
	loose    map[string]int // Missing where it could be either of two classes
	numbered bool           // every name is a number, so a number cannot also mean a position
}

// NewClassIndex indexes the given class names.
func NewClassIndex(names []string) ClassIndex {
	x := ClassIndex{names: names, exact: map[string]int{}, folded: map[string]int{}, loose: map[string]int{}, numbered: true}
	for class, name := range slices.Backward(names) {
		key, folded := LabelKey(name), Fold(name)
		x.exact[name], x.folded[folded] = class, class
		if _, taken := x.loose[key]; taken {
			class = Missing
		}
		x.loose[key] = class
		if _, err := strconv.Atoi(name); err != nil {
			x.numbered = false
		}
	}
	return x
}

// Named returns the class with a name, as it is spelt or else in any way that LabelKey allows.
func (x ClassIndex) Named(name string) (int, bool) {
	if class, ok := x.exact[name]; ok {
		return class, true
	}
	if class, ok := x.folded[Fold(name)]; ok {
		return class, true
	}
	key := LabelKey(name)
	if class, ok := x.folded[key]; ok {
		return class, true
	}
	class, ok := x.loose[key]
	return class, ok && class != Missing
}

// Find returns the class with a name, in any letter case, or else the class with that number.
func (x ClassIndex) Find(name string) (int, error) {
	if class, ok := x.Named(name); ok {
		return class, nil
	}
	key := LabelKey(name)
	if class, err := strconv.Atoi(key); err == nil && !x.numbered && x.loose[key] != Missing && class >= 0 && class < len(x.names) {
		return class, nil
	}
	known := Abbreviate(x.names, ", ")
	if !x.numbered {
		known += fmt.Sprintf(" (or 0 to %d)", len(x.names)-1)
	}
	return 0, fmt.Errorf("%q is not a class; the classes are %s", name, known)
}

// expand is Find, for ranges such as 10-19 too.
func (x ClassIndex) expand(item string) ([]int, error) {
	class, err := x.Find(item)
	if err == nil {
		return []int{class}, nil
	}
	from, to, _ := strings.Cut(item, "-")
	low, lowErr := strconv.Atoi(strings.TrimSpace(from))
	high, highErr := strconv.Atoi(strings.TrimSpace(to))
	if lowErr != nil || highErr != nil {
		return nil, err
	}
	if low > high {
		return nil, fmt.Errorf("the range %s runs backwards", item)
	}
	var classes []int
	for number := low; number <= high; number++ {
		if class, err = x.Find(strconv.Itoa(number)); err != nil {
			return nil, fmt.Errorf("in the range %s, %w", item, err)
		}
		classes = append(classes, class)
	}
	return classes, nil
}
