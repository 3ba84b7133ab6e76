package lower

import (
	"maps"
	"slices"

	"handoff/gpu/internal/cudnn"
	"handoff/gpu/internal/kernel"
	"handoff/internal/nn/lowered"
)

// These mirror dense.cu, depthwise.cu and strips.cuh.
const (
	denseTile       = 64
	denseDepth      = 16
	depthwiseStrip  = 4
	depthwiseWidest = 7
)

func (l *lowering) dense(op lowered.Op, in, out []lowered.ID) bool {
	p := cudnn.Problem{BF16: l.BF16}
	if product, ok := op.(lowered.MatMul); ok {
		op, p.BF16 = product.AsConv(), false // its operands are float32 at any precision
	}
	switch op := op.(type) {
	case lowered.Conv:
		p.ConvShape, p.Direction = op.ConvShape, cudnn.Forward
	case lowered.ConvGradData:
		p.ConvShape, p.Direction = op.ConvShape, cudnn.GradData
	case lowered.ConvGradWeights:
		p.ConvShape, p.Direction = op.ConvShape, cudnn.GradWeights
	default:
		return false
	}
	l.solve(p, l.Way(p), in[0], in[1], out[0])
	return true
}

func isDepthwise(s lowered.ConvShape) bool {
	return s.Groups > 1 && s.Groups == s.C && s.Groups == s.Filters && max(s.KH, s.KW) <= depthwiseWidest && s.StrideW <= 2
}

func (l *lowering) depthwise(p cudnn.Problem, a, b, out lowered.ID) {
	m := l.typed("depthwise", p.C)
	m.KW, m.StrideW = p.KW, p.StrideW
	name, strips := "depthwise", p.N*p.OutH()*ceilDiv(p.OutW(), depthwiseStrip)
	switch p.Direction {
	case cudnn.GradWeights:
		l.sum(m, "depthwise_grad_weights", tile(m, p.KH, strips, p.C), p.KW, 2, window(p.Window), a, b, out)
		return
	case cudnn.GradData:
		name, strips = "depthwise_grad_data", p.N*p.H*ceilDiv(p.W+p.PadW%p.StrideW, depthwiseStrip)
	}
	c := tile(m, 1, strips, p.C)
	l.launch(m, name, c.grid(streamingBlocks, 2), window(p.Window), a, b, out, c.lanes)
}

// tiled solves a problem with our own kernels. Where the result has too few tiles to fill a card,
// the terms of its sums are shared out too.
func (l *lowering) tiled(p cudnn.Problem, a, b, out lowered.ID) {
	pixels, filters, channels, taps := p.N*p.OutH()*p.OutW(), p.Filters/p.Groups, p.C/p.Groups, p.KH*p.KW
	name, rows, across, terms := "conv", pixels, filters, taps*channels
	switch p.Direction {
	case cudnn.GradData:
		name, rows, across, terms = "conv_grad_data", p.N*p.H*p.W, channels, taps*filters
	case cudnn.GradWeights:
		name, rows, across, terms = "conv_grad_weights", filters, taps*channels, pixels
	}
	m, n := kernel.Module{File: "dense"}, rows*across*p.Groups
	blocks := ceilDiv(rows, denseTile) * ceilDiv(across, denseTile) * p.Groups
	shares := max(1, min(summingBlocks/blocks, terms/(4*denseDepth), maxShares))
	result := out
	if shares > 1 {
		result = l.scratch(shares*n, kernel.Float)
	}
	l.launch(m, name, [2]int{blocks, shares}, window(p.Window), a, b, result, p.Filters, p.Groups)
	if shares > 1 {
		l.launch(m, "add_shares", threads(n), result, out, n, shares)
	}
}

// vendor solves a problem with cuDNN, which wants weights and their gradients in the type of the
// activations.
func (l *lowering) vendor(p cudnn.Problem, a, b, out lowered.ID, workspace int) {
	result := out
	switch {
	case !p.BF16:
	case p.Direction != cudnn.GradWeights:
		b = l.half(b)
	case l.onlyUpdates(out):
		l.Elements[out] = kernel.BFloat16
	default:
		result = l.scratch(l.Values[out].Len(), kernel.BFloat16)
	}
	l.call(p, a, b, result, workspace)
	if result != out {
		l.overChunks("convert", l.conversion(out, result))
	}
}

func (l *lowering) call(p cudnn.Problem, a, b, out lowered.ID, workspace int) {
	scratch := lowered.None
	if workspace > 0 {
		scratch = l.scratch(workspace, kernel.Byte)
	}
	l.Instrs = append(l.Instrs, lowered.Instr{Op: Convolution{p}, In: []lowered.ID{a, b, out, scratch}})
}

// half returns a bfloat16 copy of some weights. All that the plan has not yet changed are copied
// by one launch at its start.
func (l *lowering) half(weights lowered.ID) lowered.ID {
	if l.Elements[weights] == kernel.BFloat16 { // as in a trial
		return weights
	}
	if id, made := l.halves[weights]; made {
		return id
	}
	id := l.scratch(l.Values[weights].Len(), kernel.BFloat16)
	l.halves[weights] = id
	if l.written[weights] {
		l.overChunks("convert", l.conversion(id, weights))
	} else {
		l.hoisted = append(l.hoisted, l.conversion(id, weights)...)
	}
	return id
}

// onlyUpdates reports whether a gradient goes only to the kernels of update.cu, which take bfloat16.
func (l *lowering) onlyUpdates(gradient lowered.ID) bool {
	for _, at := range l.readers[gradient] {
		switch l.source.Instrs[at].Op.(type) {
		case lowered.Optimize, lowered.Accumulate:
		default:
			return false
		}
	}
	return l.Values[gradient].Storage == lowered.Temp && !slices.Contains(slices.Collect(maps.Values(l.Outputs)), gradient)
}
