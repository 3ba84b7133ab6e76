package config_test

import (
	"encoding/json"
	"strings"
	"testing"

	"github.com/google/jsonschema-go/jsonschema"

	"handoff/internal/pipeline/config"
	"handoff/internal/pipeline/yamltree"
)

func TestSchemaAcceptsShippedConfigsAndRefusesMistakes(t *testing.T) {
	var schema jsonschema.Schema
	if err := json.Unmarshal(config.Schema(), &schema); err != nil {
		t.Fatal(err)
	}
	resolved, err := schema.Resolve(nil)
	if err != nil {
		t.Fatal(err)
	}
	check := func(text string) error {
		root, err := yamltree.Parse([]byte(text), yamltree.Position{Source: "config", Line: 1})
		if err != nil {
			t.Fatal(err)
		}
		return resolved.Validate(root.Plain())
	}
	for _, entry := range config.Catalogue() {
		src, _ := config.Shipped(entry.Name)
		if err := check(string(src.Text)); err != nil {
			t.Errorf("%s: %v", entry.Name, err)
		}
	}
	for wrong, right := range map[string]string{
		"seed: 1":                               "seeds: 1",
		"train: {epochs: 2.5}":                  "train: {epochs: 2}",
		"train: {optimizer: adagrad}":           "train: {optimizer: null}",
		"models: {a: {cost: -1}}":               "models: {a: {cost: 1e9}}",
		"models: {a: {columns: {corect: ok}}}":  "models: {a: {columns: llama}}",
		"cascade: {targets: [{max_costs: 12}]}": "cascade: {targets: {max_cost: 12}}",
	} {
		if check(wrong) == nil || check(right) != nil {
			t.Errorf("%q gives %v, and %q gives %v", wrong, check(wrong), right, check(right))
		}
	}
	for _, name := range []string{`"chain-skip"`, `"one-vs-all"`, `"densenet121"`} {
		if !strings.Contains(string(config.Schema()), name) {
			t.Errorf("an editor cannot offer %s", name)
		}
	}
}
