package cpu

import "handoff/internal/nn/cpu/kernel"

// direct multiplies windows where they lie in the staged image. In channels-last order the taps of
// one row of a window are one run of memory, so even a three-channel stem has a fair inner loop.
type direct struct {
	*conv
	in, paired stager
	spill      region // takes a strip that does not end on a whole vector
}

func newDirect(c *conv, memory *layout) *direct {
	const (
		slabPixels = 256
		minPixels  = 48 // in a band, over which the weights are reused
	)
	// A band is small enough to share the second-level cache with the next, which is prefetched.
	// A depthwise band is as large as that cache allows, because its edges are staged twice.
	maxWidth, bandFloats := 256, 16<<10
	if c.depthwise {
		maxWidth, bandFloats = 144, 96<<10
	} else if c.partner == nil {
		maxWidth = 1024
	}
	depth := c.src
	c.divide(maxWidth, slabPixels, func(width int) banding {
		unit := c.y.outStep
		if c.x.out == 1 {
			unit *= 12
		}
		if c.depthwise {
			depth = width
		}
		rowFloats := c.x.in*depth*c.y.inStep/c.y.outStep + c.x.out*width
		return c.bands(max(bandFloats/rowFloats, ceilDiv(minPixels, c.x.out)), unit)
	})
	c.panelSize = len(c.taps) * c.depth() * kernel.Panel

	d := &direct{conv: c, in: stager{expr: c.source, height: c.y.in, width: c.x.in, stride: depth}}
	if c.depthwise || c.x.extent == 1 && c.partner != nil {
		d.in.stride = spread(depth)
	}
	_, rows := c.y.reach(0, c.banding.rows)
	_, cols := c.x.reach(0, c.x.out)
	d.in.scratch = memory.reserve(rows * cols * d.in.stride)
	floats := c.banding.rows * c.x.out * spread(c.width)
	d.spill = memory.reserve(floats)
	d.paired = stager{expr: c.partner, height: c.y.out, width: c.x.out, stride: spread(c.width), scratch: d.spill}
	return d
}

func (*direct) plain(_ *worker, panel []float32) []float32 { return panel }
func (*direct) encode(*worker, []float32)                  {}
func (*direct) decode(*worker, []float32)                  {}

// announce looks a band ahead, except that a depthwise band has too little arithmetic to hide that.
func (d *direct) announce(w *worker, j job, next band) {
	if d.depthwise {
		d.expectResults(w, j.band, j.strip)
		return
	}
	d.expectInputs(w, next, j.strip)
	d.expectResults(w, next, j.strip)
}

func (d *direct) run(w *worker, j job) {
	win := window{channel: j.src, channels: j.depth}
	win.top, win.rows = d.y.reach(j.row, j.rows)
	win.left, win.cols = d.x.reach(0, d.x.out)
	for win.image = j.image; win.image < j.image+j.images; win.image++ {
		in := d.in.stage(w, win)
		if d.partner != nil {
			d.multiply(w, &j, in, d.paired.stage(w, window{win.image, j.row, j.rows, 0, d.x.out, j.dst, j.width}), d.x.out, true)
		}
		if d.out == nil {
			continue
		}
		dst := d.destination(win.image, j.row, j.dst)
		if j.width%kernel.Lanes == 0 {
			d.produce(w, &j, in, dst, d.x.out)
			continue
		}
		spill := mat{Data: d.spill.of(w), Stride: spread(j.width)}
		d.multiply(w, &j, in, spill, d.x.out, false)
		w.pass(kernel.Copy, j.rows*d.x.out, j.width, dst, spill)
	}
}

// takeActivation relieves the sink, if all that it does is to scale, shift and activate the output, as
// in inference. The products then do that themselves, wherever they write.
func (c *conv) takeActivation() {
	_, isDirect := c.method.(*direct)
	if !isDirect || c.transposed || c.out == nil || len(c.out.observers) > 0 || c.dst%kernel.Lanes != 0 {
		return
	}
	if e := c.out.value; e != nil && e.coefficients != nil && len(e.args) == 1 && e.args[0].whole() == c.out.dst {
		c.activation, c.out.value, c.out.exprs = e, nil, nil
	}
}

// produce writes a band of one image, activated, to dst, whose rows of pixels are pitch pixels apart.
func (d *direct) produce(w *worker, j *job, in, dst mat, pitch int) {
	d.multiply(w, j, in, dst, pitch, false)
	e := d.activation
	if e == nil || e.op == kernel.NormClamp { // which the product has applied
		return
	}
	runs, pixels := j.rows, d.x.out
	if pitch == pixels {
		runs, pixels = 1, runs*pixels
	}
	m := kernel.Operands{2: e.coefficients.mat(e.cols).At(0, j.dst)}
	for run := range runs {
		m[0] = dst.At(run*pitch, 0)
		m[1] = m[0]
		w.Rows(e.op, pixels, j.width, &m, &e.scalars)
	}
}

// multiply writes a band of one image to other or, to learn, adds the weight gradient that other
// gives as its partner.
func (d *direct) multiply(w *worker, j *job, in, other mat, pitch int, learn bool) {
	_, inCols := d.x.reach(0, d.x.out)
	weights := j.packed
	if learn {
		weights = j.partials
	}
	for _, down := range d.y.combs {
		for _, across := range d.x.combs {
			run := len(across.taps) * d.depth()
			p := kernel.Product{
				Batch: ceilDiv(j.rows-down.first, d.y.outStep), Rows: ceilDiv(d.x.out-across.first, d.x.outStep),
				Cols: roundUp(j.width, kernel.Lanes), Segments: len(down.taps), Depth: run, Lanewise: d.depthwise,
				A: kernel.Operand{
					Batch: d.y.inStep * inCols * in.Stride, Row: d.x.inStep * in.Stride,
					Segment: inCols * in.Stride, Step: 1, Panel: kernel.Panel,
				},
				B: kernel.Operand{Data: weights, Segment: run * kernel.Panel, Step: kernel.Panel, Panel: d.panelSize},
				C: kernel.Operand{Batch: d.y.outStep * pitch * other.Stride, Row: d.x.outStep * other.Stride, Panel: kernel.Panel},
			}
			weights = weights[p.Segments*p.B.Segment:]
			if p.Batch == 0 || p.Rows == 0 {
				continue
			}
			p.C.Data = other.At(down.first*pitch+across.first, 0).Data
			if p.Segments*p.Depth == 0 { // no tap reaches these pixels
				for row := 0; row < p.Batch && !learn; row++ {
					clearRows(mat{Data: p.C.Data[row*p.C.Batch:], Stride: p.C.Row}, p.Rows, j.width)
				}
				continue
			}
			p.A.Data = in.At((down.offset-d.y.start)*inCols+across.offset-d.x.start, 0).Data
			if d.depthwise {
				p.A.Step = in.Stride
			}
			if p.Rows == 1 { // the pixels are one column of the image
				p.Rows, p.Batch, p.A.Row, p.C.Row = p.Batch, 1, p.A.Batch, p.C.Batch
			}
			if learn {
				p = p.Adjoint()
			} else if e := d.activation; e != nil && e.op == kernel.NormClamp {
				p.Norm, p.Bounds = e.coefficients.mat(e.cols).At(0, j.dst), [2]float32(e.scalars[:])
			}
			w.Multiply(&p)
		}
	}
}
