package deferral

import (
	"math"
	"testing"

	"gonum.org/v1/gonum/mat"

	"handoff/internal/rng"
)

func TestRidgeSolvesTheNormalEquations(t *testing.T) {
	const rows, width, penalty = 60, 25, 3
	r := rng.New(0, t.Name()).Rand()
	x, targets := sparse{rows: make([][]entry, rows), width: width}, make([]float64, rows)
	// Least squares on the even rows, with a last column for the bias and a further row for each penalty.
	a, b := mat.NewDense(rows+width, width+1, nil), mat.NewVecDense(rows+width, nil)
	for row := range rows {
		targets[row] = 1 + r.NormFloat64()
		use := float64(1 - row%2)
		for _, column := range r.Perm(width)[:5] {
			e := entry{int32(column), float32(r.NormFloat64())}
			x.rows[row] = append(x.rows[row], e)
			a.Set(row, column, use*float64(e.value))
		}
		a.Set(row, width, use)
		b.SetVec(row, use*targets[row])
	}
	for column := range width {
		a.Set(rows+column, column, math.Sqrt(penalty))
	}
	var want mat.VecDense
	if err := want.SolveVec(a, b); err != nil {
		t.Fatal(err)
	}
	bias, weights := x.ridge(targets, penalty, func(row int) bool { return row%2 == 0 })
	for i, got := range append(weights, float32(bias)) {
		if !(math.Abs(float64(got)-want.AtVec(i)) < 1e-4) {
			t.Errorf("coefficient %d is %v, want %v", i, got, want.AtVec(i))
		}
	}
}

// With a feature of two values, the fit is the log-odds of each one's mean.
func TestLogisticFitHasItsClosedForm(t *testing.T) {
	bias, weights := fitLogistic([][]float64{{0, 0, 0, 0, 1, 1}}, []float64{1, 0, 0, 0, 0.8, 1}, 0)
	if want := math.Log(1.0 / 3); !(math.Abs(bias-want) < 1e-4 && math.Abs(bias+weights[0]-math.Log(9)) < 1e-4) {
		t.Errorf("the fit is %v + %v x", bias, weights)
	}
}
