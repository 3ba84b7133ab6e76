package yamltree

import (
	"fmt"
	"regexp"
	"strconv"
	"strings"
)

// YAML returns a document that parses to an equal tree.
func (n *Node) YAML() string {
	var out strings.Builder
	n.writeBlock(&out, "")
	return out.String()
}

func (n *Node) writeBlock(out *strings.Builder, indent string) {
	if n.Kind != Map || len(n.Entries) == 0 {
		out.WriteString(indent + n.Inline() + "\n")
	}
	for _, e := range n.Entries {
		out.WriteString(indent + quote(e.Key) + ":")
		switch value := e.Node; {
		case len(value.Entries) > 0:
			out.WriteString("\n")
			value.writeBlock(out, indent+"  ")
		case len(value.Items) > 0 && value.Items[0].Kind == Map:
			out.WriteString("\n")
			for _, item := range value.Items {
				out.WriteString(indent + "  - " + item.Inline() + "\n")
			}
		default:
			out.WriteString(" " + value.Inline() + "\n")
		}
	}
}

// Inline returns the value as YAML on one line.
func (n *Node) Inline() string {
	var parts []string
	switch n.Kind {
	case List:
		for _, item := range n.Items {
			parts = append(parts, item.Inline())
		}
		return "[" + strings.Join(parts, ", ") + "]"
	case Map:
		for _, e := range n.Entries {
			parts = append(parts, quote(e.Key)+": "+e.Node.Inline())
		}
		return "{" + strings.Join(parts, ", ") + "}"
	}
	switch v := n.Value.(type) {
	case nil:
		return "null"
	case string:
		return quote(v)
	default:
		return n.Text
	}
}

// Label is Inline for people and for tables: a string has no quotes, and a number has one spelling.
func (n *Node) Label() string {
	if n.Value == nil {
		return n.Inline()
	}
	return fmt.Sprint(n.Value)
}

var plainWord = regexp.MustCompile(`^[A-Za-z/][\w./-]*$`)

func quote(s string) string {
	if plainWord.MatchString(s) && resolve(s) == any(s) && !strings.EqualFold(s, "null") {
		return s
	}
	return strconv.Quote(s)
}

func (n *Node) describe() string {
	switch {
	case n.Kind == List:
		return "a list"
	case n.Kind == Map:
		return "a map"
	case n.IsNull():
		return "an empty value"
	}
	return strconv.Quote(n.Text)
}
