//go:build integration

package deploy

import (
	"encoding/json"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"
)

// instructions returns what follows each use of an instruction in a Dockerfile.
func instructions(t *testing.T, dockerfile, name string) []string {
	text, err := os.ReadFile(filepath.Join(root, dockerfile))
	must(t, err)
	var found []string
	for line := range strings.Lines(strings.ReplaceAll(string(text), "\\\n", "")) {
		if rest, ok := strings.CutPrefix(strings.TrimSpace(line), name+" "); ok {
			found = append(found, rest)
		}
	}
	if len(found) == 0 {
		t.Fatalf("%s has no %s", dockerfile, name)
	}
	return found
}

// buildImage runs the CPU image's build step, and returns the folder that stands for /out.
func buildImage(t *testing.T) string {
	out := os.Getenv(binVariable)
	step := regexp.MustCompile(`--mount=\S+`).ReplaceAllString(instructions(t, "deploy/Dockerfile", "RUN")[0], "")
	output(t, "sh", "-ec", strings.ReplaceAll(step, "/out", `"$0"`), out)
	return out
}

// fromImage returns a container with the entry point and the variables of a Dockerfile's last stage.
func fromImage(t *testing.T, dockerfile string) container {
	c := container{env: variables{}}
	must(t, json.Unmarshal([]byte(instructions(t, dockerfile, "ENTRYPOINT")[0]), &c.command))
	settings := instructions(t, dockerfile, "ENV")
	for setting := range strings.FieldsSeq(settings[len(settings)-1]) {
		name, value, _ := strings.Cut(setting, "=")
		c.env[name] = value
	}
	return c
}

func TestTheBuilderGetsEverySource(t *testing.T) {
	ignore, err := os.ReadFile(filepath.Join(root, ".dockerignore"))
	must(t, err)
	rules := strings.Split(string(ignore), "\n")
	needed := []string{"go.mod", "go.sum", "LICENSE", "tools"}
	for path := range strings.FieldsSeq(output(t, "env", "CGO_ENABLED=1", "go", "list", "-e", "-deps", "-tags", "gpu", "./cmd/...")) {
		if path, ours := strings.CutPrefix(path, "handoff/"); ours {
			folder, _, _ := strings.Cut(path, "/")
			needed = append(needed, folder)
		}
	}
	for _, name := range needed {
		if !slices.Contains(rules, "!"+name) {
			t.Errorf(".dockerignore keeps %s from the builder", name)
		}
	}
}

func TestImagesHaveTheModulesGo(t *testing.T) {
	version := regexp.MustCompile(`^\d+\.\d+`).FindString(output(t, "go", "list", "-m", "-f", "{{.GoVersion}}"))
	for _, dockerfile := range []string{"deploy/Dockerfile", "deploy/Dockerfile.cuda"} {
		if from := instructions(t, dockerfile, "FROM")[0]; !strings.HasPrefix(from, "golang:"+version+"-") {
			t.Errorf("%s builds with %s, and go.mod asks for %s", dockerfile, from, version)
		}
	}
}

func TestCUDAImageAsksForTheDriverOfTheManual(t *testing.T) {
	manual, err := os.ReadFile(filepath.Join(root, "docs", "gpu.md"))
	must(t, err)
	oldest := regexp.MustCompile(`NVIDIA driver \| for CUDA (\d+)`).FindSubmatch(manual)
	if oldest == nil {
		t.Fatal("the manual names no driver")
	}
	want := `NVIDIA_REQUIRE_CUDA="cuda>=` + string(oldest[1]) + `.0"`
	if settings := instructions(t, "deploy/Dockerfile.cuda", "ENV"); !slices.Contains(settings, want) {
		t.Errorf("the image has %v, and lacks %s", settings, want)
	}
}
