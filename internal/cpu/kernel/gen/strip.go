package main

// group is one vector for each row of a strip, or a single vector that stands for all of them.
type group []vector

// strip is 8 columns of a few rows. Its rows go through each operation together, which hides
// latency and shares the loads of coefficients. Its methods consume the groups that they are
// given, except for each, fresh and keep.
type strip struct {
	*builder
	height        int
	base, strides []register // by operand
}

// walkRows emits the loops that take body over a block, four rows at a time and then one.
func walkRows(b *builder, layout string, body func(*strip)) {
	s := &strip{builder: b}
	for i := range layout {
		s.base, s.strides = append(s.base, b.register()), append(s.strides, b.register())
		b.loadField(s.base[i], "data", i)
		b.loadField(s.strides[i], "strides", i)
	}
	rows, width, left := b.field("rows"), b.field("width"), b.register()
	for _, s.height = range []int{4, 1} {
		b.repeat(rows, s.height, func() {
			b.copyRegister(left, width)
			b.repeat(left, vectorBytes, func() {
				body(s)
				for _, base := range s.base {
					b.addBytes(base, vectorBytes)
				}
			})
			for i, kind := range layout {
				b.retreat(s.base[i], width)
				if kind == 'r' {
					b.advance(s.base[i], s.strides[i], s.height)
				}
			}
		})
	}
}

func (s *strip) at(operand, row int) address {
	return address{base: s.base[operand], stride: s.strides[operand], times: row}
}

func (s *strip) read(operand int) group {
	g := make(group, s.height)
	for row := range g {
		g[row] = s.loaded(s.at(operand, row))
	}
	return g
}

// keep stores g, which stays in its registers.
func (s *strip) keep(operand int, g group) {
	for row, v := range g {
		s.store(v, s.at(operand, row))
	}
}

func (s *strip) write(operand int, g group) {
	s.keep(operand, g)
	s.drop(g)
}

// column loads one row of an operand that holds numbers for each column.
func (s *strip) column(operand, row int) group { return group{s.loaded(s.at(operand, row))} }

// total adds the rows of g to one row of such an operand.
func (s *strip) total(operand, row int, g group) {
	for half := len(g) / 2; half > 0; half /= 2 {
		s.each(add, g[:half], g[:half], g[half:2*half])
	}
	sum := s.with(add, s.column(operand, row), g[:1])
	s.store(sum[0], s.at(operand, row))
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
	dst := make(group, s.height)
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
