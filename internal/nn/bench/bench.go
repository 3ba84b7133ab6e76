// Package bench times the training steps, or the inference, of an architecture on random images.
package bench

import (
	"context"
	"runtime"
	"slices"
	"syscall"
	"time"

	"handoff/internal/dataset"
	"handoff/internal/dataset/loader"
	"handoff/internal/fault"
	"handoff/internal/format/limit"
	"handoff/internal/nn/loss"
	"handoff/internal/nn/lowered"
	"handoff/internal/nn/model"
	"handoff/internal/nn/train"
	"handoff/internal/rng"
)

// warmUpRounds is how many rounds come before those that count.
const warmUpRounds = 2

// Options says what to time.
type Options struct {
	Arch   string
	Batch  int
	Rounds int // the result is the median round
	Steps  int // in a round, with no wait for the device between them
	// Inference times the forward pass of a trained network in the place of a training step.
	Inference bool
	// Warm, if set, is called once when the warm-up is over.
	Warm func()
}

// Result is the outcome of a benchmark.
type Result struct {
	Arch            string  `json:"arch"`
	Batch           int     `json:"batch"`
	Inference       bool    `json:"inference"`
	ImageSize       int     `json:"image_size"`
	Parameters      int     `json:"parameters"`
	ImagesPerSecond float64 `json:"images_per_second"`
	GFLOPS          float64 `json:"gflops"` // of the direct algorithm; a training step counts as three forward passes
	PeakRSSMiB      int     `json:"peak_rss_mib"`
}

// Run times whole steps: loading a batch from the device's table, the forward pass, cross-entropy,
// the backward pass and Nesterov SGD. Inference runs from the images' bytes on the host to their logits there.
func Run(ctx context.Context, backend lowered.Backend, o Options) (Result, error) {
	timer, passes, rows := train.Time, 3.0, o.Batch
	if o.Inference {
		timer, passes, rows = train.TimeInference, 1, o.Batch*o.Steps
	}
	p, err := problem(o.Arch, o.Batch, rows)
	if err != nil {
		return Result{}, err
	}
	times, err := timer(ctx, backend, p, warmUpRounds+o.Rounds, o.Steps, func(round int) {
		if round == warmUpRounds-1 && o.Warm != nil {
			o.Warm()
		}
	})
	if err != nil {
		return Result{}, err
	}
	rate := float64(o.Batch) / median(times[warmUpRounds:]).Seconds()
	return Result{
		Arch: p.Net.Spec.Arch, Batch: o.Batch, Inference: o.Inference, ImageSize: p.Net.Input.Width, Parameters: p.Net.ParameterCount(),
		ImagesPerSecond: rate, GFLOPS: rate * passes * 2 * float64(p.Net.MultiplyAdds) / 1e9, PeakRSSMiB: peakRSS() >> 20,
	}, nil
}

func problem(arch string, batch, rows int) (train.Problem, error) {
	spec, err := model.Settings{Arch: arch}.Resolve()
	if err != nil {
		return train.Problem{}, err
	}
	side, classes := 32, 10
	if spec.ImageNet() {
		side, classes = 224, 1000
	}
	input := dataset.Input{
		Kind: dataset.Image, Height: side, Width: side, StoredHeight: side, StoredWidth: side, Channels: 3,
		Mean: []float32{0.5, 0.5, 0.5}, Std: []float32{0.3, 0.3, 0.3},
	}
	if most := limit.GeneratedBytes / int64(input.RowLen()); int64(max(batch, rows)) > most {
		return train.Problem{}, fault.Inputf("a batch of %d is too large: at most %d random images of %d px are drawn", batch, most, side)
	}
	p := train.Problem{Recipe: train.Recipe{BatchSize: batch, Optimizer: train.SGD, LR: 0.01, Momentum: 0.9, Nesterov: true, WeightDecay: 5e-4}}
	if p.Net, err = model.New(model.Config{Spec: spec, Input: input, Classes: classes}); err != nil {
		return p, err
	}
	draws, table, labels := rng.New(0, "bench").Rand(), dataset.NewTable(input, rows), make([]int32, rows)
	for i := range table.Pixels {
		table.Pixels[i] = uint8(draws.Uint32())
	}
	for i := range labels {
		labels[i] = draws.Int32N(int32(classes))
	}
	columns := lowered.Feeds{loss.FeedLabel: {Ints: labels}, loss.FeedWeight: {Floats: slices.Repeat([]float32{1}, rows)}}
	p.Start, p.Train = p.Net.Init(0), train.Rows{Examples: loader.FromTable(table), Targets: train.Targets{Tasks: 1, Columns: columns}}
	p.Loss, err = loss.New(loss.Spec{Name: loss.CrossEntropy}, classes, 1)
	return p, err
}

func median(times []time.Duration) time.Duration {
	sorted := slices.Sorted(slices.Values(times))
	return (sorted[(len(sorted)-1)/2] + sorted[len(sorted)/2]) / 2
}

// peakRSS returns the most memory that the process has held, in bytes.
func peakRSS() int {
	var usage syscall.Rusage
	_ = syscall.Getrusage(syscall.RUSAGE_SELF, &usage) // it fails only on bad arguments
	if runtime.GOOS == "darwin" {
		return int(usage.Maxrss)
	}
	return int(usage.Maxrss) << 10
}
