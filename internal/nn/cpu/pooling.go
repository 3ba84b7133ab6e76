package cpu

import (
	"iter"
	"math"

	"handoff/internal/nn/cpu/kernel"
	"handoff/internal/nn/lowered"
)

// pooler pools one row of outputs at a time, tap by tap.
type pooler struct {
	lowered.Window
	outH, outW int
}

func newPooler(w lowered.Window) pooler { return pooler{w, w.OutH(), w.OutW()} }

func (l *lowering) pooling(instr lowered.Instr) {
	s, in, out := l.operands(instr)
	var p pooler
	var row func(w *worker, image, y int)
	switch op := instr.Op.(type) {
	case lowered.MaxPool:
		p, row = newPooler(op.Window), func(w *worker, image, y int) {
			p.maxima(w, p.output(out[0], image, y), p.input(in[0], image), y)
		}
	case lowered.AvgPool:
		p, row = newPooler(op.Window), func(w *worker, image, y int) {
			p.means(w, p.output(out[0], image, y), p.input(in[0], image), y)
		}
	case lowered.MaxPoolGrad:
		p, row = newPooler(op.Window), func(w *worker, image, y int) {
			p.route(w, p.input(out[0], image), p.output(in[0], image, y), p.input(in[1], image), y)
		}
	case lowered.AvgPoolGrad:
		p, row = newPooler(op.Window), func(w *worker, image, y int) {
			p.scatter(w, p.input(out[0], image), p.output(in[0], image, y), y)
		}
	}
	l.scratch = max(l.scratch, 3*p.outW*p.C)
	tasks := tasksFor(p.N, p.H*p.W*p.C)
	s.phases = []phase{{tasks: tasks, run: func(w *worker, task int) {
		for image, end := share(p.N, tasks, task); image < end; image++ {
			for y := range p.outH {
				row(w, image, y)
			}
		}
	}}}
}

func (p *pooler) input(b *buffer, image int) mat { return b.mat(p.C).At(image*p.H*p.W, 0) }

func (p *pooler) output(b *buffer, image, y int) mat {
	return b.mat(p.C).At((image*p.outH+y)*p.outW, 0)
}

// tap is one position of the window, for the count outputs from first on where it is not padding.
type tap struct{ first, count, pixel int }

// taps yields the taps of a row of outputs, in row-major order.
func (p *pooler) taps(y int) iter.Seq[tap] {
	return func(yield func(tap) bool) {
		top := y*p.StrideH - p.PadH
		for row := max(top, 0); row < min(top+p.KH, p.H); row++ {
			for left := -p.PadW; left < p.KW-p.PadW; left++ {
				first, end := ceilDiv(max(-left, 0), p.StrideW), min(ceilDiv(p.W-left, p.StrideW), p.outW)
				if first < end && !yield(tap{first, end - first, row*p.W + left + first*p.StrideW}) {
					return
				}
			}
		}
	}
}

// under returns the pixels of an image that a tap lies on.
func (p *pooler) under(image mat, t tap) mat {
	return mat{Data: image.At(t.pixel, 0).Data, Stride: p.StrideW * p.C}
}

func (p *pooler) reduce(w *worker, op kernel.RowOp, start float32, dst, x mat, y int) {
	fill(dst.Data[:p.C], start)
	w.pass(kernel.Copy, p.outW, p.C, dst, mat{Data: dst.Data})
	for t := range p.taps(y) {
		w.pass(op, t.count, p.C, dst.At(t.first, 0), dst.At(t.first, 0), p.under(x, t))
	}
}

func (p *pooler) maxima(w *worker, dst, x mat, y int) {
	p.reduce(w, kernel.Max, float32(math.Inf(-1)), dst, x, y)
}

func (p *pooler) means(w *worker, dst, x mat, y int) {
	p.reduce(w, kernel.Add, 0, dst, x, y)
	w.scale(dst, dst, p.outW, p.C, 1/float32(p.KH*p.KW))
}

// clearAhead clears the rows of dx that output row y is the first to add to, and with the last
// output row all that are left.
func (p *pooler) clearAhead(dx mat, y int) {
	reached := func(y int) int { return min(max(y*p.StrideH-p.PadH+p.KH, 0), p.H) }
	from, to := reached(y-1), reached(y)
	if y == 0 {
		from = 0
	}
	if y == p.outH-1 {
		to = p.H
	}
	clear(dx.Data[from*p.W*p.C : to*p.W*p.C])
}

// route adds each dy to the first tap that holds its window's maximum.
func (p *pooler) route(w *worker, dx, dy, x mat, y int) {
	largest := mat{Data: w.scratch, Stride: p.C}
	unclaimed, claimed := largest.At(p.outW, 0), largest.At(2*p.outW, 0)
	p.clearAhead(dx, y)
	p.maxima(w, largest, x, y)
	w.pass(kernel.Copy, p.outW, p.C, unclaimed, dy)
	for t := range p.taps(y) {
		left := unclaimed.At(t.first, 0)
		w.pass(kernel.Match, t.count, p.C, claimed, p.under(x, t), largest.At(t.first, 0), left)
		w.pass(kernel.Sub, t.count, p.C, left, left, claimed)
		w.pass(kernel.Add, t.count, p.C, p.under(dx, t), p.under(dx, t), claimed)
	}
}

// scatter shares each dy among the taps of its window.
func (p *pooler) scatter(w *worker, dx, dy mat, y int) {
	shares := mat{Data: w.scratch, Stride: p.C}
	p.clearAhead(dx, y)
	w.scale(shares, dy, p.outW, p.C, 1/float32(p.KH*p.KW))
	for t := range p.taps(y) {
		w.pass(kernel.Add, t.count, p.C, p.under(dx, t), p.under(dx, t), shares.At(t.first, 0))
	}
}
