package cpu

import "handoff/internal/cpu/kernel"

// eachPanel returns a phase over the panels of the weights.
func (c *conv) eachPanel(do func(w *worker, panel int)) phase {
	tasks := tasksFor(c.panels, 4*c.panelSize)
	return phase{tasks, func(w *worker, task int) {
		for panel, end := share(c.panels, tasks, task); panel < end; panel++ {
			do(w, panel)
		}
	}}
}

// filters returns the weights from a panel's first destination channel on, and how many it has.
func (c *conv) filters(weights *buffer, panel int) (data []float32, count int) {
	perGroup := c.panels / c.groups
	first := panel % perGroup * kernel.Panel
	return weights.Floats[panel/perGroup*c.groupStride+first*c.dstStride:], min(kernel.Panel, c.dst-first)
}

// pack puts a panel of the weights into the form that the method reads.
func (c *conv) pack(w *worker, panel int) {
	packed := c.packed.Floats[panel*c.panelSize:][:c.panelSize]
	weights, count := c.filters(c.weights, panel)
	plain := mat{Data: c.method.plain(w, packed), Stride: kernel.Panel}
	for i, tap := range c.taps {
		to, from := plain.At(i*c.depth(), 0), weights[tap*c.tapStride:]
		if c.dstStride == 1 {
			w.pass(kernel.Copy, c.depth(), count, to, mat{Data: from, Stride: c.srcStride})
		} else {
			w.Transpose(to, mat{Data: from, Stride: c.dstStride}, count, c.depth())
		}
	}
	c.method.encode(w, packed)
}

// unpack adds up the slabs' gradients for a panel, and puts them into the form of the weights.
func (c *conv) unpack(w *worker, panel int) {
	partials := mat{Data: c.partials.Floats[panel*c.panelSize:], Stride: c.panels * c.panelSize}
	for slab := 1; slab < c.slabs; slab++ {
		w.pass(kernel.Add, 1, c.panelSize, partials, partials, partials.At(slab, 0))
	}
	c.method.decode(w, partials.Data)
	gradient, count := c.filters(c.gradient, panel)
	plain := mat{Data: c.method.plain(w, partials.Data), Stride: kernel.Panel}
	for i, tap := range c.taps {
		from, to := plain.At(i*c.depth(), 0), gradient[tap*c.tapStride:]
		if c.dstStride == 1 {
			w.pass(kernel.Copy, c.depth(), count, mat{Data: to, Stride: c.srcStride}, from)
		} else {
			w.Transpose(mat{Data: to, Stride: c.dstStride}, from, c.depth(), count)
		}
	}
}
