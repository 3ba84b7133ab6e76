package cpu

import "handoff/internal/nn/cpu/kernel"

const floatBytes = 4

type mat = kernel.Mat

// worker is one thread's kernels and memory. What the memory held before a task never matters.
type worker struct {
	*kernel.Unit
	pieces   []float32 // for the inner nodes of an expression
	scratch  []float32 // laid out by the step
	identity mat       // coefficients that leave a piece as it is: ones, then zeros
}

func newWorker(set kernel.Set, scratch int) *worker {
	w := &worker{
		Unit:     kernel.NewUnit(set),
		pieces:   kernel.Aligned(maxNodes * pieceFloats),
		scratch:  kernel.Aligned(scratch),
		identity: mat{Data: kernel.Aligned(2 * pieceCols), Stride: pieceCols},
	}
	fill(w.identity.Data[:pieceCols], 1)
	return w
}

// pass applies a RowOp that has no scalars.
func (w *worker) pass(op kernel.RowOp, rows, cols int, operands ...mat) {
	var m kernel.Operands
	copy(m[:], operands)
	w.Rows(op, rows, cols, &m, nil)
}

func (w *worker) scale(dst, x mat, rows, cols int, factor float32) {
	w.Rows(kernel.Scale, rows, cols, &kernel.Operands{dst, x}, &kernel.Scalars{factor})
}

func fill(x []float32, value float32) {
	for i := range x {
		x[i] = value
	}
}

func clearRows(m mat, rows, cols int) {
	for row := range rows {
		clear(m.At(row, 0).Data[:cols])
	}
}

func ceilDiv(a, b int) int { return (a + b - 1) / b }
func roundUp(a, b int) int { return ceilDiv(a, b) * b }

// padded rounds a number of floats up to whole cache lines.
func padded(n int) int { return roundUp(n, kernel.Panel) }

// share returns the i-th of parts nearly equal ranges that cover [0, total).
func share(total, parts, i int) (from, to int) { return total * i / parts, total * (i + 1) / parts }

// evenSize returns the size, a multiple of unit, that cuts total into as few parts as limit
// would, but more evenly.
func evenSize(total, limit, unit int) int {
	parts := ceilDiv(total, max(limit/unit, 1)*unit)
	return roundUp(ceilDiv(total, parts), unit)
}

const (
	enoughTasks = 8       // to share a phase evenly among a few threads
	maxTasks    = 64      // in a phase that keeps partial sums
	taskFloats  = 1 << 14 // the least elementwise work that is worth a task
)

// tasksFor returns the number of tasks for elementwise work on items of the given size.
func tasksFor(items, size int) int { return max(1, min(items, maxTasks, items*size/taskFloats)) }
