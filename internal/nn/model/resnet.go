package model

import (
	"fmt"
	"strconv"
	"strings"

	"handoff/internal/dataset"
	"handoff/internal/nn/graph"
)

// He et al. 2016, in both its forms.
func init() {
	registerOne("resnet10", imageNetResNet(1))
	registerOne("resnet18", imageNetResNet(2))
	register(family{
		examples: []string{"resnet8", "resnet14", "resnet20", "resnet32", "resnet56", "resnet110"},
		find:     findCIFARResNet,
	})
}

// number parses a whole number in an architecture's name, spelt in the one plain way.
func number(text string) (int, bool) {
	n, err := strconv.Atoi(text)
	return n, err == nil && n >= 0 && strconv.Itoa(n) == text
}

func findCIFARResNet(name string) (*architecture, error) {
	text, found := strings.CutPrefix(name, "resnet")
	depth, ok := number(text)
	if !found || !ok {
		return nil, nil
	}
	if depth < 8 || depth > maxDepth || depth%6 != 2 {
		return nil, fmt.Errorf("there is no %s: CIFAR ResNets have a depth of 6n+2 (8, 14, 20, ... %d), and the ImageNet ones are resnet10 and resnet18", name, maxDepth)
	}
	return &architecture{
		defaults: Spec{Width: 16}, settings: []string{"width"}, inputs: []dataset.Kind{dataset.Image},
		build: func(l *layers, spec Spec, x graph.Tensor) graph.Tensor {
			x = l.norm("bn1", l.conv("conv1", x, spec.Width, 3, 1)).ReLU()
			x = residualStages(l, x, 3, (depth-2)/6, spec.Width, basicBlock)
			return l.head("fc", x.GlobalAvgPool(), denseStyle{})
		},
	}, nil
}

func imageNetResNet(blocks int) architecture {
	return architecture{
		defaults: Spec{Width: 64}, settings: []string{"width"}, inputs: []dataset.Kind{dataset.Image}, imageNet: true,
		build: func(l *layers, spec Spec, x graph.Tensor) graph.Tensor {
			l.convInit = kaimingFanOut
			x = l.norm("bn1", l.conv("conv1", x, spec.Width, 7, 2)).ReLU().MaxPool(3, 2, 1)
			x = residualStages(l, x, 4, blocks, spec.Width, basicBlock)
			return l.head("fc", x.GlobalAvgPool(), denseStyle{})
		},
	}
}

type residualBlock func(l *layers, name string, x graph.Tensor, width, stride int) graph.Tensor

// residualStages stacks blocks. Each stage after the first halves the size and doubles the width.
func residualStages(l *layers, x graph.Tensor, stages, blocks, width int, block residualBlock) graph.Tensor {
	for stage := range stages {
		for i := range blocks {
			stride := 1
			if stage > 0 && i == 0 {
				stride = 2
			}
			x = block(l, fmt.Sprintf("layer%d.%d", stage+1, i), x, width<<stage, stride)
		}
	}
	return x
}

func basicBlock(l *layers, name string, x graph.Tensor, width, stride int) graph.Tensor {
	y := l.norm(name+".bn1", l.conv(name+".conv1", x, width, 3, stride)).ReLU()
	y = l.norm(name+".bn2", l.conv(name+".conv2", y, width, 3, 1))
	if stride != 1 || x.Dim(-1) != width {
		x = l.norm(name+".downsample.1", l.conv(name+".downsample.0", x, width, 1, stride))
	}
	return y.Add(x).ReLU()
}
