package cpu

import (
	"math"
	"runtime"
	"slices"
	"testing"

	"handoff/internal/dataset"
	"handoff/internal/nn/cpu/kernel"
	"handoff/internal/nn/graph"
	"handoff/internal/nn/loss"
	"handoff/internal/nn/lowered"
	"handoff/internal/nn/model"
	"handoff/internal/rng"
)

// problem is a network with a training plan, an inference plan and one batch of random images.
type problem struct {
	arch       string
	rows, side int
}

type trainer struct {
	lowered.Session
	step, infer *lowered.Plan
	feeds       lowered.Feeds
}

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func check(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func (p problem) open(t testing.TB, backend lowered.Backend) *trainer {
	t.Helper()
	spec, classes := must(model.Settings{Arch: p.arch}.Resolve()), 10
	if p.side == 224 {
		classes = 1000
	}
	net := must(model.New(model.Config{Spec: spec, Classes: classes, Input: dataset.Input{
		Kind: dataset.Image, Height: p.side, Width: p.side, StoredHeight: p.side, StoredWidth: p.side,
		Channels: 3, Mean: []float32{0.5, 0.5, 0.5}, Std: []float32{0.3, 0.3, 0.3},
	}}))
	training := model.Training{
		Loss:      must(loss.New(loss.Spec{Name: loss.CrossEntropy}, classes, 1)).Build,
		Optimizer: graph.Optimizer{Momentum: 0.9, Nesterov: true, WeightDecay: 5e-4},
	}
	tr := &trainer{step: must(net.StepPlan(training, p.rows)), infer: must(net.InferencePlan(p.rows))}
	tr.Session = must(backend.Open([]*lowered.Plan{tr.step, tr.infer}, nil))
	t.Cleanup(func() { check(t, tr.Close()) })
	check(t, net.Write(tr, net.Init(1)))

	random := rng.New(1, "batch").Rand()
	pixels, rows, labels := make([]byte, p.rows*p.side*p.side*3), make([]int32, p.rows), make([]int32, p.rows)
	for i := range pixels {
		pixels[i] = byte(random.Uint32())
	}
	for i := range rows {
		rows[i], labels[i] = int32(i), random.Int32N(10)
	}
	check(t, tr.Bind(graph.FeedImages, pixels))
	tr.feeds = lowered.Feeds{
		graph.FeedRows: {Ints: rows}, graph.FeedAffine: {Floats: slices.Repeat([]float32{1, 0, 0, 0, 1, 0}, p.rows)},
		loss.FeedLabel: {Ints: labels}, loss.FeedWeight: {Floats: slices.Repeat([]float32{1}, p.rows)},
	}
	training.Optimizer.Feed(tr.feeds, graph.Step{Number: 1, LR: 1e-4})
	return tr
}

// outcome trains for two steps, and returns the state and then the logits.
func (tr *trainer) outcome(t *testing.T) (all []float32) {
	t.Helper()
	for _, p := range []*lowered.Plan{tr.step, tr.step, tr.infer} {
		check(t, tr.Run(p, tr.feeds))
	}
	for _, v := range must(lowered.States(tr.step)) {
		all = append(all, make([]float32, v.Len())...)
		check(t, tr.Read(v.Name, all[len(all)-v.Len():]))
	}
	logits := make([]float32, tr.infer.Values[tr.infer.Outputs[model.OutputLogits]].Len())
	check(t, tr.Output(model.OutputLogits, logits))
	return append(all, logits...)
}

func smallProblems() []problem {
	if testing.Short() {
		return []problem{{"resnet8", 5, 16}}
	}
	return []problem{{"resnet8", 21, 28}, {"wrn10-2", 9, 32}, {"mobilenet_v2", 3, 64}, {"efficientnet_b0", 3, 64}, {"densenet121", 4, 32}}
}

func TestRunsIgnoreThreadsAndAllocateNothing(t *testing.T) {
	defer runtime.GOMAXPROCS(runtime.GOMAXPROCS(5))
	for _, p := range smallProblems() {
		t.Run(p.arch, func(t *testing.T) {
			tr := p.open(t, Backend{})
			sameBits(t, tr.outcome(t), p.open(t, Backend{Threads: 1}).outcome(t))
			// The count is the whole process's, so one clean run among a few settles it.
			allocates := func() bool {
				return testing.AllocsPerRun(1, func() {
					check(t, tr.Run(tr.step, tr.feeds))
					check(t, tr.Run(tr.infer, tr.feeds))
				}) > 0
			}
			for try := 1; allocates(); try++ {
				if try == 3 {
					t.Fatal("a run allocates")
				}
			}
		})
	}
}

func TestAVX512GivesTheBitsOfAVX2(t *testing.T) {
	if must(Kernels()) != kernel.AVX512 {
		t.Skip("this process does not use AVX-512; tools/test-avx512.sh emulates a processor that has it")
	}
	for _, p := range smallProblems() {
		t.Run(p.arch, func(t *testing.T) {
			sameBits(t, p.open(t, Backend{Kernels: kernel.AVX512}).outcome(t), p.open(t, Backend{Kernels: kernel.AVX2}).outcome(t))
		})
	}
}

func sameBits(t *testing.T, got, want []float32) {
	t.Helper()
	for i := range want {
		if math.Float32bits(got[i]) != math.Float32bits(want[i]) || math.IsNaN(float64(want[i])) {
			t.Fatalf("number %d is %v, want %v", i, got[i], want[i])
		}
	}
}
