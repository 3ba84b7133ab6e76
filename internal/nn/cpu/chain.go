package cpu

import (
	"fmt"
	"slices"

	"handoff/internal/nn/cpu/kernel"
)

// chain runs a depthwise convolution with the one before it, and perhaps the pointwise one after it,
// band by band. In MobileNet's blocks the values between them are six times as wide as those outside,
// and this way they never leave the cache. Each sum keeps its order, so no result changes.
type chain struct {
	expand, depthwise *direct
	project           *direct // may be nil
	banding           banding // of the depthwise output
	width             int     // of a strip of its channels
	expanded          stager  // holds one strip of a band's padded input; it has no expression
	filtered          region  // holds the whole band for project
}

// chainConvolutions joins those that follow each other, and whose weights need no packing in between.
func (l *lowering) chainConvolutions() {
	for i := 1; i < len(l.convs); i++ {
		members := l.convs[i-1 : i+1]
		if !l.feeds(members[0], members[1]) || !canExpand(members[0], members[1]) {
			continue
		}
		ch := l.newChain(members[0], members[1])
		// Without a projection a task can be one strip, which keeps the threads busy on a small batch.
		tasks := ch.banding.count * ceilDiv(ch.depthwise.dst, ch.width)
		if i+1 < len(l.convs) && ch.banding.count >= enoughTasks && l.feeds(l.convs[i], l.convs[i+1]) && canProject(l.convs[i+1]) {
			members, tasks = l.convs[i-1:i+2], ch.banding.count
			ch.project = l.convs[i+1].method.(*direct)
			l.scratch = max(l.scratch, ch.filtered.to)
		}
		l.join(members, phase{tasks: tasks, run: ch.run})
		i += len(members) - 1
	}
}

// feeds reports whether two plain convolutions are consecutive steps, and the second alone reads the
// first one's output, as it is.
func (l *lowering) feeds(first, second *conv) bool {
	for _, c := range []*conv{first, second} {
		_, isDirect := c.method.(*direct)
		if !isDirect || c.transposed || c.partner != nil || c.groups > 1 || c.dst%kernel.Lanes != 0 ||
			!l.packsOnce(c) || len(c.out.observers) > 0 {
			return false
		}
	}
	between := first.out.dst
	readElsewhere := slices.ContainsFunc(l.steps[second.step.index+1:], func(s *step) bool { return slices.Contains(s.uses, between) })
	return second.step.index == first.step.index+1 && len(first.step.after) == 0 && first.out.value == nil &&
		second.source.whole() == between && second.source.cols == first.dst && second.step.usesOnce(between) &&
		!readElsewhere && !slices.Contains(l.lasting(), between)
}

// canExpand reports whether first's rows of pixels are those of the depthwise second, which reads all of each.
func canExpand(first, second *conv) bool {
	left, cols := second.x.reach(0, second.x.out)
	return !first.depthwise && second.depthwise && first.source.whole() != nil && left+cols >= second.x.in &&
		first.shape.OutH() == second.y.in && first.shape.OutW() == second.x.in &&
		second.shape.PadH < second.shape.KH // so that every band reaches the image
}

func canProject(c *conv) bool { return pointwise(c.shape) && !c.depthwise }

func (l *lowering) newChain(first, depthwise *conv) *chain {
	// A band about fills the second-level cache. Smaller ones have more rows at their edges, which are
	// expanded twice. A strip is at most the widest register tile.
	const bandFloats, stripWidth = 96 << 10, 4 * kernel.Panel
	ch := &chain{depthwise: depthwise.method.(*direct), width: evenSize(depthwise.dst, stripWidth, kernel.Panel)}
	_, cols := depthwise.x.reach(0, depthwise.x.out)
	limit := min(bandFloats/(depthwise.x.out*depthwise.dst), bandFloats/(cols*depthwise.y.inStep*ch.width), depthwise.y.out)
	ch.banding = depthwise.bands(max(limit, 1), 1)

	var memory layout
	_, rows := depthwise.y.reach(0, ch.banding.rows)
	ch.expanded = stager{height: depthwise.y.in, width: depthwise.x.in, stride: ch.width, scratch: memory.reserve(rows * cols * ch.width)}
	byRows := *first
	byRows.geometry = newGeometry(first.shape, false)
	_, rows = byRows.y.reach(0, rows)
	_, cols = byRows.x.reach(0, byRows.x.out)
	ch.expand = &direct{conv: &byRows, in: stager{
		expr: first.source, height: byRows.y.in, width: byRows.x.in, stride: first.src, scratch: memory.reserve(rows * cols * first.src),
	}}
	l.scratch = max(l.scratch, int(memory))
	ch.filtered = memory.reserve(ch.banding.rows * depthwise.x.out * spread(depthwise.dst))
	return ch
}

