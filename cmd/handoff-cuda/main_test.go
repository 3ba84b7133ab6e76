//go:build gpu

package main

import (
	"bytes"
	"debug/elf"
	"encoding/csv"
	"fmt"
	"math"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"

	"handoff/internal/format/npy"
)

const sweep = `
data:
  source: glyphs
  glyphs: {train: 420, test: 96, classes: 3, size: 8, difficulty: 0.1}
  holdout: 32
train: {epochs: 2, batch_size: 16, lr: 0.05, nesterov: true, schedule: cosine}
models:
  small: {arch: linear}
  large: {arch: resnet8, width: 8}
cascade: {models: [small, large], rules: [confidence]}
`

// binaries is a folder that the build script has filled.
type binaries string

func must[T any](value T, err error) func(*testing.T) T {
	return func(t *testing.T) T {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
		return value
	}
}

func (b binaries) run(dir string, env []string, args ...string) (string, error) {
	cmd := exec.Command(filepath.Join(string(b), "handoff"), args...)
	cmd.Dir, cmd.Env = dir, slices.Concat(os.Environ(), []string{"HANDOFF_CACHE=" + dir, "HANDOFF_STORE=", "HANDOFF_REDIS="}, env)
	output, err := cmd.CombinedOutput()
	if err != nil {
		err = fmt.Errorf("handoff %s: %w\n%s", strings.Join(args, " "), err, output)
	}
	return string(output), err
}

func workspace(t *testing.T) string {
	dir := t.TempDir()
	must(0, os.WriteFile(filepath.Join(dir, "sweep.yaml"), []byte(sweep), 0o600))(t)
	return dir
}

func TestBinaries(t *testing.T) {
	if os.Getenv("HANDOFF_TEST_DRIVER") == "" && os.Getenv("HANDOFF_CI") != "1" {
		t.Skip("run tools/test-gpu.sh")
	}
	b := binaries(t.TempDir())
	if output, err := exec.Command("../../tools/build-cuda.sh", string(b)).CombinedOutput(); err != nil {
		t.Fatalf("%v\n%s", err, output)
	}
	t.Run("travel", b.travel)
	t.Run("train through a worker", b.train)
	t.Run("explain why there is no GPU", b.explain)
	t.Run("name a failed launch, and carry on later", b.survive)
}

// travel checks that the binaries can be copied to a host with any supported driver.
func (b binaries) travel(t *testing.T) {
	mib := func(name string) float64 {
		return float64(must(os.Stat(filepath.Join(string(b), name)))(t).Size()) / (1 << 20)
	}
	cli, runner := mib("handoff"), mib("handoff-cuda")
	if t.Logf("handoff takes %.1f MiB, and handoff-cuda %.1f", cli, runner); cli+runner >= 64 {
		t.Error("that is 64 MiB or more in all. If handoff-cuda has doubled, the linker now keeps every method: " +
			"build it with -ldflags=-dumpdep, and see what leads to the first ReflectMethod")
	}
	file := must(elf.Open(filepath.Join(string(b), "handoff-cuda")))(t)
	defer file.Close()
	if paths := append(must(file.DynString(elf.DT_RUNPATH))(t), must(file.DynString(elf.DT_RPATH))(t)...); len(paths) > 0 {
		t.Errorf("the runner looks for libraries in %q", paths)
	}
	stubs := filepath.SplitList(os.Getenv("HANDOFF_TEST_DRIVER_STUBS"))
	if len(stubs) != 2 {
		t.Fatalf("want the stubs of CUDA 12 and 13, got %q", stubs)
	}
	for _, path := range stubs {
		stub := must(elf.Open(path))(t)
		defer stub.Close()
		offered := must(stub.DynamicSymbols())(t)
		for _, symbol := range must(file.DynamicSymbols())(t) {
			needed := symbol.Section == elf.SHN_UNDEF && strings.HasPrefix(symbol.Name, "cu")
			if needed && !slices.ContainsFunc(offered, func(s elf.Symbol) bool { return s.Name == symbol.Name }) {
				t.Errorf("%s lacks %s", path, symbol.Name)
			}
		}
	}
}

