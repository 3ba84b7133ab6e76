//go:build gpu

package main

import (
	"bytes"
	"debug/elf"
	"debug/gosym"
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
	t.Run("hold only what the GPU's jobs need", b.lean)
	t.Run("train through a worker", b.train)
	t.Run("explain why there is no GPU", b.explain)
	t.Run("name a failed launch, and carry on later", b.survive)
	t.Run("list every failure of the self-test", b.selftest)
	t.Run("give no speed for a NaN loss", b.benchNaN)
}

// travel checks that the binaries can be copied to a host with any supported driver.
func (b binaries) travel(t *testing.T) {
	size := float64(must(os.Stat(filepath.Join(string(b), "gpu-host.tar.gz")))(t).Size()) / (1 << 20)
	if t.Logf("the archive takes %.1f MiB", size); size > 64 {
		t.Error("that is more than 64 MiB")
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

// lean looks through the functions that are linked into the runner.
func (b binaries) lean(t *testing.T) {
	file := must(elf.Open(filepath.Join(string(b), "handoff-cuda")))(t)
	defer file.Close()
	lines := gosym.NewLineTable(must(file.Section(".gopclntab").Data())(t), file.Section(".text").Addr)
	functions := must(gosym.NewTable(nil, lines))(t).Funcs
	linked := func(prefix string) bool {
		return slices.ContainsFunc(functions, func(f gosym.Func) bool { return strings.HasPrefix(f.Name, prefix) })
	}
	if !linked("handoff/gpu.Main") {
		t.Fatal("the runner's functions cannot be read")
	}
	for _, unneeded := range []string{
		"gonum.org/v1/plot", "html/template.", "handoff/internal/results/report.", "handoff/internal/cluster/dashboard.",
		"github.com/hibiken/asynq", "github.com/redis/", "github.com/alicebob/", "github.com/prometheus/",
		"text/template.(*state).", // running a template makes the linker keep every method, which doubles the size
	} {
		if linked(unneeded) {
			t.Errorf("the runner holds %s; build it with -ldflags=-dumpdep to see what leads there", unneeded)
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

func (b binaries) selftest(t *testing.T) {
	const cases = "^conv/(1x1-odd|grouped|text)$"
	for name, c := range map[string]struct {
		env, precision string
		want           []string
	}{
		"a kernel faults":     {"HANDOFF_TEST_FAILING_KERNEL=unary", "fp32", []string{"FAIL fp32 conv/1x1-odd", "FAIL fp32 conv/text", "0 cases passed, 3 failed"}},
		"an engine faults":    {"HANDOFF_TEST_CUDNN=faulting", "bf16", []string{"engine 1 faulted", "2 cases passed, 1 failed"}},
		"an engine crashes":   {"HANDOFF_TEST_CUDNN=crashing", "bf16", []string{"conv/text: its process ended with signal: killed", "0 cases passed, 3 failed"}},
		"the card lacks bf16": {"HANDOFF_TEST_GPU_CAPABILITY=75", "bf16", []string{"exit status 2", "has no bf16"}},
	} {
		// What faults is remembered, so each has a cache of its own. It starts with the compiled kernels.
		cache := t.TempDir()
		copyKernels(t, cache)
		run := func() error {
			_, err := b.run(cache, []string{c.env, "HANDOFF_CUDA_CACHE=" + cache}, "selftest", "--device", "cuda", "--precision", c.precision, "--cases", cases)
			return err
		}
		err := run()
		for _, want := range c.want {
			if err == nil || !strings.Contains(err.Error(), want) {
				t.Errorf("%s: got %v, want it to say %q", name, err, want)
			}
		}
		if name == "an engine crashes" {
			_ = run() // the second death on one convolution bars the engine
		}
		if strings.HasPrefix(name, "an engine") {
			must(0, run())(t)
		}
	}
}

// copyKernels copies the compiled kernels from the cache that the tests share.
func copyKernels(t *testing.T, to string) {
	for _, entry := range must(filepath.Glob(os.Getenv("HANDOFF_CUDA_CACHE") + "/v1-*"))(t) {
		if data, _ := os.ReadFile(entry); bytes.Contains(data, []byte("handoff test image")) { // other tests remove entries
			must(0, os.WriteFile(filepath.Join(to, filepath.Base(entry)), data, 0o600))(t)
		}
	}
}

func (b binaries) benchNaN(t *testing.T) {
	args := []string{"bench", "--device", "cuda", "--arch", "linear", "--batch", "2", "--steps", "1"}
	output, err := b.run(t.TempDir(), []string{"HANDOFF_TEST_NAN_KERNEL=track"}, args...)
	if err == nil || !strings.Contains(output, "NaN or infinite at step 1") || strings.Contains(output, "images/s") {
		t.Errorf("got %v, want a failure and no speed, in\n%s", err, output)
	}
}
