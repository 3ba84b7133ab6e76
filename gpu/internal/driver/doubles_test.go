//go:build gpu

package driver_test

import (
	"errors"
	"os"
	"slices"
	"strings"
	"sync"
	"testing"

	"handoff/gpu/internal/driver"
	"handoff/gpu/internal/dynlib"
	"handoff/gpu/internal/gputest"
	"handoff/gpu/internal/nvrtc"
)

// These tests are of the test driver: every other test's pass means little unless it is strict.

const threads = 64

var faultyKernels = sync.OnceValues(func() ([]byte, error) {
	source, err := os.ReadFile("../../testdata/faults.cu")
	if err != nil {
		return nil, err
	}
	compiler, err := nvrtc.Load(dynlib.DefaultPath(), 12)
	if err != nil {
		return nil, err
	}
	image, _, err := compiler.Compile("faults.cu", string(source), 90)
	return image, err
})

// rig is a device with an array x that counts from 0, and an array y that nothing has written.
type rig struct {
	*testing.T
	scope  driver.Scope
	stream driver.Stream
	module driver.Module
	x, y   driver.Pointer
}

// onDevice returns what test returns. The test driver forgets a fault when the device is closed.
func onDevice(t *testing.T, test func(*rig) error) error {
	gputest.Setting(t, "HANDOFF_TEST_DRIVER")
	image, err := faultyKernels()
	gputest.Must(t, err)
	device, err := driver.Open()
	gputest.Must(t, err)
	defer device.Close()
	return device.Do(func() error {
		r := &rig{T: t}
		defer r.scope.Close()
		var errs [4]error
		r.stream, errs[0] = r.scope.NewStream()
		r.module, errs[1] = r.scope.Load(image)
		r.x, errs[2] = r.scope.Alloc(4 * threads)
		r.y, errs[3] = r.scope.Alloc(4 * threads)
		gputest.Must(t, errors.Join(errs[:]...))
		counting := make([]float32, threads)
		for i := range counting {
			counting[i] = float32(i)
		}
		gputest.Must(t, r.stream.Upload(r.x, driver.Bytes(counting)))
		return test(r)
	})
}

func (r *rig) launch(name string, grid [2]int, threads int) error {
	k, err := r.module.Kernel(name)
	gputest.Must(r, err)
	return r.stream.Launch(k, grid, threads, []uint64{uint64(r.x), uint64(r.y)})
}

func (r *rig) reverse() error { return r.launch("reverse", [2]int{1, 1}, threads) }

func (r *rig) download() ([]float32, error) {
	y := make([]float32, threads)
	return y, r.stream.Download(driver.Bytes(y), r.y)
}

func wantError(t *testing.T, err error, want string) {
	t.Helper()
	if err == nil || !strings.Contains(err.Error(), want) {
		t.Errorf("got the error %v, want one that says %q", err, want)
	}
}

func TestReplaysACapturedKernel(t *testing.T) {
	gputest.Must(t, onDevice(t, func(r *rig) error {
		graph, err := r.scope.Capture(r.stream, r.reverse)
		gputest.Must(t, errors.Join(err, r.stream.Fill(r.y, 0, 4*threads)))
		if y, err := r.download(); err != nil || slices.Max(y) != 0 {
			t.Errorf("capturing ran the kernel: %v, %v", y, err)
		}
		gputest.Must(t, r.stream.Replay(graph))
		y, err := r.download()
		for i, got := range y {
			if want := float32(threads - 1 - (i ^ 1)); got != want {
				t.Errorf("y[%d] = %v, want %v", i, got, want)
			}
		}
		return err
	}))
}

func TestCatchesFaultsInKernels(t *testing.T) {
	for name, want := range map[string]string{
		"reads_past_the_end":            "thread 63: read out of bounds",
		"reads_before_the_start":        "thread 0: read out of bounds",
		"writes_past_the_end":           "thread 63: write out of bounds",
		"writes_to_the_host":            "not the device's",
		"reads_its_output":              "read of uninitialised memory",
		"misaligns_a_vector":            "misaligned access",
		"blocks_share_an_output":        "another block of this launch wrote here",
		"lacks_a_barrier_after_writing": "a barrier is missing after a write",
		"lacks_a_barrier_after_reading": "a barrier is missing after a read",
		"reads_unset_shared_memory":     "read of uninitialised shared memory",
		"overruns_shared_memory":        "array index out of bounds",
		"splits_at_a_barrier":           "only part of a block reached a barrier",
		"splits_at_a_shuffle":           "only part of a warp reached a shuffle",
	} {
		t.Run(name, func(t *testing.T) {
			wantError(t, onDevice(t, func(r *rig) error {
				gputest.Must(t, r.launch(name, [2]int{2, 1}, threads))
				wantError(t, r.stream.Sync(), "kernel "+name)
				return r.stream.Fill(r.y, 0, 4) // a fault is sticky
			}), want)
		})
	}
}

