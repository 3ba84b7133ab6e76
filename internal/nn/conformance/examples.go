package conformance

import (
	"math"
	"slices"
	"strings"

	"handoff/internal/dataset"
	"handoff/internal/nn/graph"
	"handoff/internal/nn/loss"
	"handoff/internal/nn/lowered"
	"handoff/internal/nn/model"
	"handoff/internal/rng"
)

// The recording script in tools/pytorch draws weights and examples in the same way as this file.

// classes is the number of outputs of every network here.
const classes = 7

func imageInput(h, w, c int) dataset.Input {
	return dataset.Input{
		Kind: dataset.Image, Height: h, Width: w, Channels: c, StoredHeight: h, StoredWidth: w,
		Mean: slices.Repeat([]float32{0.5}, c), Std: slices.Repeat([]float32{0.25}, c), Streamed: true,
	}
}

// drawBatch returns the feeds for a batch of examples and for their cross-entropy.
func drawBatch(seed int64, rows int, input dataset.Input) lowered.Feeds {
	var examples lowered.Data
	stream := rng.New(seed, "examples")
	for i := range uint64(rows * input.RowLen()) {
		u := stream.Float(i)
		examples.Bytes = append(examples.Bytes, byte(u*256))
		examples.Ints = append(examples.Ints, int32(u*float64(input.Vocabulary)))
		examples.Floats = append(examples.Floats, float32(4*u-2))
	}
	labels, order := make([]int32, rows), make([]int32, rows)
	for i := range rows {
		labels[i], order[i] = int32(rng.New(seed, "labels").Float(uint64(i))*classes), int32(i)
	}
	return lowered.Feeds{
		graph.FeedImages:   {Bytes: examples.Bytes},
		graph.FeedRows:     {Ints: order},
		graph.FeedAffine:   {Floats: slices.Repeat([]float32{1, 0, 0, 0, 1, 0}, rows)},
		model.FeedTokens:   {Ints: examples.Ints},
		model.FeedFeatures: {Floats: examples.Floats},
		loss.FeedLabel:     {Ints: labels},
		loss.FeedWeight:    {Floats: slices.Repeat([]float32{1}, rows)},
	}
}

// drawWeights returns an array that keeps signals near unit size. Running statistics are 0.
func drawWeights(seed int64, name string, shape []int) []float32 {
	scale, shift := 0.0, 0.0
	switch {
	case strings.Contains(name, ".running_"):
	case len(shape) > 1:
		scale = math.Sqrt(3 / float64(lowered.Len(shape[1:])))
	case strings.HasSuffix(name, ".weight"):
		scale, shift = 0.25, 1
	case strings.HasSuffix(name, ".bias"):
		scale = 0.5
	}
	stream, data := rng.New(seed, name), make([]float32, lowered.Len(shape))
	for i := range data {
		data[i] = float32(shift + scale*(2*stream.Float(uint64(i))-1))
	}
	return data
}

func crossEntropy(logits graph.Tensor) graph.Tensor {
	l, err := loss.New(loss.Spec{Name: loss.CrossEntropy}, classes, 1)
	if err != nil {
		return logits.Builder().Fail(err)
	}
	return l.Build(logits)
}

func difference(after, before []float32) []float32 {
	change := make([]float32, len(after))
	for i := range change {
		change[i] = after[i] - before[i]
	}
	return change
}

func norm(x []float32) float64 {
	total := 0.0
	for _, v := range x {
		total += float64(v) * float64(v)
	}
	return math.Sqrt(total)
}
