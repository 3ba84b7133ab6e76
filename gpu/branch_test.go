//go:build gpu

package gpu

import (
	"testing"

	"handoff/gpu/internal/diskcache"
	"handoff/gpu/internal/gputest"
)

func TestTheSecondBranchIsRaced(t *testing.T) {
	const steps = branchRun + 1
	// The weight gradients are then enough of a step for their overlap to count.
	t.Setenv("HANDOFF_TEST_FAST_KERNELS", "batch_stats,batch_norm,batch_norm_grad_params,batch_norm_grad_data")
	var want map[string][]float32
	var pinned []byte
	t.Run("with no graph", func(t *testing.T) {
		t.Setenv("HANDOFF_CUDA_DEBUG", "1")
		tr := startTrainer(t, backendOf(t, open(t), "bf16"), nil)
		gputest.Must(t, tr.steps(1, steps))
		want, pinned = tr.state(), tr.Pinned()
	})
	cache := diskcache.Dir(t.TempDir())
	for _, c := range []struct {
		name, mode, warning, failure string
		replays                      int // of the branched graph
	}{
		{name: "faster", replays: rehearsals + 2},
		{name: "slower", mode: "slow", replays: rehearsals},
		{name: "wrong", mode: "wrong", warning: "its result differs", replays: rehearsals},
		{name: "faulting", mode: "faulting", failure: "second branch faulted"},
		{name: "after the fault", mode: "faulting"},
	} {
		t.Run(c.name, func(t *testing.T) {
			t.Setenv("HANDOFF_TEST_BRANCH", c.mode)
			d, logged := open(t), captureLog(t)
			d.card.Cache = cache
			tr, before := startTrainer(t, backendOf(t, d, "bf16"), pinned), count(t, "branched replay")
			err := tr.steps(1, steps)
			if c.failure != "" {
				wantMention(t, err, c.failure)
				return
			}
			gputest.Must(t, err)
			if !sameBits(tr.state(), want) {
				t.Error("the weights differ from those of single launches")
			}
			if got := count(t, "branched replay") - before; got != c.replays {
				t.Errorf("the branched graph ran %d times, want %d", got, c.replays)
			}
			wantMention(t, logged, c.warning)
		})
	}
}
