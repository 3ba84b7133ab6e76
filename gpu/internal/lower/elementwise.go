package lower

import (
	"handoff/gpu/internal/kernel"
	"handoff/internal/nn/lowered"
)

func (l *lowering) elementwise(op lowered.Op, in, out []lowered.ID) bool {
	// each gives a thread to every vector of n elements, if vectors divide the sizes too.
	each := func(n int, sizes []int, args ...any) {
		m := vectored("elementwise", append(sizes, n)...)
		l.launch(m, op.Name(), threads(vectors(m, n)), args...)
	}
	switch op := op.(type) {
	case lowered.Unary:
		each(op.N, nil, in[0], out[0], op.N, int(op.Func), op.A, op.B)
	case lowered.UnaryGrad:
		each(op.N, nil, in[0], in[1], out[0], op.N, int(op.Func), op.A, op.B)
	case lowered.Binary:
		each(op.Len(), []int{op.Inner}, in[0], in[1], out[0], op.Len(), op.Mid, op.Inner, int(op.Operator))
	case lowered.Broadcast:
		each(op.Len(), []int{op.Inner}, in[0], out[0], op.Len(), op.Mid, op.Inner, op.Scale)
	case lowered.Concat:
		n := op.Rows * (op.A + op.B)
		each(n, []int{op.A, op.B}, in[0], in[1], out[0], n, op.A, op.B)
	case lowered.Slice:
		width := op.To - op.From
		each(op.Rows*width, []int{op.K, op.From, width}, in[0], out[0], op.Rows*width, op.K, op.From, width)
	case lowered.Dropout:
		var sizes []int
		if op.Block > 1 {
			sizes = []int{op.Block}
		}
		each(op.N, sizes, in[0], in[1], out[0], op.N, op.Block, op.Stream, int(op.Threshold()), 1/(1-op.Rate))
	case lowered.Sum:
		m := vectored("elementwise", op.Inner)
		l.sum(m, "sum", tile(m, op.Outer, op.Mid, op.Inner), 1, rowsPerThread, in[0], in[1], out[0], op.Scale, op.Mid, op.Inner)
	default:
		return false
	}
	return true
}

func (l *lowering) rows(op lowered.Op, in, out []lowered.ID) bool {
	m := kernel.Module{File: "rows"}
	switch op := op.(type) {
	case lowered.Max:
		l.launch(m, "maximum", threads(op.Outer*op.Inner), in[0], out[0], op.Outer*op.Inner, op.Mid, op.Inner)
	case lowered.MaxGrad:
		l.launch(m, "maximum_grad", threads(op.Outer*op.Inner), in[0], in[1], out[0], op.Outer*op.Inner, op.Mid, op.Inner)
	case lowered.Rank:
		l.launch(m, "rank", threads(op.Len()), in[0], out[0], op.Len(), op.Mid, op.Inner)
	case lowered.Select:
		l.launch(m, "choose", threads(op.N), in[0], in[1], in[2], out[0], op.N)
	case lowered.LogSoftmax:
		l.launch(m, "log_softmax", threads(op.Rows*kernel.Warp), in[0], out[0], op.Rows, op.K)
	case lowered.LogSoftmaxGrad:
		l.launch(m, "log_softmax_grad", threads(op.Rows*kernel.Warp), in[0], in[1], out[0], op.Rows, op.K)
	case lowered.Gather:
		l.launch(m, "gather", threads(op.Rows), in[0], in[1], out[0], op.Rows, op.K)
	case lowered.Scatter:
		l.launch(m, "scatter", threads(op.Rows*op.K), in[0], in[1], out[0], op.Rows, op.K)
	case lowered.Track:
		l.launch(m, "track", threads(1), in[0], in[1], out[0], op.Weight)
	default:
		return false
	}
	return true
}

// embeddingColumns is how many columns of a table one warp of embedding_grad adds up.
const embeddingColumns = 4 * kernel.Warp

func (l *lowering) inputs(op lowered.Op, in, out []lowered.ID) bool {
	m := kernel.Module{File: "inputs"}
	switch op := op.(type) {
	case lowered.Images:
		l.launch(m, "images", threads(op.N*op.H*op.W), in[0], in[1], in[2], l.constant(op.Mean), l.constant(op.Std), out[0],
			op.N, op.H, op.W, op.C, op.SrcH, op.SrcW)
	case lowered.Embedding:
		l.launch(m, "embedding", threads(op.N*op.Dim), in[0], in[1], out[0], op.N, op.Dim)
	case lowered.EmbeddingGrad:
		grid := threads(op.Vocabulary * kernel.Warp)
		grid[1] = ceilDiv(op.Dim, embeddingColumns)
		l.launch(m, "embedding_grad", grid, in[0], in[1], out[0], op.N, op.Vocabulary, op.Dim, op.Padding)
	default:
		return false
	}
	return true
}
