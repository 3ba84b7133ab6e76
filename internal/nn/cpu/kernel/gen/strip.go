package main

// group is the vectors of a strip, row after row. A shorter group is repeated to match.
type group []vector

// strip is up to two rows of up to two vectors. They go through each operation together, which
// hides latency. Its methods consume the groups that they are given, except for each, fresh and keep.
type strip struct {
	*builder
	layout         string
	height, across int
	base, strides  []register // by operand
	ahead          register
}

// walkRows emits the loops that take body over a block.
func walkRows(b *builder, layout string, body func(*strip)) {
	s := &strip{builder: b, layout: layout, ahead: b.register()}
	for i := range layout {
		s.base, s.strides = append(s.base, b.register()), append(s.strides, b.register())
		b.loadField(s.base[i], "data", i)
		b.loadField(s.strides[i], "strides", i)
	}
	rows, width, left := b.field("rows"), b.field("width"), b.register()
	for _, s.height = range []int{2, 1} {
		b.repeat(rows, s.height, func() {
			b.copyRegister(left, width)
			s.across = 2
			b.repeat(left, 2*b.width, func() { s.step(body) })
			s.across = 1
			b.along(left, func() { s.step(body) })
			for i, kind := range layout {
				b.retreat(s.base[i], width)
				if kind == 'r' {
					b.advance(s.base[i], s.strides[i], s.height)
				}
			}
		})
	}
}

func (s *strip) step(body func(*strip)) {
	for i, kind := range s.layout {
		if lines := s.across * s.width / lineBytes; kind == 'r' && lines > 0 {
			s.loadField(s.ahead, "ahead", i)
			s.advance(s.ahead, s.base[i], 1)
			for row := range s.height {
				for line := range lines {
					s.prefetch(address{base: s.ahead, stride: s.strides[i], times: row, offset: line * lineBytes})
				}
			}
		}
	}
	body(s)
	for _, base := range s.base {
		s.addBytes(base, s.across*s.width)
	}
}

// at returns the place of the i-th vector of an operand, counted along each row in turn.
func (s *strip) at(operand, i int) address {
	return address{base: s.base[operand], stride: s.strides[operand], times: i / s.across, offset: i % s.across * s.width}
}

func (s *strip) read(operand int) group { return s.readRows(operand, 0, s.height) }

func (s *strip) readRows(operand, first, rows int) group {
	g := make(group, rows*s.across)
	for i := range g {
		g[i] = s.loaded(s.at(operand, first*s.across+i))
	}
	return g
}

// keep stores g, which stays in its registers.
func (s *strip) keep(operand int, g group) {
	for i, v := range g {
		s.store(v, s.at(operand, i))
	}
}

func (s *strip) write(operand int, g group) {
	s.keep(operand, g)
	s.drop(g)
}

// column loads one row of an operand that holds numbers for each column.
func (s *strip) column(operand, row int) group { return s.readRows(operand, row, 1) }

// total adds the rows of g to one row of such an operand.
func (s *strip) total(operand, row int, g group) {
	for half := len(g) / 2; half >= s.across; half /= 2 {
		s.each(add, g[:half], g[:half], g[half:2*half])
	}
	sum := s.with(add, s.column(operand, row), g[:s.across])
	for i, v := range sum {
		s.store(v, s.at(operand, row*s.across+i))
	}
	s.drop(sum, g)
}

func (s *strip) scalar(index int) group {
	v := s.vector()
	s.splatField(v, "scalars", index)
	return group{v}
}

func (s *strip) number(value float64) group { return group{s.constant(value)} }

func (s *strip) drop(groups ...group) {
	for _, g := range groups {
		s.release(g...)
	}
}

func (s *strip) each(op operation, dst, a, b group) {
	for i, v := range dst {
		s.apply(op, v, a[i%len(a)], b[i%len(b)])
	}
}

// fresh returns op(a, b) in new registers.
func (s *strip) fresh(op operation, a, b group) group {
	dst := make(group, s.height*s.across)
	for i := range dst {
		dst[i] = s.vector()
	}
	s.each(op, dst, a, b)
	return dst
}

// with returns op(a, b).
func (s *strip) with(op operation, a, b group) group {
	s.each(op, a, a, b)
	s.drop(b)
	return a
}

// affine returns x*scale + shift.
func (s *strip) affine(x, scale, shift group) group {
	s.each(horner, x, scale, shift)
	s.drop(scale, shift)
	return x
}

// plusProduct returns sum + a*b.
func (s *strip) plusProduct(sum, a, b group) group {
	s.each(addMul, sum, a, b)
	s.drop(a, b)
	return sum
}
