package kernel

// transposeArgs has its strides in bytes.
type transposeArgs struct {
	src, dst             *float32
	srcRow, dstRow, cols int
}

// Transpose writes the transpose of a block of src to dst.
func (u *Unit) Transpose(dst, src Mat, rows, cols int) {
	var doneRows, doneCols int
	if u.assembly != nil && cols >= Lanes/2 {
		doneRows, doneCols = rows&^(Lanes-1), cols&^(Lanes/2-1)
	}
	args := &u.transpose
	args.srcRow, args.dstRow, args.cols = src.Stride*floatBytes, dst.Stride*floatBytes, doneCols
	for i := 0; i < doneRows; i += Lanes {
		args.src = span(src.At(i, 0).Data, (Lanes-1)*src.Stride+doneCols-1)
		args.dst = span(dst.At(0, i).Data, (doneCols-1)*dst.Stride+Lanes-1)
		narrow.transpose[0](args)
	}
	for i := range rows {
		first := 0
		if i < doneRows {
			first = doneCols
		}
		for j := first; j < cols; j++ {
			dst.Data[j*dst.Stride+i] = src.Data[i*src.Stride+j]
		}
	}
}
