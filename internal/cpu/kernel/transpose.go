package kernel

// Transpose writes the transpose of a block of src to dst.
func (u *Unit) Transpose(dst, src Mat, rows, cols int) {
	for i := range rows {
		for j, v := range src.At(i, 0).Data[:cols] {
			dst.Data[j*dst.Stride+i] = v
		}
	}
}
