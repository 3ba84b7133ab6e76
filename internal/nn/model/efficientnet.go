package model

import (
	"fmt"
	"math"

	"handoff/internal/dataset"
	"handoff/internal/nn/graph"
	"handoff/internal/nn/lowered"
)

// Tan and Le 2019.
func init() {
	registerOne("efficientnet_b0", architecture{
		defaults: Spec{Dropout: 0.2, StochasticDepth: 0.2}, settings: []string{"dropout", "stochastic_depth"},
		inputs: []dataset.Kind{dataset.Image}, imageNet: true, build: efficientNetB0,
	})
}

type mbConvStage struct{ expand, size, stride, width, blocks int }

func efficientNetB0(l *layers, spec Spec, x graph.Tensor) graph.Tensor {
	const blocks = 16
	l.convInit = kaimingFanOut
	x = l.convNorm("features.0", x, 32, 3, 2, lowered.SiLU)
	depth := 0.0
	for s, stage := range []mbConvStage{
		{1, 3, 1, 16, 1}, {6, 3, 2, 24, 2}, {6, 5, 2, 40, 2}, {6, 3, 2, 80, 3},
		{6, 5, 1, 112, 3}, {6, 5, 2, 192, 4}, {6, 3, 1, 320, 1},
	} {
		for i := range stage.blocks {
			x = mbConv(l, fmt.Sprintf("features.%d.%d.block", s+1, i), x, stage, spec.StochasticDepth*depth/blocks)
			depth, stage.stride = depth+1, 1
		}
	}
	x = l.convNorm("features.8", x, 1280, 1, 1, lowered.SiLU).GlobalAvgPool()
	byOutputs := func(_, fanOut int) distribution { return uniform(1 / math.Sqrt(float64(fanOut))) }
	return l.head("classifier.1", l.dropout("classifier.0", x, spec.Dropout), denseStyle{weights: byOutputs, biases: zeros})
}

func mbConv(l *layers, name string, x graph.Tensor, stage mbConvStage, skipRate float64) graph.Tensor {
	next, y := sequence(name), x
	if stage.expand != 1 {
		y = l.convNorm(next(), y, stage.expand*x.Dim(-1), 1, 1, lowered.SiLU)
	}
	y = l.depthwiseNorm(next(), y, stage.size, stage.stride, lowered.SiLU)
	y = squeezeExcite(l, next(), y, max(x.Dim(-1)/4, 1))
	y = l.convNorm(next(), y, stage.width, 1, 1, lowered.Identity)
	if stage.stride == 1 && x.Dim(-1) == stage.width {
		return y.StochasticDepth(l.prefix+name, skipRate).Add(x)
	}
	return y
}

func squeezeExcite(l *layers, name string, x graph.Tensor, squeezed int) graph.Tensor {
	style := denseStyle{weights: kaimingFanOut, biases: zeros, pointwise: true}
	gate := l.dense(name+".fc1", x.GlobalAvgPool(), squeezed, style).Apply(lowered.SiLU)
	gate = l.dense(name+".fc2", gate, x.Dim(-1), style).Sigmoid()
	return x.Mul(gate.Reshape(x.Dim(0), 1, 1, -1))
}
