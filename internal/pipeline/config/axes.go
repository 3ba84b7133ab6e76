package config

import (
	"fmt"
	"slices"
	"strings"

	"handoff/internal/pipeline/yamltree"
)

// caseKey is the column that holds a case's name.
const caseKey = "case"

// axis is one dimension of a sweep: the cases, or one key of the grid.
type axis struct {
	key     string
	at      yamltree.Position
	choices []choice
}

// choice is one case, or one value of a key.
type choice struct {
	value   string // in the axis's column
	label   string // in the point's name
	changes []yamltree.Entry
}

func readAxes(h header) ([]axis, error) {
	var axes []axis
	if !h.Cases.IsNull() {
		cases, err := readCases(h.Cases)
		if err != nil {
			return nil, err
		}
		axes = append(axes, cases)
	}
	if !h.Grid.IsNull() && h.Grid.Kind != yamltree.Map {
		return nil, h.Grid.Errorf("sweep", "needs dotted keys, each with a list of values, such as train.lr: [0.1, 0.01]")
	}
	for _, e := range dotted(h.Grid) {
		a, err := readGridKey(e)
		if err != nil {
			return nil, err
		}
		axes = append(axes, a)
	}
	return axes, checkAxes(axes)
}

func readGridKey(e yamltree.Entry) (axis, error) {
	a := axis{key: e.Key, at: e.Position}
	if len(e.Node.Items) == 0 {
		return a, e.Errorf("sweep", "%s needs a list of one or more values, such as [1, 2]", e.Key)
	}
	for _, item := range e.Node.Items {
		change := yamltree.Entry{Position: item.Position, Key: e.Key, Node: item}
		a.choices = append(a.choices, choice{item.Label(), e.Key + "=" + item.Label(), []yamltree.Entry{change}})
	}
	return a, nil
}

func readCases(list *yamltree.Node) (axis, error) {
	const form = "needs a list such as - {name: deep, models.large.arch: resnet14}"
	a := axis{key: caseKey, at: list.Position}
	if len(list.Items) == 0 {
		return a, list.Errorf("cases", form)
	}
	for i, item := range list.Items {
		if item.Kind != yamltree.Map {
			return a, item.Errorf("cases", form)
		}
		name := fmt.Sprint("case-", i+1)
		if given := item.Get("name"); !given.IsNull() {
			name = given.Label()
		}
		a.choices = append(a.choices, choice{name, name, dotted(item.Without("name"))})
	}
	return a, nil
}

// dotted spells the entries of a map with dotted keys, so that {train: {lr: 1}} changes train.lr and
// leaves the rest of train alone. The value of a key that has a dot already is taken whole.
func dotted(m *yamltree.Node) []yamltree.Entry {
	var entries []yamltree.Entry
	var walk func(prefix string, m *yamltree.Node)
	walk = func(prefix string, m *yamltree.Node) {
		for _, e := range m.Entries {
			nested := len(e.Node.Entries) > 0 && !strings.Contains(e.Key, ".")
			if e.Key = prefix + e.Key; nested {
				walk(e.Key+".", e.Node)
			} else {
				entries = append(entries, e)
			}
		}
	}
	if m != nil {
		walk("", m)
	}
	return entries
}

// checkAxes refuses points that cannot be told apart, and settings that a later axis would undo.
func checkAxes(axes []axis) error {
	for i, a := range axes {
		seen := map[string]bool{}
		for _, c := range a.choices {
			if seen[c.value] {
				return a.at.Errorf(a.key, "%s is listed twice", c.value)
			}
			seen[c.value] = true
			for _, e := range c.changes {
				if isHeaderKey(e.Key) {
					return e.Errorf(e.Key, "holds for the whole sweep, and cannot vary within it")
				}
				undoes := func(later axis) bool { return within(e.Key, later.key) }
				if k := slices.IndexFunc(axes[i+1:], undoes); k >= 0 {
					later := axes[i+1+k]
					return e.Errorf(e.Key, "has no effect, because %s is swept after it (%s)", later.key, later.at)
				}
			}
		}
	}
	return nil
}

// within reports whether the dotted key is section, or lies under it.
func within(key, section string) bool { return key == section || strings.HasPrefix(key, section+".") }
