package yamltree

import (
	"fmt"
	"path/filepath"
	"strings"
	"testing"
	"unicode/utf16"

	"github.com/google/go-cmp/cmp"

	"handoff/internal/fault"
)

type optimiser struct {
	Name   string  `yaml:"name" enum:"sgd,adam"`
	LR     float64 `yaml:"lr" min:"0"`
	Epochs int     `yaml:"epochs" max:"1000"`
	Fast   bool    `yaml:"fast"`
}

func (o *optimiser) SetDefaults()       { o.Epochs = 7 }
func (*optimiser) ShorthandKey() string { return "name" }
func (o *optimiser) Validate() error {
	if o.Fast && o.Name == "adam" {
		return fault.Setting("fast", "only sgd is fast")
	}
	return nil
}

type sample struct {
	Path   string               `yaml:"path" path:"true"`
	Widths []int                `yaml:"widths" min:"1"`
	One    *optimiser           `yaml:"one"`
	Many   map[string]optimiser `yaml:"many"`
}

var file = Position{Source: "a.yaml", Line: 1, Dir: "/configs"}

func load(text string) (sample, error) {
	var s sample
	root, err := Parse([]byte(text), file)
	if err == nil {
		err = root.Decode(&s)
	}
	return s, err
}

func TestSpellingsAgree(t *testing.T) {
	const clean = "path: data\nwidths: [10]\none: {name: sgd, lr: 0.001, fast: true}\n"
	want := sample{Path: "/configs/data", Widths: []int{10}, One: &optimiser{"sgd", 0.001, 7, true}}
	wide := []byte{0xff, 0xfe}
	for _, u := range utf16.Encode([]rune(clean)) {
		wide = append(wide, byte(u), byte(u>>8))
	}
	for name, text := range map[string]string{
		"clean":        clean,
		"BOM and CRLF": "\ufeff" + strings.ReplaceAll(clean, "\n", "\r\n"),
		"UTF-16":       string(wide),
		"document":     "%YAML 1.2\n---\n# note\n" + clean + "...\n",
		"exponent":     strings.Replace(clean, "0.001", "1e-3", 1),
		"quoted":       strings.Replace(clean, "0.001", `"1e-3"`, 1),
		"leading zero": strings.Replace(clean, "[10]", "[010]", 1),
		"bare item":    strings.Replace(clean, "[10]", "1e1", 1),
		"yes":          strings.Replace(clean, "true", "yes", 1),
		"merge":        "path: data\nwidths: [10]\none:\n  <<: [{lr: 1e-3, name: adam}, {lr: 5, fast: true}]\n  name: sgd\n",
	} {
		got, err := load(text)
		if diff := cmp.Diff(want, got); err != nil || diff != "" {
			t.Errorf("%s: error %v, difference:\n%s", name, err, diff)
		}
	}
}

func TestAnchorsShorthandAndHome(t *testing.T) {
	home := t.TempDir()
	t.Setenv("HOME", home)
	got, err := load("path: ~/x\none: &base {lr: 2}\nmany:\n  a: *base\n  b: {<<: *base, epochs: 1}\n  c: adam\n")
	want := sample{Path: filepath.Join(home, "x"), One: &optimiser{LR: 2, Epochs: 7}, Many: map[string]optimiser{
		"a": {LR: 2, Epochs: 7}, "b": {LR: 2, Epochs: 1}, "c": {Name: "adam", Epochs: 7},
	}}
	if diff := cmp.Diff(want, got); err != nil || diff != "" {
		t.Errorf("error %v, difference:\n%s", err, diff)
	}
}

