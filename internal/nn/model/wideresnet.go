package model

import (
	"fmt"
	"slices"
	"strings"

	"handoff/internal/dataset"
	"handoff/internal/nn/graph"
)

// Zagoruyko and Komodakis 2016.
func init() {
	register(family{examples: []string{"wrn10-4", "wrn16-4", "wrn28-4", "wrn28-10"}, find: findWideResNet})
}

func findWideResNet(name string) (*architecture, error) {
	const maxWiden = 64
	numbers, found := strings.CutPrefix(name, "wrn")
	first, second, _ := strings.Cut(numbers, "-")
	depth, depthOK := number(first)
	widen, widenOK := number(second)
	if !found || !depthOK || !widenOK {
		return nil, nil
	}
	if depth < 10 || depth > maxDepth || depth%6 != 4 || widen < 1 || widen > maxWiden {
		return nil, fmt.Errorf("there is no %s: in wrnD-K, the depth D is 6n+4 (10, 16, 22, 28, ...) and the widening K is from 1 to %d", name, maxWiden)
	}
	return &architecture{
		settings: []string{"dropout"}, inputs: []dataset.Kind{dataset.Image},
		build: func(l *layers, spec Spec, x graph.Tensor) graph.Tensor {
			l.convInit = kaimingFanOut
			x = l.conv("conv1", x, 16, 3, 1)
			x = residualStages(l, x, slices.Repeat([]int{(depth - 4) / 6}, 3), 16*widen, preActivatedBlock(spec.Dropout))
			return l.head("fc", l.norm("bn", x).ReLU().GlobalAvgPool(), denseStyle{biases: zeros})
		},
	}, nil
}

func preActivatedBlock(dropout float64) residualBlock {
	return func(l *layers, name string, x graph.Tensor, width, stride int) graph.Tensor {
		activated := l.norm(name+".bn1", x).ReLU()
		if stride != 1 || x.Dim(-1) != width {
			x = l.conv(name+".downsample", activated, width, 1, stride)
		}
		y := l.norm(name+".bn2", l.conv(name+".conv1", activated, width, 3, stride)).ReLU()
		return l.conv(name+".conv2", l.dropout(name, y, dropout), width, 3, 1).Add(x)
	}
}
