package deferral

import "gonum.org/v1/gonum/floats"

// entry is one number of a sparse row.
type entry struct {
	column int32
	value  float32
}

// sparse is a matrix that is mostly zeros.
type sparse struct {
	rows  [][]entry
	width int
}

func dot[T float32 | float64](row []entry, weights []T) float64 {
	var sum float64
	for _, e := range row {
		sum += float64(e.value) * float64(weights[e.column])
	}
	return sum
}

// ridge minimises the squared error on the rows that use accepts, plus penalty times the squared
// weights, by conjugate gradients. The bias has no penalty.
func (x sparse) ridge(targets []float64, penalty float64, use func(row int) bool) (bias float64, weights []float32) {
	const steps, tolerance = 200, 1e-5
	var rows []int
	for row := range x.rows {
		if use(row) {
			rows = append(rows, row)
		}
	}
	values := make([]float64, len(rows))
	// project sets dst to the product of the transpose with the values less their mean, and returns that mean.
	project := func(dst []float64, value func(row int) float64) float64 {
		for i, row := range rows {
			values[i] = value(row)
		}
		mean := floats.Sum(values) / float64(len(rows))
		clear(dst)
		for i, row := range rows {
			for _, e := range x.rows[row] {
				dst[e.column] += float64(e.value) * (values[i] - mean)
			}
		}
		return mean
	}
	w, residual, product := make([]float64, x.width), make([]float64, x.width), make([]float64, x.width)
	bias = project(residual, func(row int) float64 { return targets[row] })
	direction, squares := append([]float64{}, residual...), floats.Dot(residual, residual)
	for step, enough := 0, squares*tolerance*tolerance; step < steps && squares > enough; step++ {
		shift := project(product, func(row int) float64 { return dot(x.rows[row], direction) })
		floats.AddScaled(product, penalty, direction)
		length, before := squares/floats.Dot(direction, product), squares
		floats.AddScaled(w, length, direction)
		floats.AddScaled(residual, -length, product)
		bias, squares = bias-length*shift, floats.Dot(residual, residual)
		floats.AddScaledTo(direction, residual, squares/before, direction)
	}
	weights = make([]float32, x.width)
	for i, v := range w {
		weights[i] = float32(v)
	}
	return bias, weights
}
