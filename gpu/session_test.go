//go:build gpu

package gpu

import (
	"context"
	"errors"
	"fmt"
	"log"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"unsafe"

	"handoff/gpu/internal/diskcache"
	"handoff/gpu/internal/dynlib"
	"handoff/gpu/internal/gputest"
	"handoff/internal/fault"
	"handoff/internal/nn/graph"
	"handoff/internal/nn/loss"
	"handoff/internal/nn/lowered"
	"handoff/internal/nn/model"
	"handoff/internal/nn/reference"
	"handoff/internal/rng"
)

const (
	side      = 8
	batchRows = 4
	tableRows = 32
)

// count asks the test driver how many calls of a kind it has had.
func count(t *testing.T, kind string) int {
	t.Helper()
	var counter dynlib.Function
	bind := func(l *dynlib.Library) error {
		return l.Bind(map[string]*dynlib.Function{"handoff_test_count": &counter})
	}
	_, err := dynlib.Path{""}.Load(bind, "libcuda.so.1")
	gputest.Must(t, err)
	name := append([]byte(kind), 0)
	return int(counter.Call(uintptr(unsafe.Pointer(&name[0]))))
}

// trainer trains a tiny ResNet, with other examples and another learning rate at each step.
type trainer struct {
	t *testing.T
	gputest.Training
	lowered.Session
}

func newTrainer(t *testing.T, b lowered.Backend, pinned []byte) (trainer, error) {
	gputest.Setting(t, "HANDOFF_TEST_DRIVER")
	config := model.Config{Spec: model.Spec{Arch: "resnet8", Width: 8}, Input: gputest.Images(side), Classes: 3}
	training := gputest.Train(t, config, batchRows)
	session, err := b.Open([]*lowered.Plan{training.Step}, pinned)
	if err != nil {
		return trainer{}, err
	}
	t.Cleanup(func() { _ = session.Close() }) // it fails after the faults that some tests cause
	pixels, draws := make([]byte, tableRows*side*side*3), rng.New(0, "pixels").Rand()
	for i := range pixels {
		pixels[i] = byte(draws.Uint32())
	}
	return trainer{t, training, session}, errors.Join(training.Write(session, training.Init(0)), session.Bind(graph.FeedImages, pixels))
}

func startTrainer(t *testing.T, b lowered.Backend, pinned []byte) trainer {
	t.Helper()
	tr, err := newTrainer(t, b, pinned)
	gputest.Must(t, err)
	return tr
}

func (tr trainer) steps(first, last int) error {
	for step := first; step <= last; step++ {
		rows, labels := make([]int32, batchRows), make([]int32, batchRows)
		for i := range rows {
			rows[i] = int32((step*batchRows + i) % tableRows)
			labels[i] = rows[i] % 3
		}
		feeds := lowered.Feeds{
			graph.FeedRows: {Ints: rows}, graph.FeedAffine: {Floats: slices.Repeat([]float32{1, 0, 0, 0, 1, 0}, batchRows)},
			loss.FeedLabel: {Ints: labels}, loss.FeedWeight: {Floats: slices.Repeat([]float32{1}, batchRows)},
		}
		tr.Optimizer.Feed(feeds, graph.Step{Number: step, LR: 0.02 / float64(step)})
		if err := tr.Run(tr.Step, feeds); err != nil {
			return err
		}
	}
	return nil
}

// state returns all of the session's state, as a checkpoint would.
func (tr trainer) state() map[string][]float32 {
	values, err := lowered.States(tr.Step)
	gputest.Must(tr.t, err)
	state := map[string][]float32{}
	for _, v := range values {
		state[v.Name] = make([]float32, v.Len())
		gputest.Must(tr.t, tr.Read(v.Name, state[v.Name]))
	}
	return state
}

func sameBits(a, b map[string][]float32) bool { return maps.EqualFunc(a, b, slices.Equal) }

// freshChoices makes the device forget which engines it has chosen. Compiled kernels stay cached.
func freshChoices(t *testing.T, d *gpu) { d.card.Cache = diskcache.Dir(t.TempDir()) }

func captureLog(t *testing.T) *strings.Builder {
	var text strings.Builder
	log.SetOutput(&text)
	t.Cleanup(func() { log.SetOutput(os.Stderr) })
	return &text
}

func wantMention(t *testing.T, got any, wants ...string) {
	t.Helper()
	for _, want := range wants {
		if !strings.Contains(fmt.Sprint(got), want) {
			t.Errorf("got %v, want it to say %q", got, want)
		}
	}
}

