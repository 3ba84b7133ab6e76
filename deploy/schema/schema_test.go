package schema

import (
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	apps "k8s.io/api/apps/v1"
	core "k8s.io/api/core/v1"
	meta "k8s.io/apimachinery/pkg/apis/meta/v1"
	strict "sigs.k8s.io/json"
	"sigs.k8s.io/yaml"
)

// keda is only read, for its definitions: its Go types would bring in a whole Kubernetes client.
const keda = "github.com/kedacore/keda/v2@v2.20.2"

func must(t *testing.T, err error) {
	t.Helper()
	if exit, ok := errors.AsType[*exec.ExitError](err); ok {
		t.Fatalf("%v: %s", err, exit.Stderr)
	}
	if err != nil {
		t.Fatal(err)
	}
}

func render(t *testing.T, folder string) string {
	t.Helper()
	if _, err := exec.LookPath("kubectl"); err != nil && os.Getenv("HANDOFF_CI") != "1" {
		t.Skip("kubectl is not on PATH")
	}
	manifests, err := exec.Command("kubectl", "kustomize", filepath.Join("..", "kubernetes", folder)).Output()
	must(t, err)
	return string(manifests)
}

// property is the part of OpenAPI that says which fields exist, and of what type.
type property struct {
	Type                 string              `json:"type"`
	Required             []string            `json:"required"`
	Properties           map[string]property `json:"properties"`
	AdditionalProperties *property           `json:"additionalProperties"`
	Items                *property           `json:"items"`
}

func (p property) check(path string, value any) error {
	var problems []error
	var actual string
	switch value := value.(type) {
	case map[string]any:
		actual = "object"
		problems = p.checkFields(path, value)
	case []any:
		actual = "array"
		for i := 0; i < len(value) && p.Items != nil; i++ {
			problems = append(problems, p.Items.check(fmt.Sprintf("%s[%d]", path, i), value[i]))
		}
	case string:
		actual = "string"
	case int64:
		actual = "integer"
	case bool:
		actual = "boolean"
	}
	if actual != p.Type {
		return fmt.Errorf("%s is %#v, not of type %s", path, value, p.Type)
	}
	return errors.Join(problems...)
}

func (p property) checkFields(path string, fields map[string]any) (problems []error) {
	for _, name := range p.Required {
		if fields[name] == nil {
			problems = append(problems, fmt.Errorf("%s lacks %s", path, name))
		}
	}
	for name, value := range fields {
		switch field, known := p.Properties[name]; {
		case known:
			problems = append(problems, field.check(path+"."+name, value))
		case p.AdditionalProperties != nil:
			problems = append(problems, p.AdditionalProperties.check(path+"."+name, value))
		default:
			problems = append(problems, fmt.Errorf("unknown field %s.%s", path, name))
		}
	}
	return problems
}

// kedaSpecs returns the schema of each custom resource's spec.
func kedaSpecs(t *testing.T) map[meta.TypeMeta]property {
	t.Helper()
	download := exec.Command("go", "mod", "download", "-json", keda)
	download.Dir = t.TempDir() // outside the module, whose go.sum it would change
	answer, err := download.Output()
	must(t, err)
	var module struct{ Dir string }
	must(t, json.Unmarshal(answer, &module))

	specs := map[meta.TypeMeta]property{}
	for _, name := range []string{"scaledobjects", "triggerauthentications"} {
		text, err := os.ReadFile(filepath.Join(module.Dir, "config", "crd", "bases", "keda.sh_"+name+".yaml"))
		must(t, err)
		var definition struct {
			Spec struct {
				Group    string
				Names    struct{ Kind string }
				Versions []struct {
					Name   string
					Schema struct{ OpenAPIV3Schema property }
				}
			}
		}
		must(t, yaml.Unmarshal(text, &definition))
		for _, version := range definition.Spec.Versions {
			kind := meta.TypeMeta{APIVersion: definition.Spec.Group + "/" + version.Name, Kind: definition.Spec.Names.Kind}
			specs[kind] = version.Schema.OpenAPIV3Schema.Properties["spec"]
		}
	}
	return specs
}

type customResource struct {
	meta.TypeMeta
	Metadata meta.ObjectMeta `json:"metadata"`
	Spec     any             `json:"spec"`
}

// decode refuses unknown kinds, unknown, repeated or miscased fields, and values of the wrong type.
func decode(document string, specs map[meta.TypeMeta]property) error {
	data, err := yaml.YAMLToJSONStrict([]byte(document))
	var kind meta.TypeMeta
	if err := errors.Join(err, json.Unmarshal(data, &kind)); err != nil {
		return err
	}
	var custom customResource
	object := map[meta.TypeMeta]any{
		{APIVersion: "v1", Kind: "ConfigMap"}:        &core.ConfigMap{},
		{APIVersion: "v1", Kind: "Service"}:          &core.Service{},
		{APIVersion: "apps/v1", Kind: "Deployment"}:  &apps.Deployment{},
		{APIVersion: "apps/v1", Kind: "StatefulSet"}: &apps.StatefulSet{},
	}[kind]
	spec, isCustom := specs[kind]
	switch {
	case isCustom:
		object = &custom
	case object == nil:
		return fmt.Errorf("unknown kind %s of %s", kind.Kind, kind.APIVersion)
	}
	problems, err := strict.UnmarshalStrict(data, object)
	if isCustom {
		problems = append(problems, spec.check("spec", custom.Spec))
	}
	return errors.Join(append(problems, err)...)
}

func decodeAll(manifests string, specs map[meta.TypeMeta]property) error {
	var problems []error
	for document := range strings.SplitSeq(manifests, "\n---\n") {
		problems = append(problems, decode(document, specs))
	}
	return errors.Join(problems...)
}

func TestManifestsDecodeStrictly(t *testing.T) {
	for _, folder := range []string{"base", "autoscaled"} {
		if err := decodeAll(render(t, folder), kedaSpecs(t)); err != nil {
			t.Errorf("%s: %v", folder, err)
		}
	}
}

// 'kubectl kustomize' lets all of these pass.
func TestMistakesAreFound(t *testing.T) {
	manifests, specs := render(t, "autoscaled"), kedaSpecs(t)
	for right, wrong := range map[string]string{
		"terminationGracePeriodSeconds:": "terminationGracePeriod:",
		"readinessProbe:":                "ReadinessProbe:",
		"memory: 8Gi":                    "memory: 8GB",
		"kind: StatefulSet":              "kind: StatefulSets",
		"cooldownPeriod:":                "coolDownPeriod:",
		`targetValue: "2"`:               "targetValue: 2",
		"parameter: token":               "param: token",
	} {
		if decodeAll(strings.Replace(manifests, right, wrong, 1), specs) == nil {
			t.Errorf("%q passed in place of %q", wrong, right)
		}
	}
}
