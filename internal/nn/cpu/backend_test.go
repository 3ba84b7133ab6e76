package cpu

import (
	"runtime"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"handoff/internal/nn/conformance"
	"handoff/internal/nn/cpu/kernel"
	"handoff/internal/nn/graph"
	"handoff/internal/nn/lowered"
)

func conform(t *testing.T, backend Backend, skip func(conformance.Case) bool) {
	for _, c := range slices.DeleteFunc(conformance.Cases(), skip) {
		if err := c.Run(backend, conformance.FP32); err != nil {
			t.Errorf("%s: %v", c.Name, err)
		}
	}
}

func TestConformance(t *testing.T) {
	conform(t, Backend{}, func(c conformance.Case) bool { return c.Large && testing.Short() })
}

// The ImageNet networks reach no portable kernel that the other cases miss, and are slow on them.
func TestPortableConformance(t *testing.T) {
	if testing.Short() {
		t.Skip("too slow under an emulator")
	}
	conform(t, Backend{Kernels: kernel.Portable}, func(c conformance.Case) bool { return c.Large && strings.HasPrefix(c.Name, "pytorch/") })
}

// An expression on State must be computed before that is updated, however late it is read.
func TestStateIsReadBeforeItsUpdate(t *testing.T) {
	s := newSketch(0)
	total := s.Add(lowered.Value{Name: "total", Shape: []int{8}, Storage: lowered.State})
	before := s.apply(lowered.Unary{N: 8, Func: lowered.Affine, A: 2, B: 1}, []int{8}, total)
	scalars := s.Add(lowered.Value{Shape: []int{2}, Storage: lowered.Const, Data: []float32{1, 1}})
	update := lowered.Instr{Op: lowered.Accumulate{}, In: []lowered.ID{scalars, s.feed(1, 8), total}, Out: []lowered.ID{total}}
	s.Instrs = append(s.Instrs, update)
	s.keep(s.apply(lowered.Unary{N: 8, Func: lowered.Abs}, []int{8}, before))
	s.Instrs = append(s.Instrs, update)

	session := must(Backend{}.Open([]*lowered.Plan{&s.Plan}, nil))
	defer func() { check(t, session.Close()) }()
	check(t, session.Run(&s.Plan, s.feeds))
	for name := range s.Outputs {
		got := make([]float32, 8)
		if check(t, session.Output(name, got)); got[0] != 1 {
			t.Errorf("2*0 + 1 = %v", got[0])
		}
	}
}

func TestMisuseIsAnError(t *testing.T) {
	tr := problem{"resnet8", 2, 8}.open(t, Backend{})
	expectError := func(want string, err error) {
		t.Helper()
		if err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got the error %v, want %q", err, want)
		}
	}
	expectError("no state named", tr.Read("absent", nil))
	expectError("elements, not 0", tr.Write(must(lowered.States(tr.step))[0].Name, nil))
	expectError("not given to Open", tr.Run(&lowered.Plan{}, nil))
	expectError("feed", tr.Run(tr.step, nil))
	tr.feeds[graph.FeedRows].Ints[1] = 2
	expectError("index 2 is outside a table of 2 rows", tr.Run(tr.step, tr.feeds))
	check(t, tr.Close())
	expectError("closed", tr.Run(tr.step, tr.feeds))
}

func TestPoolRunsEachTaskOnce(t *testing.T) {
	defer runtime.GOMAXPROCS(runtime.GOMAXPROCS(0))
	threads := newPool(4, func() *worker { return nil })
	defer threads.close()
	for round := range 600 {
		if round%50 == 0 {
			procs := 1 + round/50%6
			runtime.GOMAXPROCS(procs)
			if got := threads.resize(); got != min(procs, 4) {
				t.Fatalf("%d threads with GOMAXPROCS %d and a limit of 4", got, procs)
			}
		}
		runs := make([]atomic.Int32, round%9)
		threads.run(phase{tasks: len(runs), spare: min(round%4, len(runs)), run: func(_ *worker, task int) {
			if round%70 == task {
				time.Sleep(2 * patience) // sends the other threads to sleep
			}
			runs[task].Add(1)
		}})
		for task := range runs {
			if n := runs[task].Load(); n != 1 {
				t.Fatalf("round %d: task %d ran %d times", round, task, n)
			}
		}
	}
}

func TestPeakIsMeasured(t *testing.T) {
	if peak := must(Backend{Threads: 1}.Peak()); !(peak > 0 && peak < 1e12) {
		t.Errorf("one thread reaches %g FLOP/s", peak)
	}
}