func TestRefusals(t *testing.T) {
	bomb := "a0: &a0 [1, 1, 1, 1, 1, 1, 1, 1, 1, 1]\n"
	for i := 1; i < 12; i++ {
		bomb += fmt.Sprintf("a%d: &a%d [%s]\n", i, i, strings.Repeat(fmt.Sprintf("*a%d, ", i-1), 10))
	}
	for text, want := range map[string]string{
		"one:\n  lr: 1\n  epocs: 3":        `a.yaml:3: one.epocs: unknown key "epocs"; did you mean "epochs"? Allowed: name, lr, epochs, fast`,
		"one:\n  name: Adam":               `a.yaml:2: one.name: unknown value "Adam"; did you mean "adam"? Allowed: sgd, adam`,
		"one: {zzzzzz: 1}":                 `unknown key "zzzzzz". Allowed`,
		"widths:\n - 1\n - 0":              "a.yaml:3: widths.1: 0 is too small; the least allowed is 1",
		"one: {epochs: 1.5}":               "needs a whole number, not 1.5",
		"one: {epochs: 1001}":              "the most allowed is 1000",
		"widths: [1e30]":                   "1e30 is too large",
		"one: {lr: .nan}":                  `needs a number, not ".nan"`,
		"one: {lr: [1, 2]}":                "list them under sweep",
		"one:\n  name: adam\n  fast: true": "a.yaml:3: one.fast: only sgd is fast",
		"path: a\npath: b":                 "a.yaml:2: ",
		"one.lr: 1":                        "dotted keys belong under sweep",
		"path: a\none: *nothing":           "a.yaml:2: *nothing has no anchor",
		"path: a\nwidths: [1, 2\none: sgd": "not valid YAML",
		"path: a\n---\npath: b":            "a.yaml:3: a second YAML document",
		"path: !include x":                 "tag !include",

		bomb:                                  "more values than the limit",
		strings.Repeat("[", 50_000):           "nested deeper than the limit",
		strings.Repeat("- ", 50_000) + "1":    "nested deeper than the limit",
		"#" + strings.Repeat(" ", MaxBytes+1): "larger than the limit",
	} {
		if _, err := load(text); !fault.IsInput(err) || !strings.Contains(err.Error(), want) {
			t.Errorf("%.40q: got %v, want an input error with %q", text, err, want)
		}
	}
}

func TestWithLeavesTheOriginalAndKeepsPositions(t *testing.T) {
	root, err := Parse([]byte("widths: [1, 2]\none: {lr: 1}\npath: x"), file)
	if err != nil {
		t.Fatal(err)
	}
	before := root.YAML()
	for arg, want := range map[string]string{
		"widths.1=5":  "{widths: [1, 5], one: {lr: 1}, path: x}",
		"many.a.lr=2": "{widths: [1, 2], one: {lr: 1}, path: x, many: {a: {lr: 2}}}",
		"one=":        "{widths: [1, 2], one: null, path: x}",
		"path=y":      "{widths: [1, 2], one: {lr: 1}, path: /here/y}",
		"widths.2=5":  "--set widths.2=5: widths.2: widths is a list of 2 items, numbered from 0",
		"path.a=5":    "--set path.a=5: path.a: path is a single value, with no settings under it",
		"one.lr=-1":   "--set one.lr=-1: one.lr: -1 is too small; the least allowed is 0",
		"one..lr=1":   `--set one..lr=1: "one..lr" is not a dotted key such as train.lr`,
		"one":         "--set one: write it as dotted.key=value, such as train.epochs=3",
	} {
		fresh, _ := Parse([]byte(before), Position{Source: "a.yaml", Line: 1})
		got := applied(fresh, arg)
		if got != want || fresh.YAML() != before {
			t.Errorf("%s: got %s, want %s; the original is now %s", arg, got, want, fresh.Inline())
		}
	}
}

func applied(root *Node, arg string) string {
	e, err := ParseAssignment("--set", arg, "/here")
	if err == nil {
		root, err = root.With(e)
	}
	if err == nil {
		err = root.Decode(new(sample))
	}
	if err != nil {
		return err.Error()
	}
	return root.Inline()
}

// Whatever parses can be written and read again, and whatever does not is the user's to mend.
func FuzzParse(f *testing.F) {
	f.Add("a: &x {b: [1, 2.5, 'c d', null, true]}\ne:\n  - <<: *x\n    f: |\n      text\n")
	f.Add("one: {lr: 1e-3}\nwidths: [1]\n\"1\": '1'\n")
	f.Fuzz(func(t *testing.T, text string) {
		root, err := Parse([]byte(text), file)
		if err != nil {
			if !fault.IsInput(err) {
				t.Fatalf("not an input error: %v", err)
			}
			return
		}
		again, err := Parse([]byte(root.YAML()), file)
		if err != nil || again.Inline() != root.Inline() {
			t.Fatalf("%q does not read back: %v", root.YAML(), err)
		}
		if err := root.Decode(new(sample)); err != nil && !fault.IsInput(err) {
			t.Fatalf("not an input error: %v", err)
		}
	})
}
