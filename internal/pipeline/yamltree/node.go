// Package yamltree reads YAML into a tree that remembers where each value was written, and fills
// structs from that tree, so that every error about a setting can name a file and a line.
package yamltree

import (
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"handoff/internal/fault"
)

// Position is where a setting was written.
type Position struct {
	Source string // a file's name, or a command-line argument
	Line   int    // 0 for an argument
	Dir    string // what relative paths are relative to
}

// IsArgument reports whether the setting was given on the command line.
func (p Position) IsArgument() bool { return p.Line == 0 }

func (p Position) String() string {
	if p.IsArgument() {
		return p.Source
	}
	return p.Source + ":" + strconv.Itoa(p.Line)
}

// Error is what is wrong with a setting, and where that was written.
type Error struct {
	Position
	Key     string // dotted; it may be empty
	Problem string
}

func (e *Error) Error() string {
	if e.Key == "" {
		return fmt.Sprintf("%s: %s", e.Position, e.Problem)
	}
	return fmt.Sprintf("%s: %s: %s", e.Position, e.Key, e.Problem)
}

// Errorf returns an input error at this position about the dotted key, which may be empty.
func (p Position) Errorf(key, format string, args ...any) error {
	return fault.Input(&Error{p, key, fmt.Sprintf(format, args...)})
}

// Kind tells the three shapes of a node apart.
type Kind int

// The kinds of node.
const (
	Scalar Kind = iota
	List
	Map
)

// Node is a value of a config. Trees share nodes, so a change makes a copy.
type Node struct {
	Position
	Kind    Kind
	Value   any     // of a scalar: nil, bool, int64, float64 or string
	Text    string  // a scalar as it was written
	Items   []*Node // of a list
	Entries []Entry // of a map, in the order written
}

// Entry is one key of a map.
type Entry struct {
	Position
	Key  string
	Node *Node
}

// IsNull reports whether the value is absent or empty.
func (n *Node) IsNull() bool { return n == nil || n.Kind == Scalar && n.Value == nil }

// Get returns the node at a path of keys and list indices, or nil.
func (n *Node) Get(path ...string) *Node {
	for _, step := range path {
		n, _ = n.child(step)
	}
	return n
}

func (n *Node) child(step string) (*Node, Position) {
	if n == nil {
		return nil, Position{}
	}
	if i := n.find(step); i >= 0 {
		return n.Entries[i].Node, n.Entries[i].Position
	}
	if i, err := strconv.Atoi(step); err == nil && i >= 0 && i < len(n.Items) {
		return n.Items[i], n.Items[i].Position
	}
	return nil, Position{}
}

func (n *Node) find(key string) int {
	return slices.IndexFunc(n.Entries, func(e Entry) bool { return e.Key == key })
}

// With returns a copy of the tree in which the entry's dotted key has the entry's value. It makes
// the maps on the way as needed.
func (n *Node) With(e Entry) (*Node, error) {
	path := strings.Split(e.Key, ".")
	if slices.Contains(path, "") || len(path) > MaxDepth {
		return nil, e.Errorf("", "%q is not a dotted key such as train.lr", e.Key)
	}
	return n.with(path, 0, e)
}

func (n *Node) with(path []string, depth int, e Entry) (*Node, error) {
	if depth == len(path) {
		return e.Node, nil
	}
	if n.IsNull() {
		n = &Node{Position: e.Position, Kind: Map}
	}
	step, parent := path[depth], strings.Join(path[:depth], ".")
	old, at := n.child(step)
	switch {
	case n.Kind == Scalar:
		return nil, e.Errorf(e.Key, "%s is a single value, with no settings under it", parent)
	case n.Kind == List && old == nil:
		return nil, e.Errorf(e.Key, "%s is a list of %d items, numbered from 0", parent, len(n.Items))
	}
	child, err := old.with(path, depth+1, e)
	if err != nil {
		return nil, err
	}
	if n.Kind == List {
		i, _ := strconv.Atoi(step)
		out := *n
		out.Items = slices.Clone(n.Items)
		out.Items[i] = child
		return &out, nil
	}
	if old == nil || depth == len(path)-1 {
		at = e.Position
	}
	return n.Put(Entry{at, step, child}), nil
}

// Put returns a copy of a map with one entry replaced or added. Dots in its key are not special.
func (n *Node) Put(e Entry) *Node {
	out := *n
	out.Entries = slices.Clone(n.Entries)
	if i := n.find(e.Key); i >= 0 {
		out.Entries[i] = e
	} else {
		out.Entries = append(out.Entries, e)
	}
	return &out
}

// Only returns a copy of a map that has none but the given keys.
func (n *Node) Only(keys ...string) *Node {
	out := *n
	out.Entries = slices.DeleteFunc(slices.Clone(n.Entries), func(e Entry) bool { return !slices.Contains(keys, e.Key) })
	return &out
}

// Without returns a copy of a map that lacks the given keys.
func (n *Node) Without(keys ...string) *Node {
	out := *n
	out.Entries = slices.DeleteFunc(slices.Clone(n.Entries), func(e Entry) bool { return slices.Contains(keys, e.Key) })
	return &out
}

// Prune returns the tree without the entries whose value is the given node, or n itself if it has none.
func (n *Node) Prune(value *Node) *Node {
	out := *n
	out.Items, out.Entries = nil, nil
	for _, item := range n.Items {
		out.Items = append(out.Items, item.Prune(value))
	}
	for _, e := range n.Entries {
		if e.Node != value {
			e.Node = e.Node.Prune(value)
			out.Entries = append(out.Entries, e)
		}
	}
	if slices.Equal(out.Items, n.Items) && slices.Equal(out.Entries, n.Entries) {
		return n
	}
	return &out
}

// Over returns the map n with the entries of the map defaults that it lacks.
func (n *Node) Over(defaults *Node) *Node {
	if n.IsNull() {
		return defaults
	}
	if defaults == nil || n.Kind != Map {
		return n
	}
	out := *n
	out.Entries = slices.Clone(n.Entries)
	for _, e := range defaults.Entries {
		if n.find(e.Key) < 0 {
			out.Entries = append(out.Entries, e)
		}
	}
	return &out
}

// Locate gives an error made by fault.Setting the position of the key that it blames, or of the
// nearest section that was written. Other errors pass through.
func (n *Node) Locate(err error) error {
	blamed, ok := errors.AsType[*fault.SettingError](err)
	if !ok {
		return err
	}
	at := n.Position
	for rest := blamed.Key; rest != ""; {
		step := rest // a key may itself hold dots
		if n.find(step) < 0 {
			step, _, _ = strings.Cut(rest, ".")
		}
		child, pos := n.child(step)
		if child == nil {
			break
		}
		n, at, rest = child, pos, strings.TrimPrefix(rest[len(step):], ".")
	}
	return at.Errorf(blamed.Key, "%s", blamed.Problem)
}

// Plain returns the value as nil, bool, int64, float64, string, []any or map[string]any.
func (n *Node) Plain() any {
	switch n.Kind {
	case List:
		items := make([]any, len(n.Items))
		for i, item := range n.Items {
			items[i] = item.Plain()
		}
		return items
	case Map:
		entries := make(map[string]any, len(n.Entries))
		for _, e := range n.Entries {
			entries[e.Key] = e.Node.Plain()
		}
		return entries
	default:
		return n.Value
	}
}

// Text returns a node that holds a string.
func Text(at Position, s string) *Node { return &Node{Position: at, Value: s, Text: s} }
