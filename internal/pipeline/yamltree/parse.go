package yamltree

import (
	"errors"
	"fmt"
	"regexp"
	"strconv"
	"strings"

	"github.com/goccy/go-yaml"
	"github.com/goccy/go-yaml/ast"
	"github.com/goccy/go-yaml/lexer"
	"github.com/goccy/go-yaml/parser"
	"github.com/goccy/go-yaml/token"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// The limits on a config, far above real use.
const (
	MaxBytes  = 256 << 10
	MaxValues = 100_000 // with every alias written out
	MaxDepth  = 32
)

// Parse reads one YAML document. The position's line is 1 for a file and 0 for an argument.
func Parse(data []byte, at Position) (root *Node, err error) {
	if len(data) > MaxBytes {
		return nil, at.Errorf("", "the config is larger than the limit of %d KiB", MaxBytes>>10)
	}
	data, _, err = transform.Bytes(unicode.BOMOverride(unicode.UTF8.NewDecoder()), data)
	if err != nil {
		return nil, at.Errorf("", "%v", err)
	}
	defer func() { // the YAML library panics on some malformed documents
		if recover() != nil {
			root, err = nil, at.Errorf("", "this is not valid YAML")
		}
	}()
	r := reader{start: at, anchors: map[string]anchor{}}
	tokens := lexer.Tokenize(strings.NewReplacer("\r\n", "\n", "\r", "\n", "\u00a0", " ").Replace(string(data)))
	if err := r.checkNesting(tokens); err != nil {
		return nil, err
	}
	file, err := parser.Parse(tokens, 0)
	if located, ok := errors.AsType[yaml.Error](err); ok {
		return nil, r.at(located.GetToken()).Errorf("", "not valid YAML: %s", located.GetMessage())
	} else if err != nil {
		return nil, at.Errorf("", "not valid YAML: %v", err)
	}
	root = &Node{Position: at}
	for _, doc := range file.Docs {
		if doc.Body == nil || doc.Body.Type() == ast.DirectiveType {
			continue
		}
		if !root.IsNull() {
			return nil, r.at(doc.Body.GetToken()).Errorf("", "a second YAML document starts here; a config is one document")
		}
		if root, err = r.read(doc.Body); err != nil {
			return nil, err
		}
	}
	return root, nil
}

type anchor struct {
	node   *Node
	values int
}

type reader struct {
	start   Position
	anchors map[string]anchor
	values  int
}

func (r *reader) at(t *token.Token) Position {
	pos := r.start
	if pos.Line > 0 && t != nil && t.Position != nil {
		pos.Line = t.Position.Line
	}
	return pos
}

// checkNesting runs before the parser, whose cost grows with the square of the depth.
func (r *reader) checkNesting(tokens token.Tokens) error {
	brackets, dashes := 0, 0
	for _, t := range tokens {
		switch t.Type {
		case token.SequenceStartType, token.MappingStartType:
			brackets++
		case token.SequenceEndType, token.MappingEndType:
			brackets = max(brackets-1, 0)
		case token.SequenceEntryType, token.MappingKeyType:
			dashes++
		default:
			dashes = 0
		}
		if brackets+dashes > MaxDepth {
			return r.at(t).Errorf("", "values are nested deeper than the limit of %d", MaxDepth)
		}
	}
	return nil
}

func (r *reader) count(values int, at Position) error {
	if r.values += values; r.values > MaxValues {
		return at.Errorf("", "the config has more values than the limit of %d, counting each use of an anchor", MaxValues)
	}
	return nil
}

func (r *reader) read(n ast.Node) (*Node, error) {
	at := r.at(n.GetToken())
	if err := r.count(1, at); err != nil {
		return nil, err
	}
	switch n := n.(type) {
	case *ast.MappingNode:
		return r.readMap(n.Values, at)
	case *ast.MappingValueNode:
		return r.readMap([]*ast.MappingValueNode{n}, at)
	case *ast.SequenceNode:
		list := &Node{Position: at, Kind: List}
		for _, value := range n.Values {
			item, err := r.read(value)
			if err != nil {
				return nil, err
			}
			list.Items = append(list.Items, item)
		}
		return list, nil
	case *ast.AnchorNode:
		before := r.values
		node, err := r.read(n.Value)
		r.anchors[n.Name.GetToken().Value] = anchor{node, r.values - before}
		return node, err
	case *ast.AliasNode:
		name := n.Value.GetToken().Value
		a, ok := r.anchors[name]
		if !ok {
			return nil, at.Errorf("", "*%s has no anchor &%s before it", name, name)
		}
		return a.node, r.count(a.values, at)
	case *ast.TagNode:
		node, err := r.read(n.Value)
		if err == nil && n.Start.Value == "!!str" && node.Kind == Scalar {
			return Text(at, node.Text), nil
		}
		if err == nil && !standardTag.MatchString(n.Start.Value) {
			err = at.Errorf("", "the YAML tag %s has no meaning here", n.Start.Value)
		}
		return node, err
	case *ast.MappingKeyNode:
		return r.read(n.Value)
	case *ast.LiteralNode:
		return Text(at, n.Value.Value), nil
	case *ast.NullNode:
		return &Node{Position: at}, nil
	}
	t := n.GetToken()
	if t.Type == token.SingleQuoteType || t.Type == token.DoubleQuoteType {
		return Text(at, t.Value), nil
	}
	return &Node{Position: at, Value: resolve(t.Value), Text: t.Value}, nil
}

func (r *reader) readMap(pairs []*ast.MappingValueNode, at Position) (*Node, error) {
	m := &Node{Position: at, Kind: Map}
	var merged []*Node
	lines := map[string]int{}
	for _, pair := range pairs {
		key, err := r.read(pair.Key)
		if err != nil {
			return nil, err
		}
		value, err := r.read(pair.Value)
		if err != nil {
			return nil, err
		}
		first, repeated := lines[key.Text]
		switch {
		case pair.Key.IsMergeKey() && value.Kind == List:
			merged = append(merged, value.Items...)
		case pair.Key.IsMergeKey():
			merged = append(merged, value)
		case repeated:
			return nil, key.Errorf("", "%q is set twice, first on line %d", key.Text, first)
		default:
			lines[key.Text] = key.Line
			m.Entries = append(m.Entries, Entry{key.Position, key.Text, value})
		}
	}
	for _, defaults := range merged {
		if defaults.Kind != Map {
			return nil, defaults.Errorf("", "<< merges maps, not %s", defaults.describe())
		}
		m = m.Over(defaults)
	}
	return m, nil
}

var (
	standardTag = regexp.MustCompile(`^!!(int|float|bool|null|seq|map)$`)
	number      = regexp.MustCompile(`^[-+]?(\d[\d_]*\.?\d*|\.\d+)([eE][-+]?\d+)?$`)
)

// resolve types a plain scalar. Unlike YAML 1.1, it reads 1e-3 as a number and 010 as ten.
func resolve(text string) any {
	switch strings.ToLower(text) {
	case "true":
		return true
	case "false":
		return false
	}
	if !number.MatchString(text) {
		return text
	}
	digits := strings.ReplaceAll(text, "_", "")
	if i, err := strconv.ParseInt(digits, 10, 64); err == nil {
		return i
	}
	if f, err := strconv.ParseFloat(digits, 64); err == nil {
		return f
	}
	return text
}

// ParseAssignment reads a dotted.key=value argument of the flag, with paths relative to dir.
func ParseAssignment(flag, arg, dir string) (Entry, error) {
	at := Position{Source: fmt.Sprintf("%s %s", flag, arg), Dir: dir}
	key, text, ok := strings.Cut(arg, "=")
	if !ok {
		return Entry{}, at.Errorf("", "write it as dotted.key=value, such as train.epochs=3")
	}
	value, err := Parse([]byte(text), at)
	return Entry{at, strings.TrimSpace(key), value}, err
}