func TestCatchesMisuse(t *testing.T) {
	for name, c := range map[string]struct {
		misuse func(*rig) error
		want   string
	}{
		"an empty grid":        {func(r *rig) error { return r.launch("reverse", [2]int{0, 1}, threads) }, "invalid grid size"},
		"too tall a grid":      {func(r *rig) error { return r.launch("reverse", [2]int{1, 65536}, threads) }, "invalid grid size"},
		"an empty block":       {func(r *rig) error { return r.launch("reverse", [2]int{1, 1}, 0) }, "invalid block size"},
		"beyond launch bounds": {func(r *rig) error { return r.launch("reverse", [2]int{1, 1}, threads+1) }, "invalid block size"},
		"too long a copy":      {func(r *rig) error { return r.stream.Upload(r.y, make([]byte, 4*threads+1)) }, "out of bounds"},
		"copying what is unset": {func(r *rig) error {
			_, err := r.download()
			return err
		}, "uninitialised"},
		"a use after free": {func(r *rig) (err error) {
			var brief driver.Scope
			r.y, err = brief.Alloc(4 * threads)
			return errors.Join(err, brief.Close(), r.reverse(), r.stream.Sync())
		}, "write out of bounds"},
		"another thread": {func(r *rig) error {
			result := make(chan error)
			go func() { result <- r.stream.Sync() }()
			return <-result
		}, "no current context"},
		"a missing wait for another stream": {func(r *rig) error {
			other, err := r.scope.NewStream()
			gputest.Must(r, errors.Join(err, other.Fill(r.y, 0, 4*threads)))
			_, err = r.download()
			return err
		}, "uninitialised"},
	} {
		t.Run(name, func(t *testing.T) { wantError(t, onDevice(t, c.misuse), c.want) })
	}
}

func TestCatchesIllegalCallsDuringCapture(t *testing.T) {
	for name, illegal := range map[string]func(*rig) error{
		"waiting":            func(r *rig) error { return r.stream.Sync() },
		"uploading pageable": func(r *rig) error { return r.stream.StartUpload(r.y, make([]byte, 4)) },
		"allocating": func(r *rig) error {
			_, err := r.scope.Alloc(4)
			return err
		},
		"pinning": func(r *rig) error {
			_, err := r.scope.AllocPinned(4)
			return err
		},
		"downloading": func(r *rig) error {
			_, err := r.download()
			return err
		},
	} {
		t.Run(name, func(t *testing.T) {
			wantError(t, onDevice(t, func(r *rig) error {
				_, err := r.scope.Capture(r.stream, func() error {
					wantError(t, illegal(r), "illegal during a capture")
					return nil // the capture fails even if the error is ignored
				})
				return err
			}), "spoilt the capture")
		})
	}
}

func TestASecondBranchRunsLateAndMustJoin(t *testing.T) {
	branched := func(joins bool) error {
		return onDevice(t, func(r *rig) error {
			side, err := r.scope.NewStream()
			gputest.Must(t, err)
			event, err := r.scope.NewEvent()
			gputest.Must(t, err)
			graph, err := r.scope.Capture(r.stream, func() error {
				err := errors.Join(side.Follow(r.stream, event), side.Copy(r.y, r.x, 4*threads), r.stream.Fill(r.x, 0, 4*threads))
				if joins {
					err = errors.Join(err, r.stream.Follow(side, event))
				}
				return err
			})
			if err != nil {
				return err
			}
			gputest.Must(t, r.stream.Replay(graph))
			y, err := r.download()
			if slices.Max(y) != 0 {
				t.Error("overwriting what a branch had yet to read went unnoticed")
			}
			return err
		})
	}
	gputest.Must(t, branched(true))
	wantError(t, branched(false), "has not joined")
}

func TestReadsPinnedMemoryLate(t *testing.T) {
	gputest.Must(t, onDevice(t, func(r *rig) error {
		pinned, err := r.scope.AllocPinned(4 * threads)
		gputest.Must(t, err)
		clear(pinned)
		gputest.Must(t, r.stream.StartUpload(r.y, pinned))
		copy(pinned, driver.Bytes([]float32{7}))
		y, err := r.download()
		if y[0] != 7 {
			t.Error("reusing a pinned buffer before its copy had run went unnoticed")
		}
		return err
	}))
}
