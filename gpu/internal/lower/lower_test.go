package lower_test

import (
	"os"
	"strings"
	"testing"

	"handoff/gpu/internal/cudnn"
	"handoff/gpu/internal/gputest"
	"handoff/gpu/internal/kernel"
	"handoff/gpu/internal/lower"
	"handoff/internal/fault"
	"handoff/internal/nn/lowered"
	"handoff/internal/nn/model"
)

const kernels = "../../kernels"

func mustLower(t *testing.T, p *lowered.Plan, bf16, withCuDNN bool) *lower.Program {
	t.Helper()
	program, err := lower.Lower(p, lower.Options{BF16: bf16, CuDNN: func(cudnn.Problem) (int, bool) { return 1000, withCuDNN }})
	gputest.Must(t, err)
	return program
}

// anywhere is a kernel.Memory in which only the types of values matter.
type anywhere struct{ *lower.Program }

func (a anywhere) Locate(id lowered.ID) (uint64, string) { return 256, a.Elements[id] }
func (anywhere) Keep([]byte) uint64                      { return 256 }

// The test driver is too slow for full-sized networks, so this checks what can be without running them.
func TestFullSizedLaunchesAreValid(t *testing.T) {
	signatures := map[kernel.Module]map[string][]kernel.Parameter{}
	check := func(program *lower.Program, launch kernel.Launch) {
		if signatures[launch.Module] == nil {
			source, err := launch.Module.Source(os.DirFS(kernels))
			gputest.Must(t, err)
			signatures[launch.Module] = kernel.Signatures(source)
		}
		_, err := launch.Encode(signatures[launch.Module][launch.Kernel], anywhere{program})
		gputest.Must(t, err)
		if x, y := launch.Grid[0], launch.Grid[1]; x < 1 || x*kernel.Block >= 1<<31 || y < 1 || y > 65535 {
			t.Errorf("%s of %s has the grid %v", launch.Kernel, launch.Shape, launch.Grid)
		}
	}
	for _, arch := range model.Architectures() {
		step := gputest.Standard(t, arch, 1024).Step
		for _, program := range []*lower.Program{mustLower(t, step, true, true), mustLower(t, step, false, false)} {
			for _, instr := range program.Instrs {
				if launch, ok := instr.Op.(kernel.Launch); ok {
					check(program, launch)
				}
			}
		}
	}
}

func TestResNetIsFused(t *testing.T) {
	const convolutions = 9
	counts := map[string]int{}
	program := mustLower(t, gputest.Standard(t, "resnet8", 128).Step, true, true)
	for _, instr := range program.Instrs {
		counts[instr.Op.Name()]++
		if launch, ok := instr.Op.(kernel.Launch); ok && launch.Kernel == "binary" && program.Elements[instr.In[0]] == kernel.BFloat16 {
			t.Errorf("an addition of activations %s is a pass of its own", launch.Shape)
		}
	}
	for name, want := range map[string]int{
		"sgd": 1, "convert": 1, "running_stats": 0, "conv": 0,
		"batch_stats": convolutions, "batch_norm": convolutions,
		"batch_norm_grad_params": convolutions, "batch_norm_grad_data": convolutions,
	} {
		if counts[name] != want {
			t.Errorf("%d launches of %s, want %d; all: %v", counts[name], name, want, counts)
		}
	}
}

func TestBF16HalvesTheArena(t *testing.T) {
	step := gputest.Standard(t, "resnet56", 128).Step
	bytes := func(bf16 bool) float64 {
		layout, err := lower.Place([]*lower.Program{mustLower(t, step, bf16, true)})
		gputest.Must(t, err)
		return float64(layout.Bytes)
	}
	if ratio := bytes(true) / bytes(false); ratio < 0.5 || ratio > 0.55 {
		t.Errorf("bf16 takes %.2f of fp32's memory", ratio)
	}
}

func TestRefusesArraysBeyondItsIndices(t *testing.T) {
	_, err := lower.Lower(gputest.Standard(t, "mobilenet_v2", 2048).Step, lower.Options{})
	if !fault.IsInput(err) || !strings.Contains(err.Error(), "micro_batch") {
		t.Errorf("got %v, want advice to set micro_batch", err)
	}
}
