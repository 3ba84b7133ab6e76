package main

import (
	"os"
	"path/filepath"
	"reflect"
	"regexp"
	"strings"
	"testing"

	"github.com/spf13/pflag"

	"handoff/internal/cli"
	"handoff/internal/pipeline/config"
	"handoff/internal/pipeline/yamltree"
)

// manual returns the README and each page, by path.
func manual(t *testing.T) (pages map[string]string, whole string) {
	paths, err := filepath.Glob("../../docs/*.md")
	if err != nil || len(paths) == 0 {
		t.Fatalf("found no pages: %v", err)
	}
	pages = map[string]string{}
	for _, path := range append(paths, "../../README.md", "../../CONTRIBUTING.md") {
		text, err := os.ReadFile(path)
		if err != nil {
			t.Fatal(err)
		}
		pages[path], whole = string(text), whole+string(text)
	}
	return pages, whole
}

func TestManualNamesEverySettingCommandAndFlag(t *testing.T) {
	_, whole := manual(t)
	mentions := func(pattern string) bool { return regexp.MustCompile(pattern).MatchString(whole) }
	var walk func(path string, section reflect.Type)
	walk = func(path string, section reflect.Type) {
		switch section.Kind() {
		case reflect.Pointer, reflect.Slice, reflect.Map:
			walk(path, section.Elem())
		case reflect.Struct:
			for _, f := range yamltree.Fields(section) {
				if !mentions("[`.]" + f.Key + "[`.]|\\b" + f.Key + ":") {
					t.Errorf("the setting %s%s is not in the manual", path, f.Key)
				}
				walk(path+f.Key+".", f.Type)
			}
		}
	}
	walk("", reflect.TypeFor[config.Settings]())

	for _, cmd := range cli.Root().Commands() {
		if !cmd.Hidden && !mentions("`"+cmd.Name()+"[ `]") {
			t.Errorf("the command %s is not in the manual", cmd.Name())
		}
		cmd.Flags().VisitAll(func(f *pflag.Flag) {
			if !f.Hidden && !mentions("--"+f.Name+`\b`) {
				t.Errorf("%s --%s is not in the manual", cmd.Name(), f.Name)
			}
		})
	}
	for _, entry := range config.Catalogue() {
		if !mentions("`" + entry.Name + "`") {
			t.Errorf("the config %s is not in the manual", entry.Name)
		}
	}
}

func TestManualsCommandsUseFlagsThatExist(t *testing.T) {
	pages, _ := manual(t)
	line, flag := regexp.MustCompile("(?m)(?:^|`)handoff ([a-z]+)([^`#|\n]*)"), regexp.MustCompile(` --([a-z-]+)`)
	for path, text := range pages {
		for _, use := range line.FindAllStringSubmatch(text, -1) {
			cmd, _, err := cli.Root().Find(use[1:2])
			if err != nil {
				t.Errorf("%s: %v", path, err)
				continue
			}
			for _, name := range flag.FindAllStringSubmatch(use[2], -1) {
				if name[1] != "help" && cmd.Flags().Lookup(name[1]) == nil {
					t.Errorf("%s: %s has no flag --%s", path, cmd.Name(), name[1])
				}
			}
		}
	}
}

// planExample plans a config in a folder that has its scripts, and none of its data.
func planExample(t *testing.T, where, text string) {
	u := newUser(t)
	for _, script := range regexp.MustCompile(`\w+\.py`).FindAllString(text, -1) {
		u.write(script, "")
	}
	u.write("example.yaml", text)
	if output, err := u.command("plan", "example.yaml", "--device", "cpu").CombinedOutput(); err != nil {
		t.Errorf("%s: %v: %s", where, err, output)
	}
}

// An example that shows only some sections takes the others from a config that has them all.
func TestManualsConfigsPlan(t *testing.T) {
	t.Parallel()
	const rest = `{data: {source: glyphs}, models: {small: {arch: mlp}, large: {arch: resnet8}}, cascade: {models: [small, large]}}`
	pages, _ := manual(t)
	parse := func(name, text string) *yamltree.Node {
		root, err := yamltree.Parse([]byte(text), yamltree.Position{Source: name, Line: 1})
		if err != nil {
			t.Fatal(err)
		}
		return root
	}
	examples := 0
	for path, text := range pages {
		for _, block := range regexp.MustCompile("(?s)```yaml\n(.*?)```").FindAllStringSubmatch(text, -1) {
			root, defaults := parse(path, block[1]), parse("rest", rest)
			if root.Get("data", "text") != nil {
				defaults = parse("rest", strings.NewReplacer("mlp", "textcnn", "resnet8", "textcnn").Replace(rest))
			}
			if root.Get("defer") != nil {
				defaults = defaults.Without("cascade")
			}
			models := root.Get("models").Over(defaults.Get("models"))
			whole := root.Over(defaults).Put(yamltree.Entry{Key: "models", Node: models}).YAML()
			planExample(t, path+":\n"+whole, whole)
			examples++
		}
	}
	if examples == 0 {
		t.Error("found no examples")
	}
}

func TestManualsLinksLeadSomewhere(t *testing.T) {
	pages, _ := manual(t)
	anchors, punctuation := map[string]bool{}, regexp.MustCompile(`[^\pL\d _-]`)
	for path, text := range pages {
		for _, heading := range regexp.MustCompile(`(?m)^#+ (.*)`).FindAllStringSubmatch(text, -1) {
			anchors[path+"#"+strings.ReplaceAll(punctuation.ReplaceAllString(strings.ToLower(heading[1]), ""), " ", "-")] = true
		}
	}
	for path, text := range pages {
		for _, link := range regexp.MustCompile(`\]\(([^):#]*)(#[^)]*)?\)`).FindAllStringSubmatch(text, -1) {
			target := path
			if link[1] != "" {
				target = filepath.Join(filepath.Dir(path), link[1])
			}
			if _, err := os.Stat(target); err != nil || link[2] != "" && !anchors[target+link[2]] {
				t.Errorf("%s: %s%s leads nowhere", path, link[1], link[2])
			}
		}
	}
}

func TestArchitectureShowsEveryPackage(t *testing.T) {
	pages, _ := manual(t)
	err := filepath.WalkDir("../..", func(path string, _ os.DirEntry, err error) error {
		dir := filepath.Dir(path)
		name := filepath.Base(dir)
		if strings.HasSuffix(path, ".go") && strings.Contains(dir, "/internal/") && !strings.HasSuffix(name, "test") && !strings.Contains(dir, "testdata") &&
			!regexp.MustCompile(" "+name+"/|[`/]"+name+"`").MatchString(pages["../../docs/architecture.md"]) {
			t.Errorf("%s is not in the tree", dir)
			return filepath.SkipDir
		}
		return err
	})
	if err != nil {
		t.Fatal(err)
	}
}
