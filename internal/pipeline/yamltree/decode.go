package yamltree

import (
	"reflect"
	"slices"
	"strconv"
	"strings"

	"handoff/internal/fault"
)

// Unmarshaler is a setting with several spellings. It receives what Node.Plain returns.
type Unmarshaler interface {
	UnmarshalSetting(value any) error
}

// Spelt is an Unmarshaler of names. It receives the numbers in a list as they were written, such as 007.
type Spelt interface {
	KeepsSpelling()
}

// Shorthand is a struct that may be written as one value, which then stands for the returned key.
type Shorthand interface {
	ShorthandKey() string
}

// Defaulter is a struct whose defaults are not all zero.
type Defaulter interface {
	SetDefaults()
}

// Validator is a setting with checks of its own. It blames a key with fault.Setting.
type Validator interface {
	Validate() error
}

// Decode fills the value that into points to. Struct fields are named by the tag yaml, and
// checked by the tags enum, min and max, which on a list apply to its items. A field tagged path
// is made absolute, in the tree as well. A null leaves a default as it is.
func (n *Node) Decode(into any) error {
	return n.Locate(decode(n, reflect.ValueOf(into).Elem(), ""))
}

// CheckKeys refuses a key of the map that the struct, given by a pointer, lacks.
func (n *Node) CheckKeys(of any) error {
	t := reflect.TypeOf(of).Elem()
	for _, e := range n.Entries {
		if !slices.Contains(keys(t), e.Key) {
			return n.Locate(unknownKey(e, t))
		}
	}
	return nil
}

func decode(n *Node, v reflect.Value, tag reflect.StructTag) error {
	if v.Type() == reflect.TypeFor[*Node]() {
		v.Set(reflect.ValueOf(n))
		return nil
	}
	if v.Kind() == reflect.Pointer {
		if n.IsNull() {
			return nil
		}
		v.Set(reflect.New(v.Type().Elem()))
		return decode(n, v.Elem(), tag)
	}
	target := v.Addr().Interface()
	if d, ok := target.(Defaulter); ok {
		d.SetDefaults()
	}
	if n.IsNull() {
		return nil
	}
	if err := fill(n, v, tag); err != nil {
		return err
	}
	if validator, ok := target.(Validator); ok {
		return fault.Under("", validator.Validate())
	}
	return nil
}

func fill(n *Node, v reflect.Value, tag reflect.StructTag) error {
	if u, ok := v.Addr().Interface().(Unmarshaler); ok {
		if tag.Get("path") != "" && n.Kind == Scalar {
			if err := n.makeAbsolute(); err != nil {
				return err
			}
		}
		value := n.Plain()
		if _, spelt := u.(Spelt); spelt && n.Kind == List {
			for i, item := range n.Items {
				if number.MatchString(item.Text) {
					value.([]any)[i] = item.Text
				}
			}
		}
		err := u.UnmarshalSetting(value)
		if text, ok := n.Value.(string); ok && err != nil && u.UnmarshalSetting(resolve(text)) == nil {
			return nil // a number in quotes
		}
		return fault.Under("", err)
	}
	switch v.Kind() {
	case reflect.Struct:
		return fillStruct(n, v)
	case reflect.Map:
		return fillMap(n, v, tag)
	case reflect.Slice:
		return fillSlice(n, v, tag)
	default:
		return fillScalar(n, v, tag)
	}
}

// Field is one setting of a struct.
type Field struct {
	Key string
	reflect.StructField
}

// Fields lists the settings of a struct type, those of embedded structs included.
func Fields(t reflect.Type) []Field {
	var fields []Field
	for _, f := range reflect.VisibleFields(t) {
		if key, _, _ := strings.Cut(f.Tag.Get("yaml"), ","); key != "" && key != "-" {
			fields = append(fields, Field{key, f})
		}
	}
	return fields
}

func fillStruct(n *Node, v reflect.Value) error {
	entries := n.Entries
	if short, ok := v.Addr().Interface().(Shorthand); ok && n.Kind == Scalar {
		entries = []Entry{{n.Position, short.ShorthandKey(), n}}
	} else if n.Kind != Map {
		return fault.Setting("", "needs settings under it, not %s. Allowed: %s", n.describe(), strings.Join(keys(v.Type()), ", "))
	}
	fields := map[string]Field{}
	for _, f := range Fields(v.Type()) {
		fields[f.Key] = f
	}
	for _, e := range entries {
		f, ok := fields[e.Key]
		if !ok {
			return unknownKey(e, v.Type())
		}
		if err := decode(e.Node, v.FieldByIndex(f.Index), f.Tag); err != nil {
			return fault.Under(e.Key, err)
		}
	}
	return nil
}

func unknownKey(e Entry, t reflect.Type) error {
	if strings.Contains(e.Key, ".") {
		return fault.Setting(e.Key, "dotted keys belong under sweep or cases; here, nest them")
	}
	return fault.Setting(e.Key, "%s", Unknown("key", e.Key, keys(t)))
}

func keys(t reflect.Type) []string {
	var names []string
	for _, f := range Fields(t) {
		names = append(names, f.Key)
	}
	return names
}

func fillMap(n *Node, v reflect.Value, tag reflect.StructTag) error {
	if n.Kind != Map {
		return fault.Setting("", "needs NAME: VALUE pairs, not %s", n.describe())
	}
	v.Set(reflect.MakeMapWithSize(v.Type(), len(n.Entries)))
	for _, e := range n.Entries {
		value := reflect.New(v.Type().Elem()).Elem()
		if err := decode(e.Node, value, tag); err != nil {
			return fault.Under(e.Key, err)
		}
		v.SetMapIndex(reflect.ValueOf(e.Key).Convert(v.Type().Key()), value)
	}
	return nil
}

// fillSlice also takes one value for a list of one.
func fillSlice(n *Node, v reflect.Value, tag reflect.StructTag) error {
	if n.Kind != List {
		v.Set(reflect.MakeSlice(v.Type(), 1, 1))
		return decode(n, v.Index(0), tag)
	}
	v.Set(reflect.MakeSlice(v.Type(), len(n.Items), len(n.Items)))
	for i, item := range n.Items {
		if item.IsNull() {
			return fault.Setting(strconv.Itoa(i), "this item of the list is empty")
		}
		if err := decode(item, v.Index(i), tag); err != nil {
			return fault.Under(strconv.Itoa(i), err)
		}
	}
	return nil
}
