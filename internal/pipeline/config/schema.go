package config

import (
	"encoding/json"
	"reflect"

	"handoff/internal/deferral"
	"handoff/internal/nn/model"
	"handoff/internal/pipeline/yamltree"
)

// SchemaTitle tells our schema from any other file of its name.
const SchemaTitle = "Handoff config"

// Schema returns the JSON Schema with which editors complete and check a config.
func Schema() []byte {
	schema := yamltree.Schema(SchemaTitle, reflect.TypeFor[header](), reflect.TypeFor[Settings]())
	text, _ := json.MarshalIndent(schema, "", " ") // it holds only maps, lists, strings and finite numbers
	return append(text, '\n')
}

// Suggestions implements yamltree.Suggester.
func (*Model) Suggestions() map[string][]string {
	return map[string][]string{"arch": model.Architectures()}
}

// Suggestions implements yamltree.Suggester.
func (*Rule) Suggestions() map[string][]string { return map[string][]string{"name": deferral.Names()} }

// Suggestions implements yamltree.Suggester.
func (*Method) Suggestions() map[string][]string { return map[string][]string{"method": Methods()} }
