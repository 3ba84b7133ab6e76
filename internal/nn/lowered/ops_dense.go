package lowered

// In the comments on ops, "a" after an operand's shape marks an Activation, "f" a Float32, and
// "*" a value that may be either, independently of the other operands.

// Window is a KH x KW window that slides over a batch of images, [N, H, W, C]. At output position
// (oy, ox), its tap (ky, kx) lies on the pixel (oy*StrideH - PadH + ky, ox*StrideW - PadW + kx).
type Window struct {
	N, H, W, C       int
	KH, KW           int
	StrideH, StrideW int
	PadH, PadW       int
}

// OutH returns the height of the output.
func (w Window) OutH() int { return (w.H+2*w.PadH-w.KH)/w.StrideH + 1 }

// OutW returns the width of the output.
func (w Window) OutW() int { return (w.W+2*w.PadW-w.KW)/w.StrideW + 1 }

// ConvShape is the geometry of a convolution from C channels to Filters channels. Filter k belongs
// to group g = k / (Filters/Groups), and sees the C/Groups channels from g*C/Groups on.
// Models use Groups = 1 and the depthwise Groups = C = Filters; others need only be right.
type ConvShape struct {
	Window
	Filters, Groups int
}

// MultiplyAdds returns the cost of the direct algorithm, which is the same in all three directions.
func (s ConvShape) MultiplyAdds() int64 {
	return int64(s.N*s.OutH()*s.OutW()) * int64(s.Filters*s.KH*s.KW*s.C/s.Groups)
}

// Conv is a cross-correlation with zero padding and no bias.
//
//	In:  x [N,H,W,C] a, w [Filters,KH,KW,C/Groups] f
//	Out: y [N,OutH,OutW,Filters] a
type Conv struct{ ConvShape }

// ConvGradData is the gradient of Conv with respect to x.
//
//	In:  dy a, w f
//	Out: dx a
type ConvGradData struct{ ConvShape }

// ConvGradWeights is the gradient of Conv with respect to w.
//
//	In:  dy a, x a
//	Out: dw f
type ConvGradWeights struct{ ConvShape }

// MatMul is the matrix product c = a b. A dense layer is TransB, with PyTorch's [out, in] weights.
// TransA and TransB are never both set.
//
//	In:  a [M,K] f, or [K,M] if TransA; b [K,N] f, or [N,K] if TransB
//	Out: c [M,N] f
type MatMul struct {
	M, N, K        int
	TransA, TransB bool
}

// AsConv returns the product as a direction of a 1x1 convolution, on the same operands. Each row
// of a is an image of one pixel.
func (m MatMul) AsConv() Op {
	shape := func(pixels, channels, filters int) ConvShape {
		window := Window{N: pixels, H: 1, W: 1, C: channels, KH: 1, KW: 1, StrideH: 1, StrideW: 1}
		return ConvShape{Window: window, Filters: filters, Groups: 1}
	}
	switch {
	case m.TransB:
		return Conv{shape(m.M, m.K, m.N)}
	case m.TransA:
		return ConvGradWeights{shape(m.K, m.N, m.M)}
	}
	return ConvGradData{shape(m.M, m.N, m.K)}
}

// MaxPool takes each window's maximum, channel by channel. Padding never wins.
//
//	In:  x [N,H,W,C] a
//	Out: y [N,OutH,OutW,C] a
type MaxPool struct{ Window }

// MaxPoolGrad adds each dy to its window's first maximum, in row-major order of the taps.
//
//	In:  dy a, x a
//	Out: dx a
type MaxPoolGrad struct{ Window }

// AvgPool takes each window's sum over KH*KW. Padding counts as zero.
//
//	In:  x [N,H,W,C] a
//	Out: y [N,OutH,OutW,C] a
type AvgPool struct{ Window }

// AvgPoolGrad is the gradient of AvgPool.
//
//	In:  dy a
//	Out: dx a
type AvgPoolGrad struct{ Window }

// Embedding looks up rows: y[i] = table[ids[i]]. The caller keeps ids within [0, Vocabulary).
//
//	In:  table [Vocabulary,Dim] f, ids [N] Int32
//	Out: y [N,Dim] a
type Embedding struct{ N, Vocabulary, Dim int }

// EmbeddingGrad sets row v of dtable to the sum of the dy[i] with ids[i] = v, and to zero if there
// is none or if v is Padding, which is -1 where no row is exempt.
//
//	In:  dy [N,Dim] a, ids [N] Int32
//	Out: dtable [Vocabulary,Dim] f
type EmbeddingGrad struct{ N, Vocabulary, Dim, Padding int }

// Images gathers, warps and normalises a batch. Output pixel (y, x) of image i samples row rows[i]
// of the table, with m = affine[i], at
//
//	sx = m[0]*x + m[1]*y + m[2]
//	sy = m[3]*x + m[4]*y + m[5]
//
// where whole numbers are the centres of pixels. The sample v is bilinear in the four pixels around
// (sy, sx), those outside the image being 0, and the output is (v/255 - Mean[c]) / Std[c].
// So {1,0,0, 0,1,0} copies, and {-1,0,W-1, 0,1,0} flips. The caller keeps rows within the table.
//
//	In:  table [any,SrcH,SrcW,C] Uint8, a Table or a Feed; rows [N] Int32; affine [N,6] f
//	Out: y [N,H,W,C] a
type Images struct {
	N, H, W, C int
	SrcH, SrcW int
	Mean, Std  []float32
}
