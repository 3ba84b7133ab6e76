//go:build gpu

package gpu

import (
	"math"
	"testing"

	"handoff/gpu/internal/gputest"
	"handoff/internal/dataset"
	"handoff/internal/dataset/loader"
	"handoff/internal/jobs/job"
	"handoff/internal/nn/lowered"
	"handoff/internal/nn/model"
	"handoff/internal/nn/reference"
	"handoff/internal/nn/train"
	"handoff/internal/rng"
)

func TestInferenceNeverLetsTheDeviceRunDry(t *testing.T) {
	gputest.Setting(t, "HANDOFF_TEST_DRIVER")
	const batch, batches = 2048, 5
	input := gputest.Images(2)
	net := gputest.Train(t, model.Config{Spec: model.Spec{Arch: "linear"}, Input: input, Classes: 3}, 1).Network
	table, draws := dataset.NewTable(input, batches*batch-100), rng.New(0, "pixels").Rand()
	for i := range table.Pixels {
		table.Pixels[i] = byte(draws.Uint32())
	}
	var syncs []int
	predict := func(b lowered.Backend) []float32 {
		syncs = nil
		logits, err := train.Predict(t.Context(), b, net, net.Init(0), func(job.Progress) { syncs = append(syncs, count(t, "sync")) }, loader.FromTable(table))
		gputest.Must(t, err)
		return logits[0]
	}
	want, got := predict(reference.Backend{}), predict(backendOf(t, open(t), "fp32"))
	if len(syncs) != batches || syncs[0] != syncs[batches-1] {
		t.Errorf("after each batch the host had waited for the whole stream %v times, want %d batches and no more waits", syncs, batches)
	}
	for i := range want {
		if near := math.Abs(float64(got[i]-want[i])) < 1e-5; !near {
			t.Fatalf("logit %d is %v, want %v", i, got[i], want[i])
		}
	}
}

func TestInferenceBatchesSuitTheCard(t *testing.T) {
	gputest.Setting(t, "HANDOFF_TEST_DRIVER")
	b := backendOf(t, open(t), "bf16").(lowered.Accelerator)
	plan, err := gputest.Standard(t, "resnet18", 1).InferencePlan(16) // its arrays take 98 MiB
	gputest.Must(t, err)
	for mib, want := range map[string]int{"512": 1, "4096": 4, "81920": 16} {
		t.Setenv("HANDOFF_TEST_GPU_MIB", mib)
		if got := b.BatchFactor(plan); got != want {
			t.Errorf("a card of %s MiB takes %d times the batch, want %d", mib, got, want)
		}
	}
}
