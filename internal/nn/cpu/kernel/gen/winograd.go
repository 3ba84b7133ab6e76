package main

import (
	"fmt"
	"math"
	"slices"
	"strings"
)

type matrix [][]float64

type namedMatrix struct {
	name string
	matrix
}

// winogradMatrices derives F(4x4, 3x3) by Toom-Cook from the points 0, ±1/√2, ±√2 and infinity,
// whose powers stay closer to 1 than those of the usual ±1 and ±2, and so round less.
func winogradMatrices() []namedMatrix {
	points := []float64{0, 1 / math.Sqrt2, -1 / math.Sqrt2, math.Sqrt2, -math.Sqrt2}
	var input, filter, cotangent matrix
	for j, p := range points {
		others := slices.Delete(slices.Clone(points), j, j+1)
		norm := 1.0
		for _, q := range others {
			norm *= p - q
		}
		input = append(input, append(polynomial(others), 0))
		filter = append(filter, []float64{1 / norm, p / norm, p * p / norm})
		cotangent = append(cotangent, []float64{1, p, p * p, p * p * p})
	}
	input = append(input, polynomial(points)).rounded()
	filter = append(filter, []float64{0, 0, 1}).rounded()
	cotangent = append(cotangent, []float64{0, 0, 0, 1}).rounded()
	return []namedMatrix{
		{"Input", input}, {"Filter", filter}, {"Output", cotangent.transposed()},
		{"OutputGrad", cotangent}, {"FilterGrad", filter.transposed()},
	}
}

// polynomial returns the coefficients, lowest first, of the monic polynomial with these roots.
func polynomial(roots []float64) []float64 {
	coefficients := []float64{1}
	for _, root := range roots {
		next := append([]float64{0}, coefficients...)
		for i, c := range coefficients {
			next[i] -= root * c
		}
		coefficients = next
	}
	return coefficients
}

// rounded makes entries that are equal in exact arithmetic equal, and zeros zero.
func (m matrix) rounded() matrix {
	for _, row := range m {
		for j, v := range row {
			if row[j] = float64(float32(v)); math.Abs(v) < 1e-9 {
				row[j] = 0
			}
		}
	}
	return m
}

func (m matrix) transposed() matrix {
	t := make(matrix, len(m[0]))
	for _, row := range m {
		for j, v := range row {
			t[j] = append(t[j], v)
		}
	}
	return t
}

// winogradTables returns the matrices as Go, for the portable kernel.
func winogradTables() string {
	var out strings.Builder
	out.WriteString("package kernel\n\nvar winogradMatrices = [...][][]float32{\n")
	for _, m := range winogradMatrices() {
		fmt.Fprintf(&out, "%s: {\n", m.name)
		for _, row := range m.matrix {
			out.WriteString("{")
			for _, v := range row {
				fmt.Fprintf(&out, "%v, ", float32(v))
			}
			out.WriteString("},\n")
		}
		out.WriteString("},\n")
	}
	return out.String() + "}\n"
}

// winogradFamily is the routines of kernel.Transform: Y = L X Lᵀ for each matrix L.
func winogradFamily() family {
	f := family{name: "winograd"}
	for _, m := range winogradMatrices() {
		f.routines = append(f.routines, routine{name: "winograd" + m.name, slot: m.name, emit: m.emit})
	}
	return f
}

// emit transforms the columns of X into a buffer, and then the rows of that buffer into Y.
func (m matrix) emit(b *builder) {
	l := &linear{builder: b, matrix: m, factors: map[float64]vector{}}
	l.loadFactors()
	outputs, inputs := len(m), len(m[0])
	src, srcRow, srcCol := b.field("src"), b.field("srcRow"), b.field("srcCol")
	dst, dstRow, dstCol := b.field("dst"), b.field("dstRow"), b.field("dstCol")
	buffer, line, left := b.field("buffer"), b.register(), b.register()
	buffered := func(i, j int) address { return address{base: buffer, offset: (i*inputs + j) * b.width} }

	b.repeat(b.field("tiles"), 1, func() {
		b.loadField(left, "width", 0)
		b.along(left, func() {
			b.copyRegister(line, src)
			for j := range inputs {
				l.multiply(
					func(i int) address { return address{base: line, stride: srcRow, times: i} },
					func(i int) address { return buffered(i, j) })
				b.advance(line, srcCol, 1)
			}
			b.copyRegister(line, dst)
			for i := range outputs {
				l.multiply(
					func(j int) address { return buffered(i, j) },
					func(j int) address { return address{base: line, stride: dstCol, times: j} })
				b.advance(line, dstRow, 1)
			}
			b.addBytes(src, b.width)
			b.addBytes(dst, b.width)
		})
		b.addField(src, "srcGap")
		b.addField(dst, "dstGap")
	})
}
