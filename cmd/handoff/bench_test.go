package main

import (
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"testing"

	"handoff/internal/cluster/testserver"
	"handoff/internal/dataset/datatest"
)

func TestBenchInferenceOnChosenKernels(t *testing.T) {
	t.Parallel()
	u := newUser(t)
	u.env = append(u.env, "HANDOFF_KERNELS=portable")
	var got struct {
		Rate      float64 `json:"images_per_second"`
		Inference bool
		Kernels   string
		Profile   []struct{ Op string }
	}
	u.json(0, &got, "bench", "--inference", "--batch", "2", "--steps", "1", "--profile")
	ops := fmt.Sprint(got.Profile)
	if !(got.Rate > 0) || !got.Inference || got.Kernels != "portable" || !strings.Contains(ops, "conv") || strings.Contains(ops, "backward") {
		t.Errorf("got %+v", got)
	}
	u.env = append(u.env, "HANDOFF_KERNELS=avx3")
	for _, args := range []string{"bench", "selftest", "run quickstart", "compare", "worker"} {
		_, stderr := u.run(2, strings.Fields(args)...)
		contains(t, stderr, `HANDOFF_KERNELS is "avx3"`, "portable")
	}
}

// BenchmarkTrainingJob sets a whole job, with loading, augmentation and checkpoints, beside bench, or
// the job on two threads beside itself on one. It reports the median and range of the rounds' ratios.
func BenchmarkTrainingJob(b *testing.B) {
	const rows, epochs = 10_240, 2
	u := newUser(b)
	u.write("job.yaml", fmt.Sprintf(`data: {source: cifar10, path: %s, holdout: 100}
train: {epochs: %d, batch_size: 128, nesterov: true, augment: [crop, flip]}
models: {net: {arch: resnet8}}
expert: {kind: classes, first: 1}
cascade: {models: [net, expert], rules: [confidence]}
`, datatest.CIFAR10(b, rows+100, 100), epochs))

	job := func(threads string) float64 {
		u.run(0, "run", "job.yaml", "--device", "cpu", "--store", b.TempDir(), "--threads", threads, "--checkpoint-interval", "3s", "--listen", "off")
		var provenance struct {
			Jobs []struct {
				Label   string
				Seconds float64
			}
		}
		testserver.Must(b, json.Unmarshal([]byte(u.read("results/provenance.json")), &provenance))
		for _, j := range provenance.Jobs {
			if strings.HasPrefix(j.Label, "train ") {
				return rows * epochs / j.Seconds
			}
		}
		b.Fatal("nothing was trained")
		return 0
	}
	bench := func() float64 {
		var result struct {
			Rate float64 `json:"images_per_second"`
		}
		u.json(0, &result, "bench", "--device", "cpu", "--arch", "resnet8", "--batch", "128", "--threads", "2", "--steps", "80")
		return result.Rate
	}
	compare := func(name string, baseline func() float64) {
		b.Run(name, func(b *testing.B) {
			var ratios []float64
			for b.Loop() {
				before := baseline()
				ratios = append(ratios, job("2")/before)
			}
			slices.Sort(ratios)
			b.ReportMetric(ratios[len(ratios)/2], "ratio")
			b.Logf("from %.2f to %.2f", ratios[0], ratios[len(ratios)-1])
		})
	}
	compare("bench", bench)
	compare("thread", func() float64 { return job("1") })
}
