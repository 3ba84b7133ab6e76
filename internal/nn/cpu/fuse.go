package cpu

import (
	"fmt"
	"slices"

	"handoff/internal/nn/lowered"
)

// define makes e the value id. It is left to be computed by its readers, unless that would be
// wrong or would move more memory than storing it.
func (l *lowering) define(id lowered.ID, e *expr) {
	readers := l.readers[id]
	if len(readers) == 0 {
		return
	}
	last := readers[len(readers)-1]
	changes := func(b *buffer) bool { // State that is updated while e is still wanted
		return slices.ContainsFunc(l.updates[b.id], func(at int) bool { return l.at < at && at <= last })
	}
	nodes, streams := e.size()
	output := l.isOutput(id) && (e.whole() == nil || l.values[e.whole().id].Storage != lowered.Temp)
	costly := len(readers) > 1 && (streams > 1 || l.host(e) != nil)
	if output || costly || nodes > maxNodes/4 || slices.ContainsFunc(buffers(e), changes) {
		e = l.store(e)
	}
	if len(readers) > 1 {
		for _, b := range buffers(e) {
			b.shared = true
		}
	}
	l.exprs[id] = e
}

func (l *lowering) isOutput(id lowered.ID) bool { return slices.Contains(l.readers[id], l.end) }

// host returns the convolution that can apply e to its own output, in place, or nil.
func (l *lowering) host(e *expr) *step {
	reads := buffers(e)
	s := l.latest(reads...)
	if e.parts != nil || s.sink == nil || len(s.sink.exprs) > 0 || s.sink.cols != e.cols {
		return nil
	}
	dst, aligned := s.sink.dst, false
	e.walk(func(e *expr) { aligned = aligned || e.whole() == dst })
	if !aligned || dst.shared || !readyBefore(s, reads, dst) {
		return nil
	}
	return s
}

// store has e written to memory, and returns the leaf that reads it there.
func (l *lowering) store(e *expr) *expr {
	s := l.host(e)
	if s == nil {
		s = l.scanStep("elementwise", e)
		s.sink.dst = l.temporary(s, e.rows*e.cols)
	}
	s.uses = append(s.uses, buffers(e)...)
	s.sink.store(e)
	return leaf(s.sink.dst, e.rows, e.cols)
}

func (l *lowering) scanStep(op string, like *expr) *step {
	s := l.step(op, fmt.Sprintf("%dx%d", like.rows, like.cols))
	var drive phase
	s.sink, drive = scan(like.rows, like.cols)
	s.phases = []phase{drive}
	return s
}

// stored returns the buffer that holds a value.
func (l *lowering) stored(id lowered.ID) *buffer {
	if l.exprs[id].whole() == nil {
		l.exprs[id] = l.store(l.exprs[id])
		l.exprs[id].whole().shared = len(l.readers[id]) > 1
	}
	return l.exprs[id].whole()
}

// operand returns a value, with the given number of columns, to build an expression on.
func (l *lowering) operand(id lowered.ID, cols int) *expr {
	e := l.exprs[id]
	if e.cols == cols {
		return e
	}
	return leaf(l.stored(id), e.rows*e.cols/cols, cols)
}

// view returns a value for a step to read. What a convolution can apply to its output is left to
// that, which computes each element once.
func (l *lowering) view(id lowered.ID, cols int) *expr {
	if l.host(l.exprs[id]) != nil {
		l.stored(id)
	}
	return l.operand(id, cols)
}

// leafOf returns a value as a leaf whose rows are all in memory.
func (l *lowering) leafOf(id lowered.ID, cols int) *expr {
	if e := l.exprs[id]; e.parts == nil || e.repeat > 0 {
		l.stored(id)
	}
	return l.operand(id, cols)
}

// observe has o's sums gathered by the step that writes subject, which is one of its operands, or
// else by a pass of their own. It returns that step.
func (l *lowering) observe(op string, subject *expr, o *observer) *step {
	reads := buffers(o.x)
	if o.weight != nil {
		reads = append(buffers(o.x, o.weight), o.centre)
	}
	dst := subject.whole()
	s := l.latest(reads...)
	if dst == nil || s.sink == nil || s.sink.dst != dst || s.sink.cols != subject.cols || !readyBefore(s, reads, dst) {
		s = l.scanStep(op, subject)
	}
	s.uses = append(s.uses, reads...)
	o.partials = l.temporary(s, (len(s.sink.slabs)-1)*slabRows*padded(subject.cols))
	s.sink.observe(o)
	return s
}
