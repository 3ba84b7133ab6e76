package model

import (
	"fmt"
	"slices"
	"strconv"
	"strings"

	"handoff/internal/dataset"
	"handoff/internal/nn/graph"
)

// bottleneckResNet is torchvision's resnet50. That name, with its depth of 6n+2, is a CIFAR ResNet's.
const bottleneckResNet = "resnet50_imagenet"

// Namesake tells the architecture from a better-known one of the same name. It is "" if there is none.
func (s Spec) Namesake() string {
	if s.Arch != "resnet50" {
		return ""
	}
	return "resnet50 is the CIFAR ResNet of depth 50, with 0.76 million parameters at width 16; torchvision's ResNet-50 is " + bottleneckResNet
}

// He et al. 2016, in both its forms.
func init() {
	registerOne("resnet10", imageNetResNet(basicBlock, 1, 1, 1, 1))
	registerOne("resnet18", imageNetResNet(basicBlock, 2, 2, 2, 2))
	registerOne("resnet34", imageNetResNet(basicBlock, 3, 4, 6, 3))
	registerOne(bottleneckResNet, imageNetResNet(bottleneckBlock, 3, 4, 6, 3))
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
		return nil, fmt.Errorf("there is no %s: CIFAR ResNets have a depth of 6n+2 (8, 14, 20, ... %d), and the ImageNet ones are resnet10, resnet18, resnet34 and %s",
			name, maxDepth, bottleneckResNet)
	}
	return &architecture{
		defaults: Spec{Width: 16}, settings: []string{"width"}, inputs: []dataset.Kind{dataset.Image},
		build: func(l *layers, spec Spec, x graph.Tensor) graph.Tensor {
			x = l.norm("bn1", l.conv("conv1", x, spec.Width, 3, 1)).ReLU()
			x = residualStages(l, x, slices.Repeat([]int{(depth - 2) / 6}, 3), spec.Width, basicBlock)
			return l.head("fc", x.GlobalAvgPool(), denseStyle{})
		},
	}, nil
}

func imageNetResNet(block residualBlock, blocks ...int) architecture {
	return architecture{
		defaults: Spec{Width: 64}, settings: []string{"width"}, inputs: []dataset.Kind{dataset.Image}, imageNet: true,
		build: func(l *layers, spec Spec, x graph.Tensor) graph.Tensor {
			l.convInit = kaimingFanOut
			x = l.norm("bn1", l.conv("conv1", x, spec.Width, 7, 2)).ReLU().MaxPool(3, 2, 1)
			x = residualStages(l, x, blocks, spec.Width, block)
			return l.head("fc", x.GlobalAvgPool(), denseStyle{})
		},
	}
}

type residualBlock func(l *layers, name string, x graph.Tensor, width, stride int) graph.Tensor

// residualStages stacks so many blocks in each stage. Each stage after the first halves the size and doubles the width.
func residualStages(l *layers, x graph.Tensor, blocks []int, width int, block residualBlock) graph.Tensor {
	for stage, count := range blocks {
		for i := range count {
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
	return addShortcut(l, name, x, y, stride)
}

// bottleneckBlock strides in its second convolution, as torchvision's does, and gives four times the width.
func bottleneckBlock(l *layers, name string, x graph.Tensor, width, stride int) graph.Tensor {
	y := l.norm(name+".bn1", l.conv(name+".conv1", x, width, 1, 1)).ReLU()
	y = l.norm(name+".bn2", l.conv(name+".conv2", y, width, 3, stride)).ReLU()
	y = l.norm(name+".bn3", l.conv(name+".conv3", y, 4*width, 1, 1))
	return addShortcut(l, name, x, y, stride)
}

// addShortcut ends a block that has turned x into y.
func addShortcut(l *layers, name string, x, y graph.Tensor, stride int) graph.Tensor {
	if width := y.Dim(-1); stride != 1 || x.Dim(-1) != width {
		x = l.norm(name+".downsample.1", l.conv(name+".downsample.0", x, width, 1, stride))
	}
	return y.Add(x).ReLU()
}
