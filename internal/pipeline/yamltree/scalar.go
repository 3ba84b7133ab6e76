package yamltree

import (
	"fmt"
	"math"
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"strconv"
	"strings"

	"handoff/internal/fault"
)

func fillScalar(n *Node, v reflect.Value, tag reflect.StructTag) error {
	switch {
	case v.Kind() == reflect.Interface:
		v.Set(reflect.ValueOf(n.Plain()))
		return nil
	case v.Kind() == reflect.String:
		return fillString(n, v, tag)
	case v.Kind() == reflect.Bool:
		return fillBool(n, v)
	case v.CanInt() || v.CanFloat():
		return fillNumber(n, v, tag)
	}
	return fmt.Errorf("a setting cannot have the type %s", v.Type())
}

func fillString(n *Node, v reflect.Value, tag reflect.StructTag) error {
	if n.Kind != Scalar {
		return fault.Setting("", "needs one value, not %s%s", n.describe(), sweepHint(n))
	}
	if enum := tag.Get("enum"); enum != "" {
		if allowed := strings.Split(enum, ","); !slices.Contains(allowed, n.Text) {
			return fault.Setting("", "%s", Unknown("value", n.Text, allowed))
		}
	}
	if tag.Get("path") != "" {
		if err := n.makeAbsolute(); err != nil {
			return err
		}
	}
	v.SetString(n.Text)
	return nil
}

// makeAbsolute changes the node in place, so that the tree can be saved and run from elsewhere.
func (n *Node) makeAbsolute() error {
	path := n.Text
	if path == "" {
		return nil
	}
	if path == "~" || strings.HasPrefix(path, "~/") {
		home, err := os.UserHomeDir()
		if err != nil {
			return fault.Setting("", "cannot expand ~: %v", err)
		}
		path = filepath.Join(home, path[1:])
	}
	if !filepath.IsAbs(path) {
		path = filepath.Join(n.Dir, path)
	}
	n.Value, n.Text = path, path
	return nil
}

func fillBool(n *Node, v reflect.Value) error {
	switch strings.ToLower(n.Text) {
	case "true", "yes", "on":
		v.SetBool(true)
	case "false", "no", "off":
		v.SetBool(false)
	default:
		return fault.Setting("", "needs true or false, not %s%s", n.describe(), sweepHint(n))
	}
	return nil
}

func fillNumber(n *Node, v reflect.Value, tag reflect.StructTag) error {
	value := n.Value
	if text, ok := value.(string); ok {
		value = resolve(strings.TrimSpace(text)) // a number in quotes
	}
	whole, isWhole := value.(int64)
	x, isFloat := value.(float64)
	switch {
	case isWhole:
		x = float64(whole)
	case !isFloat:
		return fault.Setting("", "needs a number, not %s%s", n.describe(), sweepHint(n))
	case x == math.Trunc(x) && math.Abs(x) < 1<<53:
		whole, isWhole = int64(x), true
	}
	if least, err := strconv.ParseFloat(tag.Get("min"), 64); err == nil && x < least {
		return fault.Setting("", "%s is too small; the least allowed is %s", n.Text, tag.Get("min"))
	}
	if most, err := strconv.ParseFloat(tag.Get("max"), 64); err == nil && x > most {
		return fault.Setting("", "%s is too large; the most allowed is %s", n.Text, tag.Get("max"))
	}
	switch {
	case v.CanFloat():
		v.SetFloat(x)
	case x != math.Trunc(x):
		return fault.Setting("", "needs a whole number, not %s", n.Text)
	case !isWhole || v.OverflowInt(whole):
		return fault.Setting("", "%s is too large", n.Text)
	default:
		v.SetInt(whole)
	}
	return nil
}

func sweepHint(n *Node) string {
	if n.Kind == List {
		return "; to try several values, list them under sweep"
	}
	return ""
}
