package kernel

import (
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
)

// Compare runs every routine of two sets on the same numbers, and reports the first whose results
// differ in any bit. It takes a few milliseconds.
func Compare(a, b Set) error { return compare(NewUnit(a), NewUnit(b)) }

// trial is one call of a kernel, which finds all its operands in memory.
type trial struct {
	name string
	run  func(u *Unit, memory []float32)
}

// An operand of a trial has a region of memory to itself, with room round it to show a stray write.
const (
	regionFloats = 2048
	regions      = len(Operands{})
)

func compare(a, b *Unit) error {
	defer FlushDenormals().Restore()
	start := make([]float32, regions*regionFloats)
	draws := rand.New(rand.NewPCG(1, 1))
	for i := range start {
		start[i] = float32(draws.IntN(41)-20) / 7 // so few values that comparisons meet ties
	}
	for i, v := range []float64{math.NaN(), math.Inf(1), math.Inf(-1), math.Copysign(0, -1), 1e-40, 100, -100} {
		start[regionFloats+Panel+5*i] = float32(v)
	}
	first, second := slices.Clone(start), slices.Clone(start)
	for _, t := range slices.Concat(rowTrials(), productTrials(), winogradTrials()) {
		t.run(a, first)
		t.run(b, second)
		for i, v := range first {
			if got, want := math.Float32bits(v), math.Float32bits(second[i]); got != want {
				return fmt.Errorf("%s gives the bits %#08x in place of %#08x", t.name, got, want)
			}
		}
		copy(first, start)
		copy(second, start)
	}
	return nil
}

// operand returns the i-th region, from a place that is not aligned.
func operand(memory []float32, i int) []float32 {
	return memory[i*regionFloats+Panel+1 : (i+1)*regionFloats]
}

// rowTrials have rows and columns for every loop: a pair and a single, of rows and of vectors.
func rowTrials() (trials []trial) {
	const rows, cols = 5, 5*Panel + Lanes + 1
	for op := range rowOps {
		trials = append(trials, trial{fmt.Sprint("row op ", op), func(u *Unit, memory []float32) {
			var m Operands
			for i := range m {
				m[i] = Mat{operand(memory, i), cols + i}
			}
			u.Rows(op, rows, cols, &m, &Scalars{-0.5, 0.9, 0.1, 0.8, 0.2, 0.3, 0.99, -0.1})
		}})
	}
	return trials
}

// productTrials reach each register tile, with each of its three endings.
func productTrials() (trials []trial) {
	add := func(rows, cols int, lanewise bool) {
		for _, ending := range []string{"store", "accumulate", "norm"} {
			name := fmt.Sprintf("a product of %dx%d (lanewise %t, %s)", rows, cols, lanewise, ending)
			trials = append(trials, trial{name, func(u *Unit, memory []float32) {
				p := Product{
					Rows: rows, Cols: cols, Segments: 2, Depth: 7, Batch: 2, Lanewise: lanewise, Accumulate: ending == "accumulate",
					A: Operand{Data: operand(memory, 1), Row: 41, Step: 3, Segment: 29, Batch: 200, Panel: 19},
					B: Operand{Data: operand(memory, 2), Step: 17, Segment: 130, Batch: 5, Panel: 300},
					C: Operand{Data: operand(memory, 0), Row: 17, Batch: 230, Panel: 470},
				}
				if ending == "norm" {
					p.Norm, p.Bounds = Mat{operand(memory, 3), 100}, [2]float32{-9, 6}
				}
				u.Forget()
				u.Expect(Mat{memory, 2 * Panel}, 3, Panel)
				u.Multiply(&p)
			}})
		}
	}
	for _, rows := range []int{1, 2, 3, 4, 5, 2 * tileRows} {
		for panels := 1; panels <= tilePanels; panels++ {
			add(rows, panels*Panel, false)
		}
		add(rows, Panel+Lanes, false)
		add(rows, 2*Panel+Lanes, true)
	}
	return trials
}

func winogradTrials() (trials []trial) {
	const channels = 2*Panel + Lanes
	for t := range Transform(len(winogradMatrices)) {
		trials = append(trials, trial{fmt.Sprint("transform ", t), func(u *Unit, memory []float32) {
			dst := Tiles{memory[Panel+1:], 6 * 90, 90, 43}
			src := Tiles{operand(memory, 2), 250, 23, 70}
			u.Transform(t, &dst, &src, 2, channels)
		}})
	}
	return trials
}
