package kernel

import (
	"math"
	"math/rand/v2"
	"slices"
	"testing"
)

func fastest() Set { return Supported()[0] }

func noise(r *rand.Rand, n int) []float32 {
	x := make([]float32, n)
	for i := range x {
		x[i] = float32(r.NormFloat64())
	}
	return x
}

// twins runs a kernel in assembly and in Go, each on its own copy of the buffers, and compares them
// whole: so it also shows a write outside the block.
func twins(t *testing.T, tolerance float64, buffers [][]float32, run func(u *Unit, buffers [][]float32)) {
	t.Helper()
	if fastest() == Portable {
		t.Skip("this processor has no assembly kernels")
	}
	var copies [][]float32
	for _, b := range buffers {
		copies = append(copies, slices.Clone(b))
	}
	run(NewUnit(fastest()), buffers)
	run(NewUnit(Portable), copies)
	for i, b := range buffers {
		for j := range b {
			got, want := float64(b[j]), float64(copies[i][j])
			if !(math.Abs(got-want) <= tolerance*(1+math.Abs(want)) || math.IsNaN(got) && math.IsNaN(want)) {
				t.Fatalf("buffer %d, element %d: %v in assembly, %v in Go", i, j, got, want)
			}
		}
	}
}

func TestRows(t *testing.T) {
	r := rand.New(rand.NewPCG(1, 1))
	for op := range rowOps {
		for range 30 {
			rows, cols := 1+r.IntN(7), 1+r.IntN(60)
			var buffers [][]float32
			var m Operands
			for i := range m {
				m[i].Stride = cols + r.IntN(9)
				buffers = append(buffers, noise(r, 8*m[i].Stride))
			}
			buffers[1][r.IntN(cols)] = float32(math.NaN())
			buffers[2][r.IntN(cols)] = float32(math.NaN())
			for j, v := range buffers[3] {
				buffers[3][j] = max(v, -v) // Adam takes its root
			}
			if op == Match {
				copy(buffers[1], buffers[2][:cols/2])
			}
			scalars := Scalars{-0.5, 0.9, 0.1, 0.8, 0.2, 0.3, 0.99, -0.1}
			twins(t, 2e-6, buffers, func(u *Unit, buffers [][]float32) {
				for i := range m {
					m[i].Data = buffers[i]
				}
				u.Rows(op, rows, cols, &m, &scalars)
			})
		}
	}
}

func TestSigmoidIsAccurate(t *testing.T) {
	const n = 8000
	z, got := make([]float32, n), make([]float32, n)
	for i := range z {
		z[i] = 160*float32(i)/n - 80
	}
	identity := append(slices.Repeat([]float32{1}, n), make([]float32, n)...)
	NewUnit(fastest()).Rows(NormSigmoid, 1, n, &Operands{{got, n}, {z, n}, {identity, n}}, nil)
	for i, v := range z {
		// The rounding of 1 / ln 2 adds a relative error that grows with the argument.
		want, allowed := 1/(1+math.Exp(-float64(v))), 3e-7+1.5e-8*math.Abs(float64(v))
		if !(math.Abs(float64(got[i])/want-1) <= allowed) {
			t.Fatalf("sigmoid(%v) = %v, want %v", v, got[i], want)
		}
	}
}

func TestMultiply(t *testing.T) {
	r := rand.New(rand.NewPCG(2, 2))
	for range 400 {
		p := Product{
			Rows: 1 + r.IntN(20), Cols: Lanes * (1 + r.IntN(12)), Segments: 1 + r.IntN(3), Depth: 1 + r.IntN(11), Batch: 1 + r.IntN(2),
			Lanewise: r.IntN(2) == 0, Accumulate: r.IntN(2) == 0,
			A: Operand{Row: r.IntN(20), Step: r.IntN(20), Segment: r.IntN(50), Batch: r.IntN(50), Panel: r.IntN(50)},
			B: Operand{Step: r.IntN(20), Segment: r.IntN(50), Batch: r.IntN(50), Panel: r.IntN(50)},
			C: Operand{Row: 99, Batch: 2000, Panel: Panel},
		}
		if !p.Accumulate && r.IntN(2) == 0 {
			p.Norm, p.Bounds = Mat{noise(r, 200), 100}, [2]float32{-1, 2}
		}
		twins(t, 1e-5, [][]float32{noise(r, 1100), noise(r, 700), noise(r, 4000)}, func(u *Unit, buffers [][]float32) {
			p.A.Data, p.B.Data, p.C.Data = buffers[0], buffers[1], buffers[2]
			u.Expect(Mat{buffers[2], 43}, 20, 40)
			u.Multiply(&p)
		})
	}
}

func TestMultiplyChecksBounds(t *testing.T) {
	defer func() {
		if recover() == nil {
			t.Error("a product wrote past the end of C")
		}
	}()
	data := make([]float32, 64)
	NewUnit(fastest()).Multiply(&Product{
		Rows: 2, Cols: Panel, Segments: 1, Depth: 1, Batch: 1,
		A: Operand{Data: data}, B: Operand{Data: data}, C: Operand{Data: data[:31:31], Row: Panel},
	})
}

func TestTransforms(t *testing.T) {
	r := rand.New(rand.NewPCG(3, 3))
	for _, transform := range []Transform{Input, Filter, Output, OutputGrad, FilterGrad} {
		twins(t, 1e-4, [][]float32{noise(r, 3000), noise(r, 3000)}, func(u *Unit, buffers [][]float32) {
			dst, src := Tiles{buffers[0], 480, 80, 25}, Tiles{buffers[1], 400, 27, 108}
			u.Transform(transform, &dst, &src, 3, 24)
		})
	}
}

func TestTranspose(t *testing.T) {
	r := rand.New(rand.NewPCG(4, 4))
	for range 100 {
		rows, cols := 1+r.IntN(26), 1+r.IntN(26)
		twins(t, 0, [][]float32{noise(r, 900), noise(r, 900)}, func(u *Unit, buffers [][]float32) {
			u.Transpose(Mat{buffers[0], 29}, Mat{buffers[1], 31}, rows, cols)
		})
	}
}

func TestFlushDenormals(t *testing.T) {
	if flushBits == 0 {
		t.Skip("this processor has no such mode")
	}
	halve := func() uint32 {
		x := []float32{0x1p-126}
		NewUnit(fastest()).Rows(Scale, 1, 1, &Operands{{x, 1}, {x, 1}}, &Scalars{0.5})
		return math.Float32bits(x[0])
	}
	mode := FlushDenormals()
	flushed := halve()
	mode.Restore()
	if restored := halve(); flushed != 0 || restored == 0 {
		t.Errorf("half the least normal number has the bits %#x when flushing and %#x afterwards", flushed, restored)
	}
}
