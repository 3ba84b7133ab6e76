package cpu

import (
	"fmt"
	"math/bits"

	"handoff/internal/nn/cpu/kernel"
	"handoff/internal/nn/lowered"
)

// conv is a correlation that applies weights to src, or finds their gradient from src and a
// partner of the destination's shape, or does both on one reading of src. That covers a
// convolution's three directions, since its weight gradient is also that of its transpose, with x
// as the partner.
//
// A task takes a slab of bands and a strip of destination channels. Each slab has weight gradients
// of its own, which are added in order at the end.
type conv struct {
	geometry
	shape             lowered.ConvShape
	transposed        bool
	source, partner   *expr
	weights, gradient *buffer
	out               *sink // nil if only the gradient is wanted
	activation        *expr // what the method applies in the place of the sink, if anything

	step    *step
	traffic traffic
	method  method
	banding banding
	slabs   int
	strips  []strip
	width   int // of the widest strip

	// Packed weights, and each slab's gradients, come in panels of 16 destination channels.
	packed, partials  *buffer
	panels, panelSize int
}

// strip is a range of destination channels, with the source channels that they read.
type strip struct {
	dst, width int
	src, depth int
	panel      int
}

// job is one band of a task, with the panels of its strip.
type job struct {
	band
	strip
	packed, partials []float32
}

// method is an algorithm for the correlation.
type method interface {
	// announce tells the kernels what to prefetch during run. After a task's last band, next is empty.
	announce(w *worker, j job, next band)
	run(w *worker, j job)
	// encode turns a panel of weights, [taps, depth, 16], into the method's own form, and decode
	// does the reverse for their gradient. Plain returns where that panel lies.
	plain(w *worker, panel []float32) []float32
	encode(w *worker, panel []float32)
	decode(w *worker, panel []float32)
}

// convOperands has dst or partner absent, at most. Weights go with dst, and gradient with partner.
type convOperands struct{ src, weights, dst, partner, gradient lowered.ID }

func (l *lowering) convolution(shape lowered.ConvShape, transposed bool, ids convOperands) {
	c := &conv{geometry: newGeometry(flattened(shape), transposed), shape: shape, transposed: transposed}
	cols := c.groups * c.dst
	c.source = l.view(ids.src, c.groups*c.src)
	reads := buffers(c.source)
	if ids.partner != lowered.None {
		c.partner = l.view(ids.partner, cols)
		reads = append(reads, buffers(c.partner)...)
	}
	if ids.dst != lowered.None {
		c.weights, c.out = l.stored(ids.weights), &sink{dst: l.buffers[ids.dst], cols: cols}
		reads = append(reads, c.weights)
	}
	l.convs = append(l.convs, c)
	var memory layout
	if suitsWinograd(shape) {
		c.method = newWinograd(c, &memory)
	} else {
		c.method = newDirect(c, &memory)
	}
	l.scratch = max(l.scratch, int(memory))
	c.panels = c.groups * ceilDiv(c.dst, kernel.Panel)

	s := l.step(c.name(), describe(shape), reads...)
	c.step, s.phases = s, []phase{{tasks: c.slabs * len(c.strips), run: c.run}}
	if c.out != nil {
		c.out.slabs = c.slabStarts()
		l.exprs[ids.dst] = leaf(s.writes(c.out.dst), c.pixel(c.images, 0), cols)
		c.packed = l.temporary(s, c.panels*c.panelSize)
		s.sink = c.out
		s.timing.FLOPs += 2 * shape.MultiplyAdds()
	}
	if c.partner != nil {
		c.gradient = s.writes(l.buffers[ids.gradient])
		c.partials = l.temporary(s, c.slabs*c.panels*c.panelSize)
		s.timing.FLOPs += 2 * shape.MultiplyAdds()
	}
}

// slabStarts returns the first pixel of each slab, and then the number of pixels.
func (c *conv) slabStarts() (starts []int) {
	for slab := range c.slabs {
		first, _ := share(c.banding.count, c.slabs, slab)
		b := c.band(&c.banding, first)
		starts = append(starts, c.pixel(b.image, b.row))
	}
	return append(starts, c.pixel(c.images, 0))
}

