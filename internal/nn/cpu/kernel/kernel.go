// Package kernel holds the CPU backend's inner loops: matrix products, elementwise passes and
// Winograd transforms. Each has generated assembly for AVX2 and for NEON, and a portable twin.
// Every call checks its bounds before it enters assembly.
package kernel

import "unsafe"

//go:generate go run -C gen . ..

const (
	// Lanes is the number of floats in a vector.
	Lanes = 8
	// Panel is the number of columns in a register tile, and of floats in a cache line.
	Panel = 16

	floatBytes = 4
)

// Mat is the corner of a matrix whose rows are Stride floats apart.
type Mat struct {
	Data   []float32
	Stride int
}

// At returns the matrix that starts at a row and a column of m.
func (m Mat) At(row, col int) Mat { return Mat{m.Data[row*m.Stride+col:], m.Stride} }

// Unit runs kernels for one thread.
type Unit struct {
	assembly  bool
	product   productArgs
	row       rowArgs
	winograd  winogradArgs
	transpose transposeArgs
}

// NewUnit returns a unit that uses assembly, unless portable is set or this processor has none.
func NewUnit(portable bool) *Unit {
	u := &Unit{assembly: !portable && Assembly() != ""}
	u.winograd.buffer = &Aligned(Points * Lanes)[0]
	return u
}

// Aligned returns n zeros that start on a cache line.
func Aligned(n int) []float32 {
	data := make([]float32, n+Panel)
	skip := int(-uintptr(unsafe.Pointer(&data[0])) / floatBytes % Panel)
	return data[skip : skip+n]
}

// span returns the start of data, and panics unless data reaches the index last.
func span(data []float32, last int) *float32 {
	_ = data[last]
	return &data[0]
}
