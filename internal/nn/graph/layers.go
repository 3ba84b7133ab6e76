package graph

import (
	"sync"

	"handoff/internal/nn/lowered"
)

// PyTorch's defaults for batch norm.
const (
	normEps      = 1e-5
	normMomentum = 0.1
)

// The names under which Images takes its operands.
const (
	FeedImages = "images" // a table to bind, or a feed of bytes when streaming
	FeedRows   = "rows"   // for each example, its row of FeedImages
	FeedAffine = "affine" // for each example, the six numbers of lowered.Images
)

// Images returns a batch of warped and normalised images. They come from a bound table, or, if
// streamed, from a feed of exactly one batch of source images.
func (b *Builder) Images(kernel lowered.Images, streamed bool) Tensor {
	if len(kernel.Mean) != kernel.C || len(kernel.Std) != kernel.C {
		return b.failf("images of %d channels have %d means and %d deviations", kernel.C, len(kernel.Mean), len(kernel.Std))
	}
	table := lowered.Value{Name: FeedImages, Shape: []int{kernel.SrcH, kernel.SrcW, kernel.C}, Type: lowered.Uint8, Storage: lowered.Table}
	if streamed {
		table.Shape, table.Storage = append([]int{kernel.N}, table.Shape...), lowered.Feed
	}
	return b.apply(kernel, lowered.Activation, []int{kernel.N, kernel.H, kernel.W, kernel.C},
		fixed(b.leaf(table), b.Ints(FeedRows, kernel.N), b.Floats(FeedAffine, kernel.N, 6))...)
}

// Embedding replaces each integer of ids by its row of t. The row padding, unless it is -1, gets
// no gradient.
func (t Tensor) Embedding(ids Tensor, padding int) Tensor {
	if len(t.shape) != 2 || ids.kind() != lowered.Int32 {
		return t.b.failf("an embedding needs a matrix and integers, not %v and %v", t.shape, ids.shape)
	}
	kernel := lowered.Embedding{N: ids.Len(), Vocabulary: t.Dim(0), Dim: t.Dim(1)}
	backward := lowered.EmbeddingGrad{N: kernel.N, Vocabulary: kernel.Vocabulary, Dim: kernel.Dim, Padding: padding}
	return t.b.apply(kernel, lowered.Activation, append(ids.Shape(), kernel.Dim),
		t.with(func(dy, _ Tensor) Tensor { return t.b.apply(backward, lowered.Float32, t.shape, fixed(dy, ids)...) }),
		ids.with(nil))
}

// Dense multiplies the last axis of t by the transpose of w, which is [out, in].
func (t Tensor) Dense(w Tensor) Tensor {
	if len(w.shape) != 2 || w.Dim(1) != t.Dim(-1) {
		return t.b.failf("weights of shape %v do not fit inputs of shape %v", w.shape, t.shape)
	}
	x, w := t.cast(lowered.Float32), w.cast(lowered.Float32)
	rows, in, out := x.rows(), w.Dim(1), w.Dim(0)
	return t.b.apply(lowered.MatMul{M: rows, N: out, K: in, TransB: true}, lowered.Float32, x.leading(out),
		x.with(func(dy, _ Tensor) Tensor {
			return t.b.apply(lowered.MatMul{M: rows, N: in, K: out}, lowered.Float32, x.shape, fixed(dy, w)...)
		}),
		w.with(func(dy, _ Tensor) Tensor {
			return t.b.apply(lowered.MatMul{M: out, N: in, K: rows, TransA: true}, lowered.Float32, w.shape, fixed(dy, x)...)
		}))
}

// window checks that a window fits the images t, and returns it with the output's leading shape.
func (t Tensor) window(kh, kw, stride, pad int) (lowered.Window, []int) {
	w := lowered.Window{
		N: t.Dim(0), H: t.Dim(1), W: t.Dim(2), C: t.Dim(3),
		KH: kh, KW: kw, StrideH: stride, StrideW: stride, PadH: pad, PadW: pad,
	}
	if len(t.shape) != 4 || stride < 1 || pad < 0 || w.H+2*pad < kh || w.W+2*pad < kw {
		t.b.failf("a %dx%d window with stride %d and padding %d does not fit an input of shape %v", kh, kw, stride, pad, t.shape)
		return w, nil
	}
	return w, []int{w.N, w.OutH(), w.OutW()}
}

// Conv convolves images with w, which is [filters, KH, KW, channels/groups].
func (t Tensor) Conv(w Tensor, stride, pad int) Tensor {
	window, pixels := t.window(w.Dim(1), w.Dim(2), stride, pad)
	s := lowered.ConvShape{Window: window, Filters: w.Dim(0), Groups: window.C / w.Dim(3)}
	if len(w.shape) != 4 || window.C%w.Dim(3) != 0 || s.Filters%s.Groups != 0 {
		return t.b.failf("filters of shape %v do not fit images of shape %v", w.shape, t.shape)
	}
	x := t.cast(lowered.Activation)
	return t.b.apply(lowered.Conv{ConvShape: s}, lowered.Activation, append(pixels, s.Filters),
		x.with(func(dy, _ Tensor) Tensor {
			return t.b.apply(lowered.ConvGradData{ConvShape: s}, lowered.Activation, x.shape, fixed(dy, w)...)
		}),
		w.with(func(dy, _ Tensor) Tensor {
			return t.b.apply(lowered.ConvGradWeights{ConvShape: s}, lowered.Float32, w.shape, fixed(dy, x)...)
		}))
}

