package cpu

import (
	"time"

	"handoff/internal/nn/cpu/kernel"
)

// The size of one task of burn, which is that of the widest register tile.
const (
	burnRows, burnCols, burnDepth, burnProducts = 6, 4 * kernel.Panel, 64, 4000
	burnFloats                                  = (burnDepth + burnRows) * burnCols
)

// burn returns tasks that run the matrix kernel on scratch that fits the first-level cache.
func burn(tasks int) phase {
	return phase{tasks: tasks, run: func(w *worker, _ int) {
		w.Multiply(&kernel.Product{
			Rows: burnRows, Cols: burnCols, Depth: burnDepth, Segments: burnProducts, Batch: 1,
			A: kernel.Operand{Data: w.scratch, Row: burnDepth, Step: 1},
			B: kernel.Operand{Data: w.scratch, Step: kernel.Panel, Panel: burnDepth * kernel.Panel},
			C: kernel.Operand{Data: w.scratch[burnDepth*burnCols:], Row: burnCols, Panel: kernel.Panel},
		})
	}}
}

// Peak measures the most floating-point operations a second that the backend's threads reach. It takes
// about a third of a second.
func (b Backend) Peak() (float64, error) {
	const duration = 300 * time.Millisecond
	set, err := b.kernels()
	if err != nil {
		return 0, err
	}
	threads := newPool(b.Threads, func() *worker { return newWorker(set, burnFloats) })
	defer threads.close()
	work, best := burn(threads.resize()), duration*1000
	for begun := time.Now(); time.Since(begun) < duration; {
		start := time.Now()
		threads.run(work)
		best = min(best, time.Since(start))
	}
	return float64(work.tasks) * 2 * burnRows * burnCols * burnDepth * burnProducts / best.Seconds(), nil
}
