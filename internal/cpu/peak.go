package cpu

import (
	"time"

	"handoff/internal/cpu/kernel"
)

// Peak measures the most floating-point operations a second that the backend's threads reach, with
// the matrix kernel on data in the first-level cache. It takes about a third of a second.
func (b Backend) Peak() float64 {
	const (
		rows, depth, products = 6, 256, 4000
		duration              = 300 * time.Millisecond
	)
	threads := newPool(b.Threads, func() *worker { return newWorker(b.Portable, (depth+rows)*kernel.Panel) })
	defer threads.close()
	burn := phase{tasks: threads.resize(), run: func(w *worker, _ int) {
		w.Multiply(&kernel.Product{
			Rows: rows, Cols: kernel.Panel, Depth: depth, Segments: products, Batch: 1,
			A: kernel.Operand{Data: w.scratch, Row: depth, Step: 1},
			B: kernel.Operand{Data: w.scratch, Step: kernel.Panel},
			C: kernel.Operand{Data: w.scratch[depth*kernel.Panel:], Row: kernel.Panel},
		})
	}}
	best := duration * 1000
	for begun := time.Now(); time.Since(begun) < duration; {
		start := time.Now()
		threads.run(burn)
		best = min(best, time.Since(start))
	}
	return float64(burn.tasks) * 2 * rows * kernel.Panel * depth * products / best.Seconds()
}
