//go:build gpu

package gpu

import (
	"bytes"
	"context"
	"errors"
	"os"
	"strings"
	"testing"
	"time"

	"handoff/gpu/internal/card"
	"handoff/gpu/internal/diskcache"
	"handoff/gpu/internal/gputest"
	"handoff/internal/fault"
	"handoff/internal/nn/conformance"
	"handoff/internal/nn/lowered"
)

// choicesFor returns how a session solves one weight gradient.
func choicesFor(t *testing.T, b lowered.Backend, images, channels, groups int, pinned []byte) string {
	t.Helper()
	gputest.Setting(t, "HANDOFF_TEST_DRIVER")
	w := lowered.Window{N: images, H: side, W: side, C: channels, KH: 3, KW: 3, StrideH: 1, StrideW: 1, PadH: 1, PadW: 1}
	p := &lowered.Plan{Name: "gradient"}
	x := p.Add(lowered.Value{Shape: []int{images, side, side, channels}, Type: lowered.Activation})
	dw := p.Add(lowered.Value{Shape: []int{channels, 9, channels / groups}})
	op := lowered.ConvGradWeights{ConvShape: lowered.ConvShape{Window: w, Filters: channels, Groups: groups}}
	p.Instrs = []lowered.Instr{{Op: op, In: []lowered.ID{x, x}, Out: []lowered.ID{dw}}}
	session, err := b.Open([]*lowered.Plan{p}, pinned)
	gputest.Must(t, err)
	defer session.Close()
	return string(session.Pinned())
}

func TestAFaultingEngineIsSkippedFromThenOn(t *testing.T) {
	t.Setenv("HANDOFF_TEST_CUDNN", "faulting")
	cache := diskcache.Dir(t.TempDir())
	attempt := func() (pinned []byte, err error) {
		// Closing the device is the test driver's new process.
		t.Run("attempt", func(t *testing.T) {
			d := open(t)
			d.card.Cache = cache
			var tr trainer
			if tr, err = newTrainer(t, backendOf(t, d, "bf16"), nil); err == nil {
				pinned, err = tr.Pinned(), errors.Join(tr.steps(1, 2), tr.Sync())
			}
		})
		return pinned, err
	}
	// The engine faults on every shape, and is barred once for each direction.
	for _, direction := range []string{"forward", "grad-", "grad-"} {
		_, err := attempt()
		if wantMention(t, err, direction, "faulted, and the next attempt will do without it", "illegal memory access"); fault.IsFinal(err) {
			t.Error("the job would not be tried again")
		}
	}
	pinned, err := attempt()
	gputest.Must(t, err)
	wantMention(t, string(pinned), `"index":4`)
}

func TestAnEngineThatSumsInBF16IsPassedOver(t *testing.T) {
	const serial = `"index":3`
	t.Setenv("HANDOFF_TEST_CUDNN", "serial")
	d := open(t)
	freshChoices(t, d)
	b := backendOf(t, d, "bf16")
	// It is the fastest, and on a small batch its sum has only one part.
	wantMention(t, choicesFor(t, b, batchRows, 8, 1, nil), serial)
	wantMention(t, choicesFor(t, b, 256, 8, 1, nil), `"index":1`)
}

func TestTimingsOnABusyDeviceAreNotKept(t *testing.T) {
	d, logged := open(t), captureLog(t)
	b := backendOf(t, d, "bf16")
	freshChoices(t, d)
	quiet := startTrainer(t, b, nil).Pinned()

	freshChoices(t, d)
	t.Setenv("HANDOFF_TEST_BUSY", "1")
	if bytes.Equal(startTrainer(t, b, nil).Pinned(), quiet) {
		t.Error("the other program changed no choice, so this test proves nothing")
	}
	if kept, _ := os.ReadDir(string(d.card.Cache)); len(kept) > 1 || strings.Count(logged.String(), "another program is using the GPU") != 1 {
		t.Errorf("the cache holds %v, and the log says %s", kept, logged)
	}
	t.Setenv("HANDOFF_TEST_BUSY", "")
	if later := startTrainer(t, b, nil).Pinned(); !bytes.Equal(later, quiet) {
		t.Errorf("once the device is idle the choices are %s, want %s", later, quiet)
	}
}

func TestJobsPauseWhileAnotherTakesTimings(t *testing.T) {
	tr, other := startTrainer(t, backendOf(t, open(t), "bf16"), nil), open(t)
	gputest.Must(t, tr.steps(1, 1))
	var turn *card.Turn
	gputest.Must(t, other.card.Do(func() error {
		turn = other.card.TakeTurn(context.Background())
		return nil
	}))
	stepped := make(chan error, 1)
	go func() { stepped <- tr.steps(2, 2) }()
	select {
	case <-stepped:
		t.Fatal("a step was queued in another job's turn")
	case <-time.After(300 * time.Millisecond):
	}
	turn.End()
	gputest.Must(t, <-stepped)
}

func TestTheDeviceChoosesAmongVariants(t *testing.T) {
	for name, c := range map[string]struct {
		channels, groups  int
		cudnn, fast, want string
	}{
		"depthwise, as usual":    {8, 8, "", "depthwise_grad_weights", `{"engine":null}`},
		"depthwise, in one pass": {8, 8, "", "depthwise_grad_weights_one_pass", `{"engine":null,"variant":"one-pass"}`},
		"depthwise, by cuDNN":    {8, 8, "", "", `{"engine":{"index":1}}`},
		"three channels":         {3, 1, "", "pad_channels,crop_channels", `{"engine":{"index":1}}`},
		"padded":                 {3, 1, "wants-vectors", "pad_channels,crop_channels", `{"engine":{"index":1},"variant":"padded"}`},
	} {
		t.Run(name, func(t *testing.T) {
			t.Setenv("HANDOFF_TEST_CUDNN", c.cudnn)
			t.Setenv("HANDOFF_TEST_FAST_KERNELS", c.fast)
			d := open(t)
			freshChoices(t, d)
			b := backendOf(t, d, "bf16")
			chosen := choicesFor(t, b, batchRows, c.channels, c.groups, nil)
			wantMention(t, chosen, c.want)

			freshChoices(t, d)
			t.Setenv("HANDOFF_TEST_CUDNN", "")
			t.Setenv("HANDOFF_TEST_FAST_KERNELS", "")
			wantMention(t, choicesFor(t, b, batchRows, c.channels, c.groups, []byte(chosen)), c.want)
		})
	}
}

func TestACheckpointWithNoDepthwiseChoiceKeepsTheUsualKernel(t *testing.T) {
	d := open(t)
	pinned := `{"version":1,"setup":"` + d.card.Setup() + `","choices":{}}`
	wantMention(t, choicesFor(t, backendOf(t, d, "bf16"), batchRows, 8, 8, []byte(pinned)), `{"engine":null}`)
}

// On the test driver's clock the variants lose, so the other tests of conformance do not train with them.
func TestConformanceOfVariants(t *testing.T) {
	gputest.Setting(t, "HANDOFF_TEST_DRIVER")
	t.Setenv("HANDOFF_TEST_CUDNN", "wants-vectors")
	t.Setenv("HANDOFF_TEST_FAST_KERNELS", "depthwise_grad_weights_one_pass,pad_channels,crop_channels")
	d := open(t)
	freshChoices(t, d)
	conformOn(t, d, func(c conformance.Case) bool {
		return inFamily(c, "conv_grad_weights/depthwise") && !c.Large || strings.Contains(c.Name, "stem")
	})
}