func (c *conv) name() string {
	name := "conv_direct"
	switch {
	case suitsWinograd(c.shape):
		name = "conv_winograd"
	case c.depthwise:
		name = "conv_depthwise"
	case len(c.taps) == 1:
		name = "conv_1x1"
	}
	switch {
	case c.out == nil:
		return name + "_grad_weights"
	case c.partner != nil:
		return name + "_backward"
	case c.transposed:
		return name + "_grad_data"
	}
	return name
}

func describe(s lowered.ConvShape) string {
	return fmt.Sprintf("%dx%dx%dx%d->%d %dx%d/%d", s.N, s.H, s.W, s.C, s.Filters, s.KH, s.KW, s.StrideW)
}

// divide chooses the slabs and the strips. A slab that has weight gradients of its own should hold
// slabPixels, to be worth clearing and adding them; a strip costs another reading of the source.
// Bands returns the bands for a strip width.
func (c *conv) divide(maxWidth, slabPixels int, bands func(width int) banding) {
	const minWidth = 64
	tasks := func() int {
		c.banding = bands(min(c.width, c.dst))
		limit := maxTasks
		if c.partner != nil {
			limit = max(1, min(maxTasks/2, c.pixel(c.images, 0)/slabPixels))
		}
		c.slabs = evenSlabs(c.banding.count, limit)
		return c.slabs * c.groups * ceilDiv(c.dst, c.width)
	}
	c.width = evenSize(c.dst, maxWidth, kernel.Panel)
	for tasks() < enoughTasks && c.width >= 2*minWidth {
		c.width = padded(c.width / 2)
	}
	if tasks() < enoughTasks {
		slabPixels /= 2
		tasks()
	}
	for group := range c.groups {
		for from := 0; from < c.dst; from += c.width {
			s := strip{
				dst: group*c.dst + from, width: min(c.width, c.dst-from), src: group * c.src, depth: c.src,
				panel: group*ceilDiv(c.dst, kernel.Panel) + from/kernel.Panel,
			}
			if c.depthwise {
				s.src, s.depth = s.dst, s.width
			}
			c.strips = append(c.strips, s)
		}
	}
	c.width = min(c.width, c.dst)
}

// evenSlabs returns a number of slabs, at most limit, that threads are likely to share evenly.
func evenSlabs(bands, limit int) int {
	if bands >= 3*limit {
		return 1 << (bits.Len(uint(limit)) - 1)
	}
	return ceilDiv(bands, ceilDiv(bands, limit))
}

func (c *conv) run(w *worker, task int) {
	slab, j := task/len(c.strips), job{strip: c.strips[task%len(c.strips)]}
	if c.out != nil {
		j.packed = c.packedStrip(j.strip)
	}
	if c.partner != nil {
		size := ceilDiv(j.width, kernel.Panel) * c.panelSize
		j.partials = c.partials.Floats[(slab*c.panels+j.panel)*c.panelSize:][:size]
		clear(j.partials)
	}
	for i, end := share(c.banding.count, c.slabs, slab); i < end; i++ {
		j.band = c.band(&c.banding, i)
		var next band
		if i+1 < end {
			next = c.band(&c.banding, i+1)
		}
		w.Forget()
		c.method.announce(w, j, next)
		c.method.run(w, j)
		if c.out != nil {
			c.out.finish(w, slab, c.block(j.band, j.strip))
		}
	}
}

func (c *conv) packedStrip(s strip) []float32 {
	return c.packed.Floats[s.panel*c.panelSize:][:ceilDiv(s.width, kernel.Panel)*c.panelSize]
}

// block returns a band and a strip as a part of the destination matrix.
func (c *conv) block(b band, s strip) block {
	return block{c.pixel(b.image, b.row), b.images * b.rows * c.x.out, s.dst, s.width}
}

// destination returns the output from a row of an image on, with one row for each pixel.
func (c *conv) destination(image, row, channel int) mat {
	return c.out.dst.mat(c.out.cols).At(c.pixel(image, row), channel)
}
