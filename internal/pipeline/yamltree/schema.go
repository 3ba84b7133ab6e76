package yamltree

import (
	"maps"
	"reflect"
	"strconv"
	"strings"
)

// Suggester is a struct with settings whose usual values an editor should offer, by key. Others may be right too.
type Suggester interface {
	Suggestions() map[string][]string
}

type object = map[string]any

// Schema returns a JSON Schema (draft 7) of the documents whose keys are those of some structs. It
// follows Decode in types, ranges and shorthands, and knows nothing of what a Validator checks.
func Schema(title string, structs ...reflect.Type) map[string]any {
	defined, properties := definitions{}, object{}
	for _, t := range structs {
		maps.Copy(properties, defined.properties(t))
	}
	return object{
		"$schema": "http://json-schema.org/draft-07/schema#", "title": title, "definitions": defined,
		"type": "object", "properties": properties, "additionalProperties": false,
	}
}

// definitions holds each struct's schema once.
type definitions map[string]object

func (d definitions) of(t reflect.Type, tag reflect.StructTag) object {
	if _, custom := reflect.New(t).Interface().(Unmarshaler); custom || t == reflect.TypeFor[Node]() {
		return object{}
	}
	switch t.Kind() {
	case reflect.Pointer:
		return d.of(t.Elem(), tag)
	case reflect.Struct:
		return d.refer(t)
	case reflect.Map:
		return object{"type": orNull("object"), "additionalProperties": d.of(t.Elem(), tag)}
	case reflect.Slice:
		item := d.of(t.Elem(), tag)
		return object{"anyOf": []object{{"type": "array", "items": item}, item}}
	default:
		return scalarSchema(reflect.Zero(t), tag)
	}
}

func (d definitions) refer(t reflect.Type) object {
	if name := t.String(); d[name] == nil {
		properties := d.properties(t)
		d[name] = object{"type": orNull("object"), "properties": properties, "additionalProperties": false}
		if short, ok := reflect.New(t).Interface().(Shorthand); ok {
			d[name] = object{"anyOf": []any{d[name], properties[short.ShorthandKey()]}}
		}
	}
	return object{"$ref": "#/definitions/" + t.String()}
}

func (d definitions) properties(t reflect.Type) object {
	var usual map[string][]string
	if s, ok := reflect.New(t).Interface().(Suggester); ok {
		usual = s.Suggestions()
	}
	properties := object{}
	for _, f := range Fields(t) {
		schema := d.of(f.Type, f.Tag)
		if properties[f.Key] = schema; usual[f.Key] != nil {
			schema["examples"] = usual[f.Key]
		}
	}
	return properties
}

func scalarSchema(v reflect.Value, tag reflect.StructTag) object {
	schema := object{}
	switch {
	case tag.Get("enum") != "":
		values := []any{nil}
		for value := range strings.SplitSeq(tag.Get("enum"), ",") {
			values = append(values, value)
		}
		schema["enum"] = values
	case v.Kind() == reflect.String:
		schema["type"] = orNull("string", "number", "boolean")
	case v.Kind() == reflect.Bool:
		schema["type"] = orNull("boolean")
	case v.CanInt():
		schema["type"] = orNull("integer")
	case v.CanFloat():
		schema["type"] = orNull("number")
	}
	for key, keyword := range map[string]string{"min": "minimum", "max": "maximum"} {
		if bound, err := strconv.ParseFloat(tag.Get(key), 64); err == nil {
			schema[keyword] = bound
		}
	}
	return schema
}

func orNull(types ...string) []string { return append(types, "null") }