func TestAStepIsOneGraphAndNoWait(t *testing.T) {
	tr, want := startTrainer(t, backendOf(t, open(t), "fp32"), nil), startTrainer(t, reference.Backend{}, nil)
	gputest.Must(t, tr.steps(1, 2))
	calls := map[string]int{"replay": 6, "upload": 6, "launch": 0, "cudnn": 0, "sync": 0, "download": 0, "pageable upload": 0, "allocation": 0}
	for kind := range calls {
		calls[kind] += count(t, kind)
	}
	gputest.Must(t, tr.steps(3, 8))
	for kind, want := range calls {
		if got := count(t, kind); got != want {
			t.Errorf("%+d calls of %s beyond those expected in six steps", got-want, kind)
		}
	}

	// Had a step been given another's feeds, the losses would not add up to the reference's.
	gputest.Must(t, want.steps(1, 8))
	ratio := tr.state()[graph.StateMeter][lowered.MeterSum] / want.state()[graph.StateMeter][lowered.MeterSum]
	if near := ratio > 0.9999 && ratio < 1.0001; !near {
		t.Errorf("the summed loss is %v times the reference's", ratio)
	}
}

func TestReplayEqualsSingleLaunches(t *testing.T) {
	d, launches := open(t), 0
	profiled, err := d.Backend(t.Context(), "bf16", func(lowered.Timing) { launches++ })
	gputest.Must(t, err)
	replayed, stepwise := startTrainer(t, backendOf(t, d, "bf16"), nil), startTrainer(t, profiled, nil)
	gputest.Must(t, errors.Join(replayed.steps(1, 3), stepwise.steps(1, 3)))
	if !sameBits(replayed.state(), stepwise.state()) || launches == 0 {
		t.Errorf("the results differ, or the profile heard of no launch (%d)", launches)
	}
}

func TestResumeRepeatsThePinnedEngines(t *testing.T) {
	d := open(t)
	freshChoices(t, d)
	b := backendOf(t, d, "fp32")
	unbroken := startTrainer(t, b, nil)
	gputest.Must(t, unbroken.steps(1, 2))
	checkpoint := unbroken.state()
	gputest.Must(t, unbroken.steps(3, 4))

	resumesExactly := func(pinned []byte) bool {
		resumed := startTrainer(t, b, pinned)
		for name, data := range checkpoint {
			gputest.Must(t, resumed.Write(name, data))
		}
		gputest.Must(t, resumed.steps(3, 4))
		return sameBits(resumed.state(), unbroken.state())
	}
	t.Setenv("HANDOFF_TEST_CUDNN", "reversed") // another engine is now the fastest
	if !resumesExactly(nil) {
		t.Error("the cached choices were not used")
	}
	freshChoices(t, d)
	if !resumesExactly(unbroken.Pinned()) {
		t.Error("the pinned choices were not used")
	}
	if resumesExactly(nil) {
		t.Error("other engines gave the same bits, so this test proves nothing")
	}
	logged := captureLog(t)
	resumesExactly([]byte(strings.Replace(string(unbroken.Pinned()), "cuDNN 9", "cuDNN 8", 1)))
	wantMention(t, logged, "resuming on another setup")
}

func TestCuDNNIsChecked(t *testing.T) {
	for _, precision := range []string{"fp32", "bf16"} {
		for mode, c := range map[string]struct{ warning, failure string }{
			"fastest-wrong":       {warning: "is off by"},
			"uncapturable":        {},
			"no-engines":          {warning: "a slower kernel will run it"},
			"older-than-the-card": {warning: "an unknown architecture"},
			"wrong":               {warning: "chosen before cannot be used", failure: "no engine of cuDNN's agrees"},
			"unsteady":            {failure: "two runs of engine"},
		} {
			t.Run(precision+"/"+mode, func(t *testing.T) {
				d, logged := open(t), captureLog(t)
				freshChoices(t, d)
				b := backendOf(t, d, precision)
				var pinned []byte
				if mode == "wrong" {
					pinned = startTrainer(t, b, nil).Pinned() // even an engine that passed before is checked
				}
				t.Setenv("HANDOFF_TEST_CUDNN", mode)
				tr, err := newTrainer(t, b, pinned)
				wantMention(t, logged, c.warning)
				if c.failure == "" {
					gputest.Must(t, err)
					gputest.Must(t, errors.Join(tr.steps(1, 2), tr.Sync()))
				} else if wantMention(t, err, c.failure); !fault.IsFinal(err) {
					t.Error("the job would be tried again")
				}
			})
		}
	}
}

func TestALackOfEnginesIsNotCached(t *testing.T) {
	captureLog(t)
	d := open(t)
	freshChoices(t, d)
	b := backendOf(t, d, "bf16")
	t.Setenv("HANDOFF_TEST_CUDNN", "no-engines")
	without := startTrainer(t, b, nil).Pinned()
	t.Setenv("HANDOFF_TEST_CUDNN", "")
	if with := startTrainer(t, b, nil).Pinned(); slices.Equal(with, without) {
		t.Errorf("cuDNN has engines again, and the choices are still %s", with)
	}
}

