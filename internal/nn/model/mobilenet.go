package model

import (
	"fmt"

	"handoff/internal/dataset"
	"handoff/internal/nn/graph"
	"handoff/internal/nn/lowered"
)

// Sandler et al. 2018.
func init() {
	registerOne("mobilenet_v2", architecture{
		defaults: Spec{Dropout: 0.2}, settings: []string{"dropout"},
		inputs: []dataset.Kind{dataset.Image}, imageNet: true, build: mobileNetV2,
	})
}

func mobileNetV2(l *layers, spec Spec, x graph.Tensor) graph.Tensor {
	l.convInit = kaimingFanOut
	x = l.convNorm("features.0", x, 32, 3, 2, lowered.ReLU6)
	index := 1
	for _, stage := range []struct{ expand, width, blocks, stride int }{
		{1, 16, 1, 1}, {6, 24, 2, 2}, {6, 32, 3, 2}, {6, 64, 4, 2}, {6, 96, 3, 1}, {6, 160, 3, 2}, {6, 320, 1, 1},
	} {
		for range stage.blocks {
			x = invertedResidual(l, sequence(fmt.Sprintf("features.%d.conv", index)), x, stage.expand, stage.width, stage.stride)
			index, stage.stride = index+1, 1
		}
	}
	x = l.convNorm("features.18", x, 1280, 1, 1, lowered.ReLU6).GlobalAvgPool()
	small := func(_, _ int) distribution { return normal(0.01) }
	return l.head("classifier.1", l.dropout("classifier.0", x, spec.Dropout), denseStyle{weights: small, biases: zeros})
}

func invertedResidual(l *layers, next func() string, x graph.Tensor, expand, width, stride int) graph.Tensor {
	y := x
	if expand != 1 {
		y = l.convNorm(next(), y, expand*x.Dim(-1), 1, 1, lowered.ReLU6)
	}
	y = l.depthwiseNorm(next(), y, 3, stride, lowered.ReLU6)
	y = l.conv(next(), y, width, 1, 1)
	y = l.norm(next(), y)
	if stride == 1 && x.Dim(-1) == width {
		return y.Add(x)
	}
	return y
}
