// Package kernel holds the CPU backend's inner loops: matrix products, elementwise passes and
// Winograd transforms. Each has generated assembly for AVX-512, AVX2 and NEON, and a portable twin.
// Every call checks its bounds before it enters assembly.
package kernel

import "unsafe"

//go:generate go run -C gen . ..

const (
	// Lanes is the number of floats in a narrow vector, which is AVX2's. A wide one holds a Panel.
	Lanes = 8
	// Panel is the number of columns that lie together in packed weights, and of floats in a cache line.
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

// routines is the assembly for one width of vector, in the order that gen gives it.
type routines struct {
	product   []func(*productArgs)
	row       []func(*rowArgs)
	winograd  []func(*winogradArgs)
	transpose []func(*transposeArgs)
}

// Unit runs kernels for one thread.
type Unit struct {
	assembly  *routines // the widest in use; nil for the portable kernels
	product   productArgs
	row       rowArgs
	winograd  winogradArgs
	transpose transposeArgs
}

// NewUnit returns a unit for one of the sets that Supported lists.
func NewUnit(set Set) *Unit {
	u := &Unit{assembly: map[Set]*routines{AVX512: &wide, AVX2: &narrow, NEON: &narrow}[set]}
	u.winograd.buffer = &Aligned(Points * Panel)[0]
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
