package cpu

import (
	"iter"
	"slices"

	"handoff/internal/nn/cpu/kernel"
)

// An expression is evaluated in pieces that stay in the first-level cache.
const (
	pieceFloats = 2048
	pieceCols   = 256
	maxNodes    = 16 // lowering stores an expression that has over a quarter of this
)

// expr is a matrix that is computed when and where it is read. A leaf reads buffers, and an inner
// node applies a RowOp. An expr is not changed once made.
type expr struct {
	rows, cols int

	parts  []part // of a leaf, side by side
	repeat int    // if positive, each row of the leaf's one part stands for this many

	op           kernel.RowOp
	args         []*expr
	coefficients *buffer // the op's operand p; nil stands for the identity
	scalars      kernel.Scalars
}

// part is the columns [from, to) of a leaf. Its first element lies at offset in the buffer.
type part struct {
	*buffer
	from, to       int
	offset, stride int
}

// block is a rectangle of a matrix.
type block struct{ row, rows, col, cols int }

func leaf(b *buffer, rows, cols int) *expr {
	return &expr{rows: rows, cols: cols, parts: []part{{buffer: b, to: cols, stride: cols}}}
}

func node(op kernel.RowOp, args ...*expr) *expr {
	return &expr{rows: args[0].rows, cols: args[0].cols, op: op, args: args}
}

// whole returns the buffer of a leaf that is exactly that buffer, and otherwise nil.
func (e *expr) whole() *buffer {
	if len(e.parts) != 1 || e.repeat > 0 || e.parts[0].stride != e.cols {
		return nil
	}
	return e.parts[0].buffer
}

// columns returns the columns [from, to) of a leaf.
func (e *expr) columns(from, to int) *expr {
	out := &expr{rows: e.rows, cols: to - from}
	for _, p := range e.parts {
		if p.to > from && p.from < to {
			p.offset += max(from-p.from, 0)
			p.from, p.to = max(p.from, from)-from, min(p.to, to)-from
			out.parts = append(out.parts, p)
		}
	}
	return out
}

// beside returns two leaves as one.
func (e *expr) beside(right *expr) *expr {
	out := &expr{rows: e.rows, cols: e.cols + right.cols, parts: slices.Clone(e.parts)}
	for _, p := range right.parts {
		p.from, p.to = p.from+e.cols, p.to+e.cols
		out.parts = append(out.parts, p)
	}
	return out
}

// walk visits every node and leaf.
func (e *expr) walk(visit func(*expr)) {
	visit(e)
	for _, arg := range e.args {
		arg.walk(visit)
	}
}

// buffers returns what the expressions read, with repeats.
func buffers(exprs ...*expr) (all []*buffer) {
	for _, e := range exprs {
		e.walk(func(e *expr) {
			for _, p := range e.parts {
				all = append(all, p.buffer)
			}
			if e.coefficients != nil {
				all = append(all, e.coefficients)
			}
		})
	}
	return all
}

// size counts the inner nodes, and the leaves that are as large as e.
func (e *expr) size() (nodes, streams int) {
	e.walk(func(e *expr) {
		if e.parts == nil {
			nodes++
		} else if e.repeat == 0 {
			streams++
		}
	})
	return nodes, streams
}

// partAt returns the part of a leaf that holds a column.
func (e *expr) partAt(col int) *part {
	i := 0
	for e.parts[i].to <= col {
		i++
	}
	return &e.parts[i]
}

// trim shrinks b from below and from the right until each leaf has one stride throughout it.
func (e *expr) trim(b *block) {
	for _, arg := range e.args {
		arg.trim(b)
	}
	if e.repeat > 0 {
		b.rows = min(b.rows, e.repeat-b.row%e.repeat)
	}
	if len(e.parts) > 1 {
		b.cols = min(b.cols, e.partAt(b.col).to-b.col)
	}
}

// pieces cuts b into blocks that each of the expressions can be fetched in.
func (b block) pieces(exprs ...*expr) iter.Seq[block] {
	return func(yield func(block) bool) {
		height := pieceFloats / min(b.cols, pieceCols) &^ 3
		for row := b.row; row < b.row+b.rows; {
			piece := block{row: row, rows: min(height, b.row+b.rows-row)}
			for piece.col = b.col; piece.col < b.col+b.cols; piece.col += piece.cols {
				piece.cols = min(pieceCols, b.col+b.cols-piece.col)
				for _, e := range exprs {
					e.trim(&piece)
				}
				if !yield(piece) {
					return
				}
			}
			row += piece.rows
		}
	}
}

// load writes any block of e to dst.
func (e *expr) load(w *worker, dst mat, b block) {
	if e.whole() != nil && b.cols == e.cols && dst.Stride == e.cols {
		copy(dst.Data, e.at(b.row, 0).Data[:b.rows*b.cols]) // one run, however few the columns
		return
	}
	for piece := range b.pieces(e) {
		e.compute(w, dst.At(piece.row-b.row, piece.col-b.col), piece, 0)
	}
}

// at returns the memory of a leaf from an element on.
func (e *expr) at(row, col int) mat {
	p := e.partAt(col)
	if e.repeat > 0 {
		return mat{Data: p.Floats[row/e.repeat*p.stride+col:]}
	}
	return mat{Data: p.Floats[p.offset+row*p.stride+col-p.from:], Stride: p.stride}
}

// fetch returns a piece of e. It may use the worker's pieces from the given slot on, and leaves
// its result in that one.
func (e *expr) fetch(w *worker, piece block, slot int) mat {
	if e.parts != nil {
		return e.at(piece.row, piece.col)
	}
	dst := mat{Data: w.pieces[slot*pieceFloats:][:pieceFloats], Stride: piece.cols}
	e.compute(w, dst, piece, slot)
	return dst
}

// compute writes a piece of e to dst, which may be one of its leaves.
func (e *expr) compute(w *worker, dst mat, piece block, slot int) {
	m := kernel.Operands{dst}
	if e.parts != nil {
		m[1] = e.at(piece.row, piece.col)
		w.Rows(kernel.Copy, piece.rows, piece.cols, &m, nil)
		return
	}
	for i, arg := range e.args {
		if m[i+1] = arg.fetch(w, piece, slot); arg.parts == nil {
			slot++
		}
	}
	if last := len(e.args) + 1; e.coefficients != nil {
		m[last] = e.coefficients.mat(e.cols).At(0, piece.col)
	} else if last < len(m) {
		m[last] = w.identity
	}
	w.Rows(e.op, piece.rows, piece.cols, &m, &e.scalars)
}
