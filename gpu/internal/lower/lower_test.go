package lower_test

import (
	"errors"
	"os"
	"slices"
	"strings"
	"testing"

	"handoff/gpu/internal/cudnn"
	"handoff/gpu/internal/gputest"
	"handoff/gpu/internal/kernel"
	"handoff/gpu/internal/lower"
	"handoff/internal/fault"
	"handoff/internal/nn/conformance"
	"handoff/internal/nn/lowered"
	"handoff/internal/nn/model"
)

const kernels = "../../kernels"

func mustLower(t *testing.T, p *lowered.Plan, bf16, withCuDNN bool) *lower.Program {
	t.Helper()
	return lowerWith(t, p, bf16, func(p cudnn.Problem) lower.Way { return lower.Ways(p, withCuDNN)[0] })
}

func lowerWith(t *testing.T, p *lowered.Plan, bf16 bool, choose func(cudnn.Problem) lower.Way) *lower.Program {
	t.Helper()
	program, err := lower.Lower(p, lower.Options{BF16: bf16, Way: func(p cudnn.Problem) lower.Way {
		way := choose(p)
		way.Workspace = 1000
		return way
	}})
	gputest.Must(t, err)
	return program
}

// preferVariants chooses a variant wherever there is one.
func preferVariants(p cudnn.Problem) lower.Way {
	ways := lower.Ways(p, true)
	return ways[max(0, slices.IndexFunc(ways, func(w lower.Way) bool { return w.Variant != "" }))]
}

// lowerings returns a plan's programs in both precisions, with and without cuDNN and the variants.
func lowerings(t *testing.T, p *lowered.Plan) []*lower.Program {
	return []*lower.Program{
		mustLower(t, p, true, true), mustLower(t, p, false, false), lowerWith(t, p, true, preferVariants), lowerWith(t, p, false, preferVariants),
	}
}

var errOnlyLowered = errors.New("only lowered")

// planReader is a backend that is shown its plans, and then gives up.
type planReader func(*lowered.Plan)

func (read planReader) Open(plans []*lowered.Plan, _ []byte) (lowered.Session, error) {
	for _, p := range plans {
		read(p)
	}
	return nil, errOnlyLowered
}

func readPlans(t *testing.T, cases []conformance.Case, read planReader) {
	for _, c := range cases {
		if err := c.Run(read, conformance.FP32); !errors.Is(err, errOnlyLowered) {
			t.Fatalf("%s: %v", c.Name, err)
		}
	}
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
		for _, program := range lowerings(t, step) {
			for _, instr := range program.Instrs {
				if launch, ok := instr.Op.(kernel.Launch); ok {
					check(program, launch)
				}
			}
		}
	}
}

func TestConformanceReachesTheLargestSums(t *testing.T) {
	tallest := map[string]int{}
	full := slices.DeleteFunc(conformance.Cases(), func(c conformance.Case) bool { return !strings.Contains(c.Name, "full-batch") })
	readPlans(t, full, func(p *lowered.Plan) {
		for _, program := range lowerings(t, p) {
			for _, instr := range program.Instrs {
				if launch, ok := instr.Op.(kernel.Launch); ok {
					tallest[launch.Kernel] = max(tallest[launch.Kernel], launch.Grid[1])
				}
			}
		}
	})
	for name, most := range map[string]int{
		"batch_stats": 256, "batch_norm_grad_params": 256, "sum": 256, "conv_grad_weights": 256,
		"depthwise_grad_weights_one_pass": 256, "depthwise_grad_weights": 512 / 3,
	} {
		if tallest[name] != most {
			t.Errorf("%s shares a sum between at most %d blocks, and training between %d", name, tallest[name], most)
		}
	}
}

// The test driver runs one kernel at a time, so it cannot see two that use the same memory at once.
func TestABranchSharesOnlyItsInputs(t *testing.T) {
	for _, arch := range []string{"resnet56", "efficientnet_b0", "textcnn"} {
		step := gputest.Standard(t, arch, 128).Step
		readOnly := map[lowered.ID]bool{}
		for _, instr := range step.Instrs {
			if _, ok := instr.Op.(lowered.ConvGradWeights); ok {
				readOnly[instr.In[0]], readOnly[instr.In[1]] = true, true
			}
		}
		for _, p := range lowerings(t, step) {
			layout, err := lower.Place([]*lower.Program{p})
			gputest.Must(t, err)
			at := layout.Offsets[0]
			var aside []lowered.ID
			forked, beside := 0, 0
			for _, instr := range p.Instrs {
				operands := slices.DeleteFunc(slices.Clone(instr.In), func(id lowered.ID) bool { return id == lowered.None || at[id] < 0 })
				if fork, ok := instr.Op.(lower.Fork); ok {
					forked = fork.Count
				} else if instr.Op == (lower.Join{}) {
					aside = nil
				} else if forked > 0 {
					aside, forked = append(aside, operands...), forked-1
				} else if len(aside) > 0 {
					beside++
					for _, a := range aside {
						for _, b := range operands {
							if at[a] < at[b]+p.Bytes(b) && at[b] < at[a]+p.Bytes(a) && (a != b || !readOnly[a]) {
								t.Fatalf("%s: %s uses value %d while the branch uses value %d in the same memory", arch, instr.Op.Name(), b, a)
							}
						}
					}
				}
			}
			if len(aside) > 0 || beside < p.Forks() || p.Forks() < 2 {
				t.Errorf("%s: %d launches run beside %d forks, and %d values are never joined", arch, beside, p.Forks(), len(aside))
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