func TestFailedLaunchesAreNamed(t *testing.T) {
	t.Run("in the first step", func(t *testing.T) {
		tr := startTrainer(t, backendOf(t, open(t), "bf16"), nil)
		t.Setenv("HANDOFF_TEST_FAILING_KERNEL", "batch_norm_grad_data")
		wantMention(t, tr.steps(1, 1), "batch_norm_grad_data", "unspecified launch failure")
	})
	t.Run("in a replay", func(t *testing.T) {
		tr := startTrainer(t, backendOf(t, open(t), "bf16"), nil)
		gputest.Must(t, tr.steps(1, 1))
		t.Setenv("HANDOFF_TEST_FAILING_KERNEL", "sgd")
		gputest.Must(t, tr.steps(2, 2))
		// So no checkpoint can be made from what a failed step left.
		wantMention(t, tr.Read(graph.StateMeter, make([]float32, lowered.MeterLen)), "unspecified launch failure", "HANDOFF_CUDA_DEBUG")
	})
}

func TestMemory(t *testing.T) {
	var reserved []int64
	refusal := error(nil)
	gputest.Setting(t, "HANDOFF_TEST_DRIVER")
	d, err := openGPU(func(_ context.Context, need, _ int64) error {
		reserved = append(reserved, need)
		return refusal
	})
	gputest.Must(t, err)
	defer d.Close()
	b := backendOf(t, d, "bf16")

	refusal = errors.New("no room beside the others")
	if _, err := newTrainer(t, b, nil); !errors.Is(err, refusal) || count(t, "bytes") != 0 {
		t.Errorf("after a refused reservation: %v, with %d bytes held", err, count(t, "bytes"))
	}
	refusal = nil
	tr := startTrainer(t, b, nil)
	gputest.Must(t, errors.Join(tr.Bind(graph.FeedImages, make([]byte, 100<<20)), tr.steps(1, 2)))
	if held := count(t, "bytes"); held < 100<<20 || int64(held+overhead) > slices.Max(reserved)+1<<20 {
		t.Errorf("%d bytes are held, and %v were reserved", held, reserved)
	}

	t.Setenv("HANDOFF_TEST_GPU_MIB", "200")
	_, err = b.Open([]*lowered.Plan{gputest.Standard(t, "resnet56", 512).Step}, nil)
	if wantMention(t, err, "needs 1.", "GiB of GPU memory", "micro_batch"); !fault.IsFinal(err) {
		t.Error("a job that can never fit would be tried again")
	}
	gputest.Must(t, tr.Close())
	if held := count(t, "bytes"); held != 0 || d.budget.held != 0 {
		t.Errorf("%d bytes are left, and the budget counts %d", held, d.budget.held)
	}
}

func TestACardWithoutBF16(t *testing.T) {
	gputest.Setting(t, "HANDOFF_TEST_DRIVER")
	t.Setenv("HANDOFF_TEST_GPU_CAPABILITY", "75")
	d := open(t)
	_, err := d.Backend(t.Context(), "bf16", nil)
	wantMention(t, err, "sm_75", "precision: fp32")
	backendOf(t, d, "fp32")
}

func TestMissingLibraries(t *testing.T) {
	gputest.Setting(t, "HANDOFF_TEST_DRIVER")
	doubles := gputest.Setting(t, dynlib.Setting)
	for name, c := range map[string]struct{ installed, use, warning, failure string }{
		"no NVRTC":           {installed: "libcudnn.so.9", failure: "libnvrtc.so.12 was not found in"},
		"no cuDNN":           {installed: "libnvrtc.so.12", warning: "much slower than cuDNN's"},
		"no cuDNN, required": {installed: "libnvrtc.so.12", use: "required", failure: "cuDNN 9 is not installed"},
		"no cuBLASLt":        {installed: "libnvrtc.so.12 libcudnn.so.9", failure: "it needs cuBLASLt"},
		"a misspelt setting": {use: "of", failure: "must be auto, required or off"},
	} {
		t.Run(name, func(t *testing.T) {
			folder, logged := t.TempDir(), captureLog(t)
			for library := range strings.FieldsSeq(c.installed) {
				gputest.Must(t, os.Symlink(filepath.Join(doubles, library), filepath.Join(folder, library)))
			}
			t.Setenv(dynlib.Setting, folder)
			t.Setenv("HANDOFF_CUDNN", c.use)
			d, err := openGPU(nil)
			wantMention(t, logged, c.warning)
			if c.failure != "" {
				wantMention(t, err, c.failure)
				return
			}
			gputest.Must(t, err)
			gputest.Must(t, d.Close())
		})
	}
}
