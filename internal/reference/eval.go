// Package reference computes every instruction of a plan in the plainest way, summing in float64.
// It is what Gorgonia's own machine runs, and what the fast backends are held to.
package reference

import (
	"fmt"

	"handoff/internal/plan"
)

// Eval applies op. Operands are in the order of plan.Instr, and an absent one is empty. State that
// the op updates is the same slice in both lists.
func Eval(op plan.Op, in []plan.Data, out [][]float32) error {
	var few [8][]float32 // keeps the ops of a loss from allocating
	f := few[:0]
	for _, data := range in {
		f = append(f, data.Floats)
	}
	switch op := op.(type) {
	case plan.Conv:
		conv(op.ConvShape, f[0], f[1], out[0])
	case plan.ConvGradData:
		convGradData(op.ConvShape, f[0], f[1], out[0])
	case plan.ConvGradWeights:
		convGradWeights(op.ConvShape, f[0], f[1], out[0])
	case plan.MatMul:
		matMul(op, f[0], f[1], out[0])
	case plan.MaxPool:
		maxPool(op.Window, f[0], out[0])
	case plan.MaxPoolGrad:
		maxPoolGrad(op.Window, f[0], f[1], out[0])
	case plan.AvgPool:
		avgPool(op.Window, f[0], out[0])
	case plan.AvgPoolGrad:
		avgPoolGrad(op.Window, f[0], out[0])
	case plan.Embedding:
		return embedding(op, f[0], in[1].Ints, out[0])
	case plan.EmbeddingGrad:
		embeddingGrad(op, f[0], in[1].Ints, out[0])
	case plan.Images:
		return images(op, in[0].Bytes, in[1].Ints, f[2], out[0])
	case plan.BatchStats:
		batchStats(op, f[0], out[0])
	case plan.BatchNorm:
		batchNorm(norm{op.Norm, f[0], f[1], f[2], f[3]}, f[4], out[0])
	case plan.BatchNormGradParams:
		batchNormGradParams(norm{op.Norm, f[1], f[2], f[3], f[4]}, f[0], f[5], out[0], out[1])
	case plan.BatchNormGradData:
		batchNormGradData(norm{op.Norm, f[1], f[2], f[3], f[4]}, f[0], f[5], f[6], f[7], out[0], out[1])
	case plan.RunningStats:
		runningStats(op, f[0], out[0])
	case plan.Unary:
		unary(op, f[0], out[0])
	case plan.UnaryGrad:
		unaryGrad(plan.Unary(op), f[0], f[1], out[0])
	case plan.Binary:
		binary(op, f[0], f[1], out[0])
	case plan.Select:
		choose(f[0], f[1], f[2], out[0])
	case plan.Dropout:
		dropout(op, f[0], in[1].Ints[0], out[0])
	case plan.Sum:
		sum(op, f[0], f[1], out[0])
	case plan.Broadcast:
		broadcast(op, f[0], out[0])
	case plan.Max:
		maximum(op.View, f[0], out[0])
	case plan.MaxGrad:
		maximumGrad(op.View, f[0], f[1], out[0])
	case plan.Rank:
		rank(op.View, f[0], out[0])
	case plan.LogSoftmax:
		logSoftmax(op, f[0], out[0])
	case plan.LogSoftmaxGrad:
		logSoftmaxGrad(op, f[0], f[1], out[0])
	case plan.Gather:
		gather(op, f[0], in[1].Ints, out[0])
	case plan.Scatter:
		scatter(op, f[0], in[1].Ints, out[0])
	case plan.Concat:
		concat(op, f[0], f[1], out[0])
	case plan.Slice:
		slice(op, f[0], out[0])
	case plan.Optimize:
		optimize(op, f[0], f[1:])
	case plan.Accumulate:
		accumulate(f[0], f[1:])
	case plan.Track:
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