// MaxPool takes the maximum of each square window.
func (t Tensor) MaxPool(size, stride, pad int) Tensor {
	w, pixels := t.window(size, size, stride, pad)
	if 2*pad > size {
		return t.b.failf("a pool of size %d cannot be padded by %d", size, pad)
	}
	x := t.cast(lowered.Activation)
	return t.b.apply(lowered.MaxPool{Window: w}, lowered.Activation, append(pixels, w.C), x.with(func(dy, _ Tensor) Tensor {
		return t.b.apply(lowered.MaxPoolGrad{Window: w}, lowered.Activation, x.shape, fixed(dy, x)...)
	}))
}

// AvgPool takes the mean of each square window.
func (t Tensor) AvgPool(size, stride int) Tensor {
	w, pixels := t.window(size, size, stride, 0)
	x := t.cast(lowered.Activation)
	return t.b.apply(lowered.AvgPool{Window: w}, lowered.Activation, append(pixels, w.C), x.with(func(dy, _ Tensor) Tensor {
		return t.b.apply(lowered.AvgPoolGrad{Window: w}, lowered.Activation, x.shape, fixed(dy)...)
	}))
}

// GlobalAvgPool averages each image's pixels, giving [N, C].
func (t Tensor) GlobalAvgPool() Tensor {
	return t.Reshape(t.Dim(0), -1, t.Dim(-1)).Mean(1).Reshape(t.Dim(0), -1)
}

// runningUpdate is the assignment that follows the computation of a batch's statistics.
type runningUpdate struct {
	kernel  lowered.RunningStats
	running Tensor
}

func (t Tensor) fitsNorm(gamma, beta, running Tensor) bool {
	if c := t.Dim(-1); gamma.Len() != c || beta.Len() != c || running.Len() != 2*c {
		t.b.failf("batch norm's parameters do not fit an input of shape %v", t.shape)
	}
	return t.b.err == nil
}

// FrozenBatchNorm normalises the last axis by the running statistics, in training too. Only t has a gradient.
func (t Tensor) FrozenBatchNorm(gamma, beta, running Tensor) Tensor {
	n := lowered.Norm{Rows: t.rows(), C: t.Dim(-1), Eps: normEps}
	if !t.fitsNorm(gamma, beta, running) {
		return Tensor{b: t.b}
	}
	x := t.cast(lowered.Activation).with(func(dy, _ Tensor) Tensor {
		variance := running.Reshape(-1).Slice(n.C, 2*n.C)
		return dy.Mul(gamma.Mul(variance.Affine(1, normEps).power(-0.5)))
	})
	return t.b.apply(lowered.BatchNorm{Norm: n}, lowered.Activation, t.shape, append([]operand{x}, fixed(running, gamma, beta, Tensor{})...)...)
}

// BatchNorm normalises the last axis. Running is a Buffer of shape [2, C], the means and then the
// variances, which a training plan updates and an inference plan uses.
func (t Tensor) BatchNorm(gamma, beta, running Tensor) Tensor {
	b, n := t.b, lowered.Norm{Rows: t.rows(), C: t.Dim(-1), Eps: normEps}
	if !b.training {
		return t.FrozenBatchNorm(gamma, beta, running)
	}
	if !t.fitsNorm(gamma, beta, running) {
		return Tensor{b: b}
	}
	x, none := t.cast(lowered.Activation), Tensor{}
	stats := b.apply(lowered.BatchStats{Rows: n.Rows, C: n.C}, lowered.Float32, []int{2, n.C}, fixed(x)...)
	b.running[stats.node] = runningUpdate{lowered.RunningStats{Rows: n.Rows, C: n.C, Momentum: normMomentum}, running}

	// All three gradients use the same two sums. That of x accounts for the statistics, which
	// therefore have no gradient of their own.
	var once sync.Once
	var sums [2]Tensor
	paramGrads := func(dy Tensor) [2]Tensor {
		once.Do(func() {
			packed := b.applyPacked(lowered.BatchNormGradParams{Norm: n}, lowered.Float32, []int{2, n.C}, []int{n.C, n.C},
				fixed(dy, x, stats, gamma, beta, none))
			for i := range sums {
				sums[i] = b.apply(part{i}, lowered.Float32, []int{n.C}, fixed(packed)...)
			}
		})
		return sums
	}
	return b.apply(lowered.BatchNorm{Norm: n}, lowered.Activation, x.shape,
		x.with(func(dy, _ Tensor) Tensor {
			sums := paramGrads(dy)
			return b.applyPacked(lowered.BatchNormGradData{Norm: n}, lowered.Activation, x.shape, []int{x.Len(), 0},
				fixed(dy, x, stats, gamma, beta, none, sums[0], sums[1]))
		}),
		stats.with(nil),
		gamma.with(func(dy, _ Tensor) Tensor { return paramGrads(dy)[0] }),
		beta.with(func(dy, _ Tensor) Tensor { return paramGrads(dy)[1] }),
		none.with(nil))
}
