package cpu

import (
	"slices"

	"handoff/internal/nn/cpu/kernel"
	"handoff/internal/nn/lowered"
)

// schedulePacking has each convolution's weights packed during the convolution before it, and their
// gradient unpacked during the one after, by threads that would otherwise wait for its last tasks.
// Where a step on the way touches them, that work is a phase of the convolution's own step. Weights that
// cannot change are packed once, by the first step.
func (l *lowering) schedulePacking() {
	untouched := func(b *buffer, from, to int) bool {
		return !slices.ContainsFunc(l.steps[from:to], func(s *step) bool { return slices.Contains(s.uses, b) })
	}
	lend := func(host *step, work phase, uses ...*buffer) {
		host.phases[0], host.uses = host.phases[0].withSpare(work), append(host.uses, uses...)
	}
	var packFirst []*conv
	for i, c := range l.convs {
		switch prepare := l.steps[0]; {
		case c.out == nil:
		case l.packsOnce(c):
			prepare.phases, prepare.uses = append(prepare.phases, c.eachPanel(c.pack)), append(prepare.uses, c.packed)
		case i > 0 && untouched(c.weights, l.convs[i-1].step.index, c.step.index):
			lend(l.convs[i-1].step, c.eachPanel(c.pack), c.weights, c.packed)
		default:
			packFirst = append(packFirst, c)
		}
		if c.partner != nil {
			if i+1 < len(l.convs) && c.step.usesOnce(c.gradient) && untouched(c.gradient, c.step.index+1, l.convs[i+1].step.index+1) {
				lend(l.convs[i+1].step, c.eachPanel(c.unpack), c.partials, c.gradient)
			} else {
				c.step.phases = append(c.step.phases, c.eachPanel(c.unpack))
			}
		}
	}
	for _, c := range packFirst {
		c.step.phases = slices.Insert(c.step.phases, 0, c.eachPanel(c.pack))
	}
}

func (l *lowering) packsOnce(c *conv) bool {
	storage := l.values[c.weights.id].Storage
	return l.frozen && (storage == lowered.State || storage == lowered.Const)
}

// eachPanel returns a phase over the panels of the weights.
func (c *conv) eachPanel(do func(w *worker, panel int)) phase {
	tasks := tasksFor(c.panels, 4*c.panelSize)
	return phase{tasks: tasks, run: func(w *worker, task int) {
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
