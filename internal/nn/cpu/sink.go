package cpu

import "handoff/internal/nn/cpu/kernel"

// sink is what a step does with each block of its result while that is still in the cache: store
// an expression there, and gather sums over its rows. The rows are divided into slabs, and one task
// goes through the blocks of one slab, or of some of its columns, in order.
type sink struct {
	dst       *buffer // nil if nothing is stored
	scanned   bool    // no convolution writes dst first
	cols      int
	slabs     []int // the first row of each, and then the number of rows
	value     *expr // nil if the step has written dst itself and nothing more is to be applied
	observers []*observer
	exprs     []*expr // all that value and the observers read
}

// observer gathers two sums for each column and slab.
type observer struct {
	x        *expr
	weight   *expr   // if set, the sums are those of kernel.Dot; otherwise, of kernel.Moments
	centre   *buffer // for Dot; Moments is taken about the first row of each slab
	partials *buffer
}

// The rows of an observer's partials for one slab. Sums go to the block's rows first, so that a
// small term never meets a large total.
const (
	slabSums  = 0
	blockSums = 2
	pivotRow  = 4
	slabRows  = 5
)

func (o *observer) slab(i int) mat { return o.partials.mat(padded(o.x.cols)).At(i*slabRows, 0) }

func (s *sink) store(value *expr) {
	s.value, s.exprs = value, append(s.exprs, value)
}

func (s *sink) observe(o *observer) {
	s.observers, s.exprs = append(s.observers, o), append(s.exprs, o.x)
	if o.weight != nil {
		s.exprs = append(s.exprs, o.weight)
	}
}

// finish handles a block of a slab.
func (s *sink) finish(w *worker, slab int, b block) {
	if len(s.exprs) == 0 {
		return
	}
	opening := b.row == s.slabs[slab]
	for _, o := range s.observers {
		sums := o.slab(slab).At(0, b.col)
		if clearRows(sums.At(blockSums, 0), 2, b.cols); opening {
			clearRows(sums.At(slabSums, 0), 2, b.cols)
		}
	}
	for piece := range b.pieces(s.exprs...) {
		if s.value != nil {
			s.value.compute(w, s.dst.mat(s.cols).At(piece.row, piece.col), piece, 0)
		}
		for _, o := range s.observers {
			o.add(w, o.slab(slab).At(0, piece.col), piece, opening && piece.row == b.row)
		}
	}
	for _, o := range s.observers {
		sums := o.slab(slab).At(0, b.col)
		w.pass(kernel.Add, 2, b.cols, sums.At(slabSums, 0), sums.At(slabSums, 0), sums.At(blockSums, 0))
	}
}

func (o *observer) add(w *worker, partials mat, piece block, opening bool) {
	x, sums := o.x.fetch(w, piece, 0), partials.At(blockSums, 0)
	if o.weight != nil {
		centre := mat{Data: o.centre.Floats[piece.col:]}
		w.pass(kernel.Dot, piece.rows, piece.cols, sums, o.weight.fetch(w, piece, 1), x, centre)
		return
	}
	pivot := partials.At(pivotRow, 0)
	if opening {
		copy(pivot.Data, x.Data[:piece.cols])
	}
	w.pass(kernel.Moments, piece.rows, piece.cols, sums, x, pivot)
}

// scan returns a sink for a matrix that no convolution writes, and the phase that drives it.
func scan(rows, cols int) (*sink, phase) {
	const blockRows = 1024
	s, tasks := &sink{scanned: true, cols: cols}, tasksFor(ceilDiv(rows, 32), 32*cols)
	for i := range tasks + 1 {
		s.slabs = append(s.slabs, rows*i/tasks)
	}
	return s, phase{tasks: tasks, run: func(w *worker, slab int) {
		for row, end := s.slabs[slab], s.slabs[slab+1]; row < end; row += blockRows {
			s.finish(w, slab, block{row: row, rows: min(blockRows, end-row), cols: cols})
		}
	}}
}
