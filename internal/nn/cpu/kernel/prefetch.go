package kernel

import "unsafe"

// A product keeps the arithmetic units busy and memory idle, and an elementwise pass does the
// opposite. So a caller says what it will touch next, and products fetch that as they go. A wish is
// one address that is to be fetched, and it is granted once a product has done so.
const (
	wishFloats = 2 * Panel // are fetched for each wish
	maxWishes  = 2048      // half of a second-level cache
	wishBytes  = int(unsafe.Sizeof(uintptr(0)))
)

// Forget drops what Expect announced.
func (u *Unit) Forget() { u.product.granted, u.product.wished = 0, 0 }

// Expect announces a block that will soon be touched. It changes no result.
func (u *Unit) Expect(m Mat, rows, cols int) {
	if cols == m.Stride {
		rows, cols = 1, rows*cols
	}
	args := &u.product
	free, n := args.wishes[args.wished/wishBytes:], 0
	for row := range rows {
		start := uintptr(unsafe.Pointer(&m.Data[row*m.Stride]))
		for at := start; at < start+uintptr(cols*floatBytes) && n < len(free); at += wishFloats * floatBytes {
			free[n] = at
			n++
		}
	}
	args.wished += n * wishBytes
}
