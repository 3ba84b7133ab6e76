package cpu

import "slices"

// leaves returns the large leaves of some expressions, other than those that read one of known.
func leaves(known []*expr, exprs ...*expr) (found []*expr) {
	for _, root := range exprs {
		root.walk(func(e *expr) {
			same := func(other *expr) bool { return slices.Equal(other.parts, e.parts) }
			if e.parts != nil && e.repeat == 0 && !slices.ContainsFunc(known, same) && !slices.ContainsFunc(found, same) {
				found = append(found, e)
			}
		})
	}
	return found
}

// expect announces a block of each leaf.
func expect(w *worker, leaves []*expr, b block) {
	for _, e := range leaves {
		for _, p := range e.parts {
			if from, to := max(p.from, b.col), min(p.to, b.col+b.cols); b.rows > 0 && from < to {
				w.Expect(e.at(b.row, from), b.rows, to-from)
			}
		}
	}
}

// traffic is the memory that a convolution's bands touch.
type traffic struct{ sources, partners, results []*expr }

// survey lists the traffic, once everything has been fused onto the output.
func (c *conv) survey() {
	c.traffic.sources = leaves(nil, c.source)
	if c.partner != nil {
		c.traffic.partners = leaves(nil, c.partner)
	}
	if c.out != nil {
		dst := leaf(c.out.dst, c.pixel(c.images, 0), c.out.cols)
		c.traffic.results = leaves(c.traffic.partners, append([]*expr{dst}, c.out.exprs...)...)
	}
}

// expectInputs announces what a band stages.
func (c *conv) expectInputs(w *worker, b band, s strip) {
	first, n := c.y.reach(b.row, b.rows)
	from, to := max(first, 0), min(first+n, c.y.in)+(b.images-1)*c.y.in
	if b.images > 0 && from < to {
		expect(w, c.traffic.sources, block{(b.image*c.y.in + from) * c.x.in, (to - from) * c.x.in, s.src, s.depth})
	}
	expect(w, c.traffic.partners, c.block(b, s))
}

// expectResults announces what a band writes, and what is read to finish it.
func (c *conv) expectResults(w *worker, b band, s strip) { expect(w, c.traffic.results, c.block(b, s)) }
