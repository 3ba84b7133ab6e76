// Package reference computes every instruction of a plan in the plainest way, summing in float64.
// It is what Gorgonia's own machine runs, and what the fast backends are held to.
package reference

import (
	"fmt"

	"handoff/internal/nn/lowered"
)

// Eval applies op. Operands are in the order of lowered.Instr, and an absent one is empty. State that
// the op updates is the same slice in both lists.
func Eval(op lowered.Op, in []lowered.Data, out [][]float32) error {
	var few [8][]float32 // keeps the ops of a loss from allocating
	f := few[:0]
	for _, data := range in {
		f = append(f, data.Floats)
	}
	switch op := op.(type) {
	case lowered.Conv:
		conv(op.ConvShape, f[0], f[1], out[0])
	case lowered.ConvGradData:
		convGradData(op.ConvShape, f[0], f[1], out[0])
	case lowered.ConvGradWeights:
		convGradWeights(op.ConvShape, f[0], f[1], out[0])
	case lowered.MatMul:
		matMul(op, f[0], f[1], out[0])
	case lowered.MaxPool:
		maxPool(op.Window, f[0], out[0])
	case lowered.MaxPoolGrad:
		maxPoolGrad(op.Window, f[0], f[1], out[0])
	case lowered.AvgPool:
		avgPool(op.Window, f[0], out[0])
	case lowered.AvgPoolGrad:
		avgPoolGrad(op.Window, f[0], out[0])
	case lowered.Embedding:
		return embedding(op, f[0], in[1].Ints, out[0])
	case lowered.EmbeddingGrad:
		embeddingGrad(op, f[0], in[1].Ints, out[0])
	case lowered.Images:
		return images(op, in[0].Bytes, in[1].Ints, f[2], out[0])
	case lowered.BatchStats:
		batchStats(op, f[0], out[0])
	case lowered.BatchNorm:
		batchNorm(norm{op.Norm, f[0], f[1], f[2], f[3]}, f[4], out[0])
	case lowered.BatchNormGradParams:
		batchNormGradParams(norm{op.Norm, f[1], f[2], f[3], f[4]}, f[0], f[5], out[0], out[1])
	case lowered.BatchNormGradData:
		batchNormGradData(norm{op.Norm, f[1], f[2], f[3], f[4]}, f[0], f[5], f[6], f[7], out[0], out[1])
	case lowered.RunningStats:
		runningStats(op, f[0], out[0])
	case lowered.Unary:
		unary(op, f[0], out[0])
	case lowered.UnaryGrad:
		unaryGrad(lowered.Unary(op), f[0], f[1], out[0])
	case lowered.Binary:
		binary(op, f[0], f[1], out[0])
	case lowered.Select:
		choose(f[0], f[1], f[2], out[0])
	case lowered.Dropout:
		dropout(op, f[0], in[1].Ints[0], out[0])
	case lowered.Sum:
		sum(op, f[0], f[1], out[0])
	case lowered.Broadcast:
		broadcast(op, f[0], out[0])
	case lowered.Max:
		maximum(op.View, f[0], out[0])
	case lowered.MaxGrad:
		maximumGrad(op.View, f[0], f[1], out[0])
	case lowered.Rank:
		rank(op.View, f[0], out[0])
	case lowered.LogSoftmax:
		logSoftmax(op, f[0], out[0])
	case lowered.LogSoftmaxGrad:
		logSoftmaxGrad(op, f[0], f[1], out[0])
	case lowered.Gather:
		gather(op, f[0], in[1].Ints, out[0])
	case lowered.Scatter:
		scatter(op, f[0], in[1].Ints, out[0])
	case lowered.Concat:
		concat(op, f[0], f[1], out[0])
	case lowered.Slice:
		slice(op, f[0], out[0])
	case lowered.Optimize:
		optimize(op, f[0], f[1:])
	case lowered.Accumulate:
		accumulate(f[0], f[1:])
	case lowered.Track:
		track(op, f[0][0], in[1].Ints[0], out[0])
	default:
		return fmt.Errorf("the reference has no op %T", op)
	}
	return nil
}

// store rounds finished sums into an output.
func store(out []float32, sums []float64) {
	for i, s := range sums {
		out[i] = float32(s)
	}
}
