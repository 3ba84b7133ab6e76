package config

import (
	"os"
	"slices"
	"strings"

	"handoff/internal/pipeline/yamltree"
)

// override applies --set arguments. They win over the grid and the cases too. It also returns
// the changes that it made.
func override(root *yamltree.Node, args []string) (*yamltree.Node, []yamltree.Entry, error) {
	var changes []yamltree.Entry
	dir, err := os.Getwd()
	if err != nil {
		return nil, nil, err
	}
	for _, arg := range args {
		e, err := yamltree.ParseAssignment("--set", arg, dir)
		if err != nil {
			return nil, nil, err
		}
		if key, ok := strings.CutPrefix(e.Key, "sweep."); ok {
			e.Key = key
			root = setAxis(root, e)
			continue
		}
		if root, err = withOverride(root, e); err != nil {
			return nil, nil, err
		}
		if root, err = pinGrid(root, e); err != nil {
			return nil, nil, err
		}
		root, changes = pinCases(root, e), append(changes, e)
	}
	return root, changes, nil
}

// setAxis replaces, adds or, given no value, removes one key of the grid.
func setAxis(root *yamltree.Node, e yamltree.Entry) *yamltree.Node {
	grid := &yamltree.Node{Position: e.Position, Kind: yamltree.Map, Entries: dotted(root.Get("sweep"))}
	if e.Node.IsNull() {
		grid = grid.Without(e.Key)
	} else {
		grid = grid.Put(e)
	}
	return root.Put(yamltree.Entry{Position: e.Position, Key: "sweep", Node: grid})
}

// pinGrid keeps the grid from undoing an override.
func pinGrid(root *yamltree.Node, e yamltree.Entry) (*yamltree.Node, error) {
	for _, swept := range dotted(root.Get("sweep")) {
		values := &yamltree.Node{Position: e.Position, Kind: yamltree.List}
		switch {
		case swept.Key == e.Key:
			values.Items = []*yamltree.Node{e.Node}
		case within(e.Key, swept.Key): // each swept value takes the change
			change := yamltree.Entry{Position: e.Position, Key: e.Key[len(swept.Key)+1:], Node: e.Node}
			for _, item := range swept.Node.Items {
				changed, err := item.With(change)
				if err != nil {
					return nil, e.Errorf(e.Key, "is not a setting of %s, a swept value of %s", item.Inline(), swept.Key)
				}
				values.Items = append(values.Items, changed)
			}
		case within(swept.Key, e.Key) && e.Node.IsNull(): // the key goes with its section
			values = e.Node
		case within(swept.Key, e.Key):
			given := e.Node.Get(strings.Split(swept.Key[len(e.Key)+1:], ".")...)
			if given == nil {
				continue
			}
			values.Items = []*yamltree.Node{given}
		default:
			continue
		}
		root = setAxis(root, yamltree.Entry{Position: e.Position, Key: swept.Key, Node: values})
	}
	return root, nil
}

// pinCases keeps the cases from undoing an override.
func pinCases(root *yamltree.Node, e yamltree.Entry) *yamltree.Node {
	cases := root.Get("cases")
	if isHeaderKey(e.Key) || cases == nil {
		return root
	}
	pinned := *cases
	pinned.Items = slices.Clone(cases.Items)
	for i, item := range cases.Items {
		changes := dotted(item)
		if slices.ContainsFunc(changes, func(c yamltree.Entry) bool { return within(c.Key, e.Key) || within(e.Key, c.Key) }) {
			kept := slices.DeleteFunc(changes, func(c yamltree.Entry) bool { return within(c.Key, e.Key) })
			pinned.Items[i] = &yamltree.Node{Position: item.Position, Kind: yamltree.Map, Entries: append(kept, e)}
		}
	}
	return root.Put(yamltree.Entry{Position: cases.Position, Key: "cases", Node: &pinned})
}

// checkChangedModels refuses an override or a swept key under a model that the file lacks and that
// nothing mentions: its name is misspelt, and it would make a new model that no job uses.
func checkChangedModels(root *yamltree.Node, changes []yamltree.Entry, axes []axis) error {
	for _, a := range axes {
		for _, c := range a.choices {
			changes = append(changes, c.changes...)
		}
	}
	mentioned := map[string]bool{}
	for _, e := range slices.Concat(changes, dotted(root.Without(headerKeys...))) {
		for _, value := range append(slices.Clone(e.Node.Items), e.Node) {
			mentioned[value.Text] = true
		}
	}
	for _, e := range changes {
		if err := checkModelKey(root, e, mentioned); err != nil {
			return err
		}
	}
	return nil
}

func checkModelKey(root *yamltree.Node, e yamltree.Entry, mentioned map[string]bool) error {
	path, models := strings.Split(e.Key, "."), root.Get("models")
	if len(path) < 3 || path[0] != "models" || models == nil || models.Get(path[1]) != nil || mentioned[path[1]] {
		return nil
	}
	var names []string
	for _, model := range models.Entries {
		names = append(names, model.Key)
	}
	return e.Errorf("models."+path[1], "%s", yamltree.Unknown("model", path[1], names))
}
