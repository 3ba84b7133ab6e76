package main

import "math"

// rowFamily is the routines of kernel.RowOp, whose comments define them. In a layout, each letter
// is an operand: 'r' has the rows of the block, and 'c' holds a few numbers for each column.
func rowFamily() family {
	f := family{name: "row"}
	define := func(op, layout string, body func(*strip)) {
		f.routines = append(f.routines, routine{name: "row" + op, slot: op, emit: func(b *builder) { walkRows(b, layout, body) }})
	}
	binary := func(op operation) func(*strip) {
		return func(s *strip) { s.write(0, s.with(op, s.read(1), s.read(2))) }
	}
	define("Copy", "rr", func(s *strip) { s.write(0, s.read(1)) })
	define("Add", "rrr", binary(add))
	define("Sub", "rrr", binary(sub))
	define("Mul", "rrr", binary(mul))
	define("Max", "rrr", maximum)
	define("Match", "rrrr", func(s *strip) { s.write(0, s.with(and, s.with(equal, s.read(1), s.read(2)), s.read(3))) })
	define("Scale", "rr", func(s *strip) { s.write(0, s.affine(s.read(1), s.scalar(0), s.scalar(1))) })
	define("NormClamp", "rrc", func(s *strip) { s.write(0, s.clamp(s.norm(1, 2))) })
	define("NormAddClamp", "rrrc", func(s *strip) { s.write(0, s.clamp(s.with(add, s.norm(1, 3), s.read(2)))) })
	define("NormSigmoid", "rrc", func(s *strip) { s.write(0, s.sigmoid(s.norm(1, 2))) })
	define("NormSiLU", "rrc", silu)
	define("GradClamp", "rrrc", gradClamp)
	define("GradSigmoid", "rrrc", gradSigmoid)
	define("GradSiLU", "rrrc", gradSiLU)
	define("GradNorm", "rrrc", gradNorm)
	define("Moments", "crc", moments)
	define("Dot", "crrc", dot)
	define("Momentum", "rrr", momentum)
	define("Adam", "rrrr", adam)
	return f
}

func (s *strip) norm(x, coefficients int) group {
	return s.affine(s.read(x), s.column(coefficients, 0), s.column(coefficients, 1))
}

func (s *strip) clamp(z group) group {
	return s.with(atMost, s.with(atLeast, z, s.scalar(0)), s.scalar(1))
}

// maximum joins max(x, y) and max(y, x), each of which keeps the NaN of one operand.
func maximum(s *strip) {
	x, y := s.read(1), s.read(2)
	first := s.fresh(atLeast, x, y)
	s.write(0, s.with(or, s.with(atLeast, y, x), first))
}

// denominator turns z into 1 + exp(-z). With n + f = -z / ln 2 and n whole, exp(-z) is 2^n 2^f. The
// polynomial for 2^f is the minimax fit over |f| <= 1/2, with a relative error below 1e-7.
func (s *strip) denominator(z group) group {
	const (
		limit   = 87          // keeps 2^n a normal number
		rounder = 3<<22 + 127 // a sum with this has n + 127 in its low bits
	)
	z = s.with(atMost, s.with(atLeast, z, s.number(-limit)), s.number(limit))
	factor, shift := s.number(-math.Log2E), s.number(rounder)
	biased := s.fresh(move, z, z)
	s.each(horner, biased, factor, shift)
	fraction := s.plusProduct(s.fresh(sub, shift, biased), z, factor)
	s.drop(shift)

	leading := s.number(0.00132647272)
	series := s.fresh(move, leading, leading)
	s.drop(leading)
	for _, coefficient := range []float64{0.00967151281, 0.0555073374, 0.240222421, 0.693146978, 1} {
		term := s.number(coefficient)
		s.each(horner, series, fraction, term)
		s.drop(term)
	}
	s.drop(fraction)
	s.each(power, biased, biased, biased)
	return s.affine(series, biased, s.number(1))
}

func (s *strip) sigmoid(z group) group {
	d, one := s.denominator(z), s.number(1)
	s.each(div, d, one, d)
	s.drop(one)
	return d
}

func silu(s *strip) {
	d := s.denominator(s.norm(1, 2))
	s.write(0, s.with(div, s.norm(1, 2), d))
}

// complement returns 1 - p, and keeps p.
func (s *strip) complement(p group) group {
	one := s.number(1)
	defer s.drop(one)
	return s.fresh(sub, one, p)
}

func gradClamp(s *strip) {
	z, low, high := s.norm(2, 3), s.scalar(0), s.scalar(1)
	inside := s.fresh(greater, high, z)
	s.drop(high)
	s.write(0, s.with(and, s.with(and, s.with(greater, z, low), inside), s.read(1)))
}

// gradSigmoid works at -|z|, where the slope is the same and 1 - p does not cancel.
func gradSigmoid(s *strip) {
	p := s.sigmoid(s.with(atMost, s.norm(2, 3), s.with(mul, s.norm(2, 3), s.number(-1))))
	s.write(0, s.with(mul, s.with(mul, p, s.complement(p)), s.read(1)))
}

func gradSiLU(s *strip) {
	p := s.sigmoid(s.norm(2, 3))
	slope := s.affine(s.complement(p), s.norm(2, 3), s.number(1))
	s.write(0, s.with(mul, s.with(mul, p, slope), s.read(1)))
}

func gradNorm(s *strip) {
	centred := s.with(sub, s.read(2), s.column(3, 0))
	sum := s.affine(centred, s.column(3, 1), s.column(3, 2))
	s.write(0, s.plusProduct(sum, s.read(1), s.column(3, 3)))
}

func moments(s *strip) {
	centred := s.with(sub, s.read(1), s.column(2, 0))
	squares := s.fresh(mul, centred, centred)
	s.total(0, 0, centred)
	s.total(0, 1, squares)
}

func dot(s *strip) {
	g, centred := s.read(1), s.with(sub, s.read(2), s.column(3, 0))
	s.each(mul, centred, centred, g)
	s.total(0, 0, g)
	s.total(0, 1, centred)
}

func momentum(s *strip) {
	g := s.plusProduct(s.read(1), s.read(0), s.scalar(0))
	m, factor := s.read(2), s.scalar(1)
	s.each(horner, m, factor, g)
	s.drop(factor)
	p := s.plusProduct(s.read(0), g, s.scalar(2))
	s.keep(2, m)
	s.write(0, s.plusProduct(p, m, s.scalar(3)))
}

func adam(s *strip) {
	g := s.plusProduct(s.read(1), s.read(0), s.scalar(0))
	squares := s.fresh(mul, g, g)
	m := s.plusProduct(s.with(mul, s.read(2), s.scalar(1)), g, s.scalar(2))
	v := s.plusProduct(s.with(mul, s.read(3), s.scalar(3)), squares, s.scalar(4))
	s.keep(2, m)
	s.keep(3, v)
	s.each(root, v, v, v)
	step := s.with(div, m, s.with(add, v, s.scalar(5)))
	s.write(0, s.plusProduct(s.with(mul, s.read(0), s.scalar(6)), step, s.scalar(7)))
}
