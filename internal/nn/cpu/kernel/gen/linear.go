package main

import (
	"math"
	"slices"
)

// linear multiplies by a Winograd matrix. The points p and -p give it pairs of rows, or of columns,
// that differ only in signs, and each pair shares its work.
type linear struct {
	*builder
	matrix  matrix
	factors map[float64]vector // by magnitude
}

type term struct {
	factor float64
	value  vector
}

func (l *linear) loadFactors() {
	for _, v := range slices.Concat(l.matrix...) {
		size := math.Abs(v)
		if _, seen := l.factors[size]; !seen && size != 0 && size != 1 {
			l.factors[size] = l.constant(size)
		}
	}
}

// mirrored reports whether lines i and i+1 of m differ only in signs.
func mirrored(m matrix, i int) bool {
	return i+1 < len(m) && slices.EqualFunc(m[i], m[i+1], func(a, b float64) bool { return math.Abs(a) == math.Abs(b) })
}

func (l *linear) multiply(from, to func(int) address) {
	var x []vector
	for j := range l.matrix[0] {
		x = append(x, l.loaded(from(j)))
	}
	m := l.foldColumns(x)
	for i := 0; i < len(m); i++ {
		paired := mirrored(m, i)
		var same, opposite []term
		for j, factor := range m[i] {
			switch {
			case factor == 0:
			case paired && m[i+1][j] != factor:
				opposite = append(opposite, term{factor, x[j]})
			default:
				same = append(same, term{factor, x[j]})
			}
		}
		y := l.combine(same)
		if paired {
			odd, sum := l.combine(opposite), l.vector()
			l.apply(add, sum, y, odd)
			l.store(sum, to(i))
			l.apply(sub, y, y, odd)
			l.release(odd, sum)
			i++
		}
		l.store(y, to(i))
		l.release(y)
	}
	l.release(x...)
}

// foldColumns replaces the inputs of each mirrored pair of columns by their sum and difference,
// and returns the matrix that applies to those.
func (l *linear) foldColumns(x []vector) matrix {
	columns := l.matrix.transposed()
	for j := 0; j < len(columns); j++ {
		if !mirrored(columns, j) {
			continue
		}
		sum := l.vector()
		l.apply(add, sum, x[j], x[j+1])
		l.apply(sub, x[j+1], x[j], x[j+1])
		l.release(x[j])
		x[j] = sum
		for i, factor := range columns[j] {
			if columns[j+1][i] == factor {
				columns[j+1][i] = 0
			} else {
				columns[j][i], columns[j+1][i] = 0, factor
			}
		}
		j++
	}
	return columns.transposed()
}

// combine returns the sum of the terms in a new register.
func (l *linear) combine(terms []term) vector {
	y := l.vector()
	first := slices.IndexFunc(terms, func(t term) bool { return t.factor == 1 })
	if first >= 0 {
		l.apply(move, y, terms[first].value, y)
	} else if first = slices.IndexFunc(terms, func(t term) bool { return t.factor > 0 }); first >= 0 {
		l.apply(mul, y, terms[first].value, l.factors[terms[first].factor])
	} else {
		l.zero(y)
	}
	for i, t := range terms {
		switch {
		case i == first:
		case t.factor == 1:
			l.apply(add, y, y, t.value)
		case t.factor == -1:
			l.apply(sub, y, y, t.value)
		case t.factor > 0:
			l.apply(addMul, y, t.value, l.factors[t.factor])
		default:
			l.apply(subMul, y, t.value, l.factors[-t.factor])
		}
	}
	return y
}
