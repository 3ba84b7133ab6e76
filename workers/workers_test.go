package workers

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"handoff/internal/cluster/runner"
	"handoff/internal/cluster/testserver"
	"handoff/internal/cluster/toy"
	"handoff/internal/fault"
	"handoff/internal/jobs/job"
)

func TestMain(m *testing.M) {
	toy.ServeIfRunner()
	os.Exit(m.Run())
}

func TestUnusableGPUsAreExplained(t *testing.T) {
	t.Setenv("PATH", "")
	t.Setenv("HANDOFF_CUDA_RUNNER", "")
	t.Setenv(visibleDevices, "0")
	wantProblem := func(config Config, want string) {
		t.Helper()
		config.Store = filepath.Join(t.TempDir(), "store")
		if _, err := New(t.Context(), config); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
	wantProblem(Config{GPUs: []int{0}}, "need the handoff-cuda binary")
	wantProblem(Config{GPUs: []int{1}, CUDARunner: os.Args[0]}, "CUDA_VISIBLE_DEVICES=0 names 1")
	for script, want := range map[string]string{
		"echo 'libcuda.so.1: cannot open shared object file' >&2; exit 127": "the NVIDIA driver (libcuda.so.1) is not installed",
		"echo 'no CUDA-capable device is detected'; exit 1":                 "no CUDA-capable device is detected",
		`echo '{"hello": {"protocol": 99}}' >&4; read -r _ <&3`:             "install both from one release",
		`echo '{"hello": {"protocol": 1}}' >&4; read -r _ <&3`:              "is not a CUDA runner",
	} {
		dir := t.TempDir()
		testserver.Must(t, os.WriteFile(filepath.Join(dir, "handoff-cuda"), []byte("#!/bin/sh\n"+script), 0o700))
		t.Setenv("PATH", dir)
		wantProblem(Config{GPUs: []int{0}}, want)
	}
}

func TestConfig(t *testing.T) {
	for threads, want := range map[int]int{1: 1, 2: 2, 8: 4, 64: 16} {
		if c, err := (Config{Threads: threads}).withDefaults(); err != nil || c.Slots != want {
			t.Errorf("%d cores give %d slots (%v), want %d", threads, c.Slots, err, want)
		}
	}
	for _, bad := range []Config{{Slots: -1}, {GPUs: []int{0, 0}}, {GPUs: []int{-1}}, {ClaimLife: time.Millisecond}, {Threads: -1}} {
		if _, err := bad.withDefaults(); !fault.IsInput(err) {
			t.Errorf("%+v gave %v", bad, err)
		}
	}
}

type fakeRunner struct{ threads int }

func (f *fakeRunner) SetThreads(n int) { f.threads = n }

func TestCoresFollowTheJobs(t *testing.T) {
	c, runners := &cores{total: 3}, make([]fakeRunner, 4)
	want := func(threads ...int) {
		t.Helper()
		for i, n := range threads {
			if runners[i].threads != n {
				t.Errorf("the shares are %v, want %v", runners, threads)
			}
		}
	}
	var leaves []func()
	for i, shares := range [][]int{{3}, {2, 1}, {1, 1, 1}, {1, 1, 1, 1}} {
		leaves = append(leaves, c.join(&runners[i]))
		want(shares...)
	}
	for _, leave := range leaves[1:] {
		leave()
	}
	want(3)
}

func TestGPUClosesAfterARefusalUntilAJobEnds(t *testing.T) {
	gpu := &device{slots: 4, isGPU: true}
	r := newAllocator([]*device{gpu})
	first := r.take(t.Context())
	if gpu.hasFreeSlot() || !first.reserve(runner.Reservation{Bytes: 30, Total: 100}) || !gpu.hasFreeSlot() {
		t.Fatal("a GPU is shared once, and only once, its job has reserved")
	}
	second := r.take(t.Context())
	granted := second.reserve(runner.Reservation{Bytes: 61, Total: 100})
	if second.leave(); granted || gpu.hasFreeSlot() {
		t.Error("the job that did not fit would come straight back")
	}
	first.leave()
	if !r.take(t.Context()).reserve(runner.Reservation{Bytes: 500, Total: 100}) {
		t.Error("a job alone was refused, so nobody would say how much it needs")
	}
}

func TestLogIsBoundedAndOnlyGrows(t *testing.T) {
	var log jobLog
	var stored string
	write := func(text []byte) error {
		if !strings.HasPrefix(string(text), stored) || len(text) == len(stored) {
			t.Errorf("a log of %d bytes was replaced by one of %d", len(stored), len(text))
		}
		stored = string(text)
		return nil
	}
	for i := range 40 {
		log.add(strings.Repeat("x", 50_000) + fmt.Sprintln(i))
		testserver.Must(t, log.flush(i == 39, write))
	}
	if len(stored) > logHeadBytes+logTailBytes+100 || !strings.HasSuffix(stored, "x39\n") || !strings.Contains(stored, "bytes left out") {
		t.Errorf("the log has %d bytes", len(stored))
	}
}

func TestMeter(t *testing.T) {
	var m meter
	const resumed, reached, steps = 1000, 6000, 10_000
	for step := resumed; step <= reached; step++ { // a step a second
		m.add(runner.Pulse{Progress: job.Progress{Step: step, Steps: steps, Loss: 1}}, time.Unix(int64(step), 0))
	}
	curve := m.newCurve()
	var gaps []int
	for i := range curve[1:] {
		gaps = append(gaps, curve[i+1].Step-curve[i].Step)
	}
	if len(curve) > mostPoints || curve[0].Step != resumed || reached-curve[len(gaps)].Step > slices.Max(gaps) || slices.Max(gaps) > 2*slices.Min(gaps) {
		t.Errorf("the curve is uneven: %v", curve)
	}
	if eta := m.running().ETASeconds; eta != steps-reached || m.newCurve() != nil {
		t.Errorf("the ETA is %v s", eta)
	}
}
