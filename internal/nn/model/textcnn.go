package model

import (
	"cmp"
	"fmt"
	"math/rand/v2"

	"handoff/internal/dataset"
	"handoff/internal/nn/graph"
)

// Kim 2014.
func init() {
	registerOne("textcnn", architecture{
		defaults: Spec{Embedding: 100, Filters: 300, Dropout: 0.5}, settings: []string{"embedding", "filters", "dropout"},
		inputs: []dataset.Kind{dataset.Tokens}, build: textCNN,
	})
}

// EmbeddingWeights names the word vectors of a text model, [Input.Vocabulary, width]. The width is
// Input.VectorWidth where there are pretrained vectors, which the caller copies over the initial ones.
const EmbeddingWeights = "embedding.weight"

func textCNN(l *layers, spec Spec, tokens graph.Tensor) graph.Tensor {
	const narrowest, widest = 3, 5
	rows, width := tokens.Dim(0), cmp.Or(l.input.VectorWidth, spec.Embedding)
	table := l.param(Param{Name: EmbeddingWeights, Shape: []int{l.input.Vocabulary, width}, draw: func(r *rand.Rand, i int) float64 {
		if i/width == dataset.PaddingToken {
			return 0
		}
		return r.NormFloat64()
	}})
	x := table.Embedding(tokens, dataset.PaddingToken).Reshape(rows, -1)
	if short := widest - tokens.Dim(1); short > 0 {
		x = x.Concat(l.b.Full(0, rows, short*width))
	}
	x = x.Reshape(rows, 1, -1, width)

	var features graph.Tensor
	for size := narrowest; size <= widest; size++ {
		name, draw := fmt.Sprintf("convs.%d", size-narrowest), torchDefault(size*width, 0)
		filters := l.param(Param{
			Name: name + ".weight", Shape: []int{spec.Filters, 1, size, width},
			torchShape: []int{spec.Filters, width, size}, channels: width, draw: draw,
		})
		bias := l.param(Param{Name: name + ".bias", Shape: []int{spec.Filters}, draw: draw})
		// The bias and ReLU commute with the maximum over time, and are far cheaper after it.
		pooled := l.convolve(x, filters, 1, 0).Max(2).Reshape(rows, -1).Add(bias).ReLU()
		if size == narrowest {
			features = pooled
		} else {
			features = features.Concat(pooled)
		}
	}
	return l.head("fc", l.dropout("dropout", features, spec.Dropout), denseStyle{})
}
