package model

import (
	"fmt"

	"handoff/internal/dataset"
	"handoff/internal/nn/graph"
)

func init() {
	inputs := []dataset.Kind{dataset.Image, dataset.Features}
	registerOne("linear", architecture{inputs: inputs, build: mlp})
	registerOne("mlp", architecture{
		defaults: Spec{Hidden: []int{32}}, settings: []string{"hidden", "dropout"}, inputs: inputs, build: mlp,
	})
}

func mlp(l *layers, spec Spec, x graph.Tensor) graph.Tensor {
	for i, width := range spec.Hidden {
		name := fmt.Sprintf("hidden.%d", i)
		x = l.dropout(name, l.dense(name, x, width, denseStyle{}).ReLU(), spec.Dropout)
	}
	return l.head("fc", x, denseStyle{})
}