func accuracy(t *testing.T, results, model string) float64 {
	rows := must(csv.NewReader(bytes.NewReader(must(os.ReadFile(filepath.Join(results, "metrics.csv")))(t))).ReadAll())(t)
	for _, row := range rows {
		if slices.Contains(row, "model:"+model) && slices.Contains(row, "accuracy") {
			return must(strconv.ParseFloat(row[len(row)-1], 64))(t)
		}
	}
	t.Fatalf("no accuracy of %s in %v", model, rows)
	return 0
}

func only(t *testing.T, pattern string) string {
	matches := must(filepath.Glob(pattern))(t)
	if len(matches) != 1 {
		t.Fatalf("%s matches %q", pattern, matches)
	}
	return matches[0]
}

func (b binaries) train(t *testing.T) {
	dir := workspace(t)
	replays := filepath.Join(dir, "replays")
	must(b.run(dir, []string{"HANDOFF_TEST_REPLAYS=" + replays, "HANDOFF_CUDNN=required"},
		"run", "sweep.yaml", "--device", "auto", "--out", "gpu", "--weights", "--predictions"))(t)
	if got := accuracy(t, dir+"/gpu", "large"); !(got >= 0.8) {
		t.Errorf("the ResNet's accuracy is %v, where chance is 1/3", got)
	}
	// Each of two models takes 50 steps, and launches the first of each batch size one by one.
	if got := must(os.Stat(replays))(t).Size(); got < 2*48 {
		t.Errorf("only %d graphs were launched", got)
	}

	weights := only(t, dir+"/gpu/models/*/seed-0/large.safetensors")
	must(b.run(dir, nil, "run", "sweep.yaml", "--device", "cpu", "--out", "cpu", "--predictions",
		"--set", "models.large.weights="+weights, "--set", "models.large.train.epochs=0"))(t)
	probabilities := func(device string) []float32 {
		return must(npy.ReadFile(only(t, dir+"/"+device+"/predictions/*/seed-0/large.test.npy")))(t).Float32s()
	}
	onGPU, onCPU := probabilities("gpu"), probabilities("cpu")
	for i := range onCPU {
		if difference := math.Abs(float64(onGPU[i] - onCPU[i])); !(difference < 0.03) {
			t.Fatalf("the same weights give probability %d as %v in bf16 on the GPU, and %v on the CPU", i, onGPU[i], onCPU[i])
		}
	}
}

func (b binaries) explain(t *testing.T) {
	for want, env := range map[string]string{
		"no CUDA-capable device":          "CUDA_VISIBLE_DEVICES=-1",
		"test double, not a GPU's driver": "HANDOFF_TEST_DRIVER=",
		"kernels are compiled by NVRTC":   "HANDOFF_CUDA_LIBS=" + t.TempDir(),
		"absent: no such file":            "HANDOFF_CUDA_RUNNER=" + t.TempDir() + "/absent",
	} {
		output, err := b.run(workspace(t), []string{env}, "run", "sweep.yaml", "--device", "cuda")
		if err == nil || !strings.Contains(output, want) {
			t.Errorf("with %s: got %v, want a failure that says %q, in\n%s", env, err, want, output)
		}
	}
}

func (b binaries) survive(t *testing.T) {
	dir := workspace(t)
	args := []string{"run", "sweep.yaml", "--device", "cuda", "--set", "train.epochs=1", "--set", "data.train_size=32"}
	output, err := b.run(dir, []string{"HANDOFF_TEST_FAILING_KERNEL=batch_stats"}, args...)
	if err == nil || !strings.Contains(err.Error(), "exit status 3") || !strings.Contains(output, "batch_stats") {
		t.Fatalf("got %v, want exit status 3 and the kernel's name, in\n%s", err, output)
	}
	must(b.run(dir, nil, args...))(t)
}
