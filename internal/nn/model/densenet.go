package model

import (
	"fmt"

	"handoff/internal/dataset"
	"handoff/internal/nn/graph"
)

// Huang et al. 2017.
func init() {
	registerOne("densenet121", architecture{inputs: []dataset.Kind{dataset.Image}, imageNet: true, build: denseNet121})
}

func denseNet121(l *layers, _ Spec, x graph.Tensor) graph.Tensor {
	const growth = 32
	l.convInit = kaimingFanIn
	x = l.norm("features.norm0", l.conv("features.conv0", x, 2*growth, 7, 2)).ReLU().MaxPool(3, 2, 1)
	for block, depth := range []int{6, 12, 24, 16} {
		if block > 0 {
			x = transition(l, fmt.Sprintf("features.transition%d", block), x)
		}
		for i := range depth {
			name := fmt.Sprintf("features.denseblock%d.denselayer%d", block+1, i+1)
			y := l.conv(name+".conv1", l.norm(name+".norm1", x).ReLU(), 4*growth, 1, 1)
			x = x.Concat(l.conv(name+".conv2", l.norm(name+".norm2", y).ReLU(), growth, 3, 1))
		}
	}
	return l.head("classifier", l.norm("features.norm5", x).ReLU().GlobalAvgPool(), denseStyle{biases: zeros})
}

func transition(l *layers, name string, x graph.Tensor) graph.Tensor {
	x = l.conv(name+".conv", l.norm(name+".norm", x).ReLU(), x.Dim(-1)/2, 1, 1)
	if x.Dim(1) < 2 || x.Dim(2) < 2 {
		return x // images under 29 pixels, which torchvision refuses, leave nothing to pool
	}
	return x.AvgPool(2, 2)
}
