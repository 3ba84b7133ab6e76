package cpu

import (
	"fmt"
	"math"

	"handoff/internal/nn/cpu/kernel"
	"handoff/internal/nn/lowered"
)

// elementwise returns an instruction's result as an expression, or nil if it has none.
func (l *lowering) elementwise(instr lowered.Instr) *expr {
	in := instr.In
	switch op := instr.Op.(type) {
	case lowered.Unary:
		return l.unary(op, in[0])
	case lowered.UnaryGrad:
		if op.Func == lowered.Identity || op.Func == lowered.Affine {
			return l.unary(lowered.Unary{Func: op.Func, A: op.A}, in[0])
		}
		if isActivation(op.Func) {
			dy, x := l.alike(in[0], in[1])
			return activationSlope(op.Func, dy, x, nil)
		}
	case lowered.Binary:
		return l.binary(op, in[0], in[1])
	case lowered.Broadcast:
		return repeated(l.scaled(l.stored(in[0]), op.Scale), op.View)
	case lowered.Concat:
		return l.leafOf(in[0], op.A).beside(l.leafOf(in[1], op.B))
	case lowered.Slice:
		return l.leafOf(in[0], op.K).columns(op.From, op.To)
	case lowered.BatchNorm:
		return l.batchNorm(op.Norm, in)
	case activationGrad:
		return l.activationGrad(op.Norm, in)
	case lowered.BatchNormGradData:
		return l.normGradData(op.Norm, in)
	}
	return nil
}

func (l *lowering) unary(op lowered.Unary, id lowered.ID) *expr {
	switch x := l.exprs[id]; {
	case op.Func == lowered.Identity:
		return x
	case op.Func == lowered.Affine:
		e := node(kernel.Scale, x)
		e.scalars = kernel.Scalars{op.A, op.B}
		return e
	case isActivation(op.Func):
		return activation(op.Func, x, nil)
	}
	return nil
}

func (l *lowering) binary(op lowered.Binary, a, b lowered.ID) *expr {
	rowOp, found := map[lowered.Operator]kernel.RowOp{lowered.Add: kernel.Add, lowered.Sub: kernel.Sub, lowered.Mul: kernel.Mul}[op.Operator]
	if !found {
		return nil
	}
	if op.Mid == 1 {
		left, right := l.alike(a, b)
		return node(rowOp, left, right)
	}
	right := repeated(l.stored(b), op.View)
	return node(rowOp, l.operand(a, op.Inner), right)
}

// alike returns two values of one length in one shape: that of the one which is not in memory.
func (l *lowering) alike(a, b lowered.ID) (*expr, *expr) {
	cols := l.exprs[a].cols
	if l.exprs[b].whole() == nil {
		cols = l.exprs[b].cols
	}
	return l.operand(a, cols), l.operand(b, cols)
}

// repeated reads [Outer, Inner] as [Outer, Mid, Inner].
func repeated(b *buffer, v lowered.View) *expr {
	e := leaf(b, v.Outer*v.Mid, v.Inner)
	e.repeat = v.Mid
	return e
}

func (l *lowering) scaled(b *buffer, factor float32) *buffer {
	return l.derive(l.values[b.id].Len(), []*buffer{b}, func(out []float32) {
		for i, v := range b.Floats {
			out[i] = factor * v
		}
	})
}

func isActivation(f lowered.Func) bool {
	return f == lowered.ReLU || f == lowered.ReLU6 || f == lowered.SiLU || f == lowered.Sigmoid
}

// activation returns f(x*scale + shift). The coefficients hold the scales and then the shifts.
func activation(f lowered.Func, x *expr, coefficients *buffer) *expr {
	e := node(kernel.NormClamp, x)
	e.coefficients = coefficients
	infinity := float32(math.Inf(1))
	switch f {
	case lowered.Identity:
		e.scalars = kernel.Scalars{-infinity, infinity}
	case lowered.ReLU:
		e.scalars = kernel.Scalars{0, infinity}
	case lowered.ReLU6:
		e.scalars = kernel.Scalars{0, 6}
	case lowered.SiLU:
		e.op = kernel.NormSiLU
	case lowered.Sigmoid:
		e.op = kernel.NormSigmoid
	}
	return e
}

// activationSlope returns dy * f'(x*scale + shift).
func activationSlope(f lowered.Func, dy, x *expr, coefficients *buffer) *expr {
	e := activation(f, x, coefficients)
	e.args = []*expr{dy, x}
	e.op = map[kernel.RowOp]kernel.RowOp{
		kernel.NormClamp: kernel.GradClamp, kernel.NormSiLU: kernel.GradSiLU, kernel.NormSigmoid: kernel.GradSigmoid,
	}[e.op]
	return e
}

// sum gives each task the rows of some Outer, or some of their columns.
func (l *lowering) sum(op lowered.Sum, in []lowered.ID, out lowered.ID) {
	const runRows = 256 // are summed apart, and then added to the total
	terms := l.view(in[0], op.Inner)
	if in[1] != lowered.None {
		terms = node(kernel.Mul, terms, l.view(in[1], op.Inner))
	}
	s := l.step(op.Name(), fmt.Sprintf("%dx%dx%d", op.Outer, op.Mid, op.Inner), buffers(terms)...)
	y := s.writes(l.buffers[out])
	width := evenSize(op.Inner, pieceCols, kernel.Panel)
	strips := ceilDiv(op.Inner, width)
	tasks := tasksFor(op.Outer*strips, op.Mid*width)
	l.scratch = max(l.scratch, 2*width)
	s.phases = []phase{{tasks: tasks, run: func(w *worker, task int) {
		sums, zeros := mat{Data: w.scratch, Stride: width}, w.identity.At(1, 0)
		for i, end := share(op.Outer*strips, tasks, task); i < end; i++ {
			outer, col := i/strips, i%strips*width
			cols, total := min(width, op.Inner-col), y.mat(op.Inner).At(outer, col)
			clearRows(total, 1, cols)
			for row := 0; row < op.Mid; row += runRows {
				clearRows(sums, 2, cols)
				for piece := range (block{outer*op.Mid + row, min(runRows, op.Mid-row), col, cols}).pieces(terms) {
					w.pass(kernel.Moments, piece.rows, piece.cols, sums.At(0, piece.col-col), terms.fetch(w, piece, 0), zeros)
				}
				w.pass(kernel.Add, 1, cols, total, total, sums)
			}
			w.scale(total, total, 1, cols, op.Scale)
		}
	}}}
}