// join makes one step of the convolutions' steps, which no longer store what lay between them.
func (l *lowering) join(members []*conv, work phase) {
	first, last := members[0], members[len(members)-1]
	joined := last.step
	from := first.step.index
	joined.timing.Op, joined.timing.Shape = "conv_chain", chainShape(members)
	for _, c := range members[:len(members)-1] {
		joined.uses = append(joined.uses, c.step.uses...)
		joined.timing.FLOPs += c.step.timing.FLOPs
		c.step = joined
	}
	for _, c := range members[:len(members)-1] {
		joined.uses = slices.DeleteFunc(joined.uses, func(b *buffer) bool { return b == c.out.dst })
	}
	joined.phases = []phase{work}
	l.steps = slices.Delete(l.steps, from, joined.index)
	for i, s := range l.steps {
		s.index = i
	}
}

// chainShape is like "16x56x56x24->144->24 3x3/1", with the depthwise window.
func chainShape(members []*conv) string {
	in, depthwise := members[0].shape, members[1].shape
	shape := fmt.Sprintf("%dx%dx%dx%d->%d", in.N, in.H, in.W, in.C, in.Filters)
	if len(members) > 2 {
		shape += fmt.Sprint("->", members[2].dst)
	}
	return fmt.Sprintf("%s %dx%d/%d", shape, depthwise.KH, depthwise.KW, depthwise.StrideW)
}

func (ch *chain) run(w *worker, task int) {
	d := ch.depthwise
	w.Forget()
	if ch.project == nil {
		strips := ceilDiv(d.dst, ch.width)
		b, from := d.band(&ch.banding, task/strips), task%strips*ch.width
		s := ch.strip(from)
		d.expectResults(w, b, s)
		ch.filter(w, b, from, from+s.width, d.destination(b.image, b.row, from))
		d.out.finish(w, 0, d.block(b, s))
		return
	}
	b, p := d.band(&ch.banding, task), ch.project
	pixels := band{images: 1, row: d.pixel(b.image, b.row), rows: b.rows * d.x.out}
	j := job{band: pixels, strip: strip{width: p.dst}, packed: p.packed.Floats}
	p.expectResults(w, j.band, j.strip)
	filtered := mat{Data: ch.filtered.of(w), Stride: spread(d.dst)}
	ch.filter(w, b, 0, d.dst, filtered)
	p.produce(w, &j, filtered, p.destination(0, j.row, 0), 1)
	p.out.finish(w, 0, p.block(j.band, j.strip))
}

func (ch *chain) strip(from int) strip {
	return strip{dst: from, width: min(ch.width, ch.depthwise.dst-from), panel: from / kernel.Panel}
}

// filter writes some channels of a band of the depthwise output to dst.
func (ch *chain) filter(w *worker, b band, from, to int, dst mat) {
	e, d := ch.expand, ch.depthwise
	var padded window
	padded.top, padded.rows = d.y.reach(b.row, b.rows)
	padded.left, padded.cols = d.x.reach(0, d.x.out)
	expanded := mat{Data: ch.expanded.scratch.of(w), Stride: ch.width}
	ch.expanded.pad(expanded, padded, func(_, _, _ int) {})

	top, bottom := clip(padded.top, padded.rows, d.y.in)
	inside := band{image: b.image, images: 1, row: padded.top + top, rows: bottom - top}
	win := window{image: b.image, channels: e.src}
	win.top, win.rows = e.y.reach(inside.row, inside.rows)
	win.left, win.cols = e.x.reach(0, e.x.out)
	source := e.in.stage(w, win)

	for channel := from; channel < to; channel += ch.width {
		s := ch.strip(channel)
		e.produce(w, &job{band: inside, strip: s, packed: e.packedStrip(s)}, source, expanded.At(top*padded.cols-padded.left, 0), padded.cols)
		d.produce(w, &job{band: b, strip: s, packed: d.packedStrip(s)}, expanded, dst.At(0, channel-from), d.x.out)
	}
}
