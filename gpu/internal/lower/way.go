package lower

import (
	"handoff/gpu/internal/cudnn"
	"handoff/gpu/internal/kernel"
	"handoff/internal/nn/lowered"
)

// Variant names a departure from the usual way to solve a problem. Checkpoints store it.
type Variant string

// The variants.
const (
	// OnePass is our kernel that reads the operands of a depthwise weight gradient only once.
	OnePass Variant = "one-pass"
	// Padded gives cuDNN an input of few channels, such as an image, as a whole vector of them.
	Padded Variant = "padded"
)

// Way says how a problem is solved. The zero Way is our usual kernel, which all others are checked against.
type Way struct {
	Variant   Variant
	CuDNN     bool
	Workspace int // the bytes that cuDNN's engine needs
}

// Ways returns the ways to solve a problem, for the device's timings to choose from. The first is
// the one to take if they do not tell.
func Ways(p cudnn.Problem, withCuDNN bool) []Way {
	var ways []Way
	offer := func(w Way, suits bool) {
		if suits && (withCuDNN || !w.CuDNN) {
			ways = append(ways, w)
		}
	}
	if isDepthwise(p.ConvShape) {
		weights := p.Direction == cudnn.GradWeights
		offer(Way{}, true)
		offer(Way{Variant: OnePass}, weights && p.KH == p.KW && (p.KW == 3 || p.KW == 5))
		offer(Way{CuDNN: true}, weights)
		return ways
	}
	offer(Way{CuDNN: true}, true)
	offer(Way{CuDNN: true, Variant: Padded}, p.BF16 && p.Groups == 1 && p.C < kernel.Vector &&
		p.Direction != cudnn.GradData && p.N*p.H*p.W*kernel.Vector <= MaxElements)
	offer(Way{}, true) // it may win on small products, such as those of squeeze-excite
	return ways
}

// Posed returns the problem as this way puts it to cuDNN.
func (w Way) Posed(p cudnn.Problem) cudnn.Problem {
	if w.Variant == Padded {
		p.C = kernel.Vector
	}
	return p
}

func (l *lowering) solve(p cudnn.Problem, w Way, a, b, out lowered.ID) {
	switch {
	case w.Variant == Padded:
		l.padded(p, a, b, out, w.Workspace)
	case w.Variant == OnePass:
		l.depthwiseInOnePass(p, a, b, out)
	case w.CuDNN:
		l.vendor(p, a, b, out, w.Workspace)
	case isDepthwise(p.ConvShape):
		l.depthwise(p, a, b, out)
	default:
		l.tiled(p, a, b, out)
	}
}

func (l *lowering) depthwiseInOnePass(p cudnn.Problem, dy, x, dw lowered.ID) {
	m := l.typed("depthwise_pass", p.C)
	m.KW, m.StrideW = p.KW, p.StrideW
	m.Wide = m.Wide && p.KW == 3 // a vector for each of 25 taps would not fit in registers
	strips := p.N * p.OutH() * ceilDiv(p.OutW(), depthwiseStrip)
	l.sum(m, "depthwise_grad_weights_one_pass", tile(m, 1, strips, p.C), p.KH*p.KW, 2, window(p.Window), dy, x, dw)
}

func (l *lowering) padded(p cudnn.Problem, a, b, out lowered.ID, workspace int) {
	m := kernel.Module{File: "pad", Wide: true}
	pad := func(id lowered.ID) lowered.ID {
		if made, ok := l.pads[id]; ok {
			return made
		}
		rows := l.Values[id].Len() / p.C
		made := l.scratch(rows*kernel.Vector, kernel.BFloat16)
		l.launch(m, "pad_channels", threads(rows), id, made, rows, p.C)
		if !l.aside { // the forward pass's copy serves the weight gradient too
			l.pads[id] = made
		}
		return made
	}
	if p.Direction == cudnn.Forward {
		l.call(p, pad(a), pad(b), out, workspace)
		return
	}
	rows := p.Filters * p.KH * p.KW
	wide := l.scratch(rows*kernel.Vector, kernel.BFloat16)
	l.call(p, a, pad(b), wide, workspace)
	l.launch(m, "crop_channels", threads(rows), wide, out, rows, p.C)
}
