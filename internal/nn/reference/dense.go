package reference

import "handoff/internal/nn/lowered"

// eachTap visits every tap that lies inside the image, in row-major order. It gives the flat index
// of the output pixel, of the input pixel and of the tap.
func eachTap(w lowered.Window, visit func(outPixel, inPixel, tap int)) {
	outH, outW := w.OutH(), w.OutW()
	for outPixel := range w.N * outH * outW {
		n, oy, ox := outPixel/(outH*outW), outPixel/outW%outH, outPixel%outW
		for ky := range w.KH {
			for kx := range w.KW {
				y, x := oy*w.StrideH-w.PadH+ky, ox*w.StrideW-w.PadW+kx
				if y >= 0 && y < w.H && x >= 0 && x < w.W {
					visit(outPixel, (n*w.H+y)*w.W+x, ky*w.KW+kx)
				}
			}
		}
	}
}

// eachProduct visits a convolution's terms in runs: y[yi] depends on x[xi+c] * w[wi+c] for c < n.
func eachProduct(s lowered.ConvShape, visit func(yi, xi, wi, n int)) {
	channels, filters := s.C/s.Groups, s.Filters/s.Groups
	eachTap(s.Window, func(outPixel, inPixel, tap int) {
		for group := range s.Groups {
			for k := group * filters; k < (group+1)*filters; k++ {
				visit(outPixel*s.Filters+k, inPixel*s.C+group*channels, (k*s.KH*s.KW+tap)*channels, channels)
			}
		}
	})
}

func conv(s lowered.ConvShape, x, w, y []float32) {
	sums := make([]float64, len(y))
	eachProduct(s, func(yi, xi, wi, n int) { sums[yi] += dot(x[xi:xi+n], w[wi:wi+n]) })
	store(y, sums)
}

func convGradData(s lowered.ConvShape, dy, w, dx []float32) {
	sums := make([]float64, len(dx))
	eachProduct(s, func(yi, xi, wi, n int) { addScaled(sums[xi:xi+n], float64(dy[yi]), w[wi:wi+n]) })
	store(dx, sums)
}

func convGradWeights(s lowered.ConvShape, dy, x, dw []float32) {
	sums := make([]float64, len(dw))
	eachProduct(s, func(yi, xi, wi, n int) { addScaled(sums[wi:wi+n], float64(dy[yi]), x[xi:xi+n]) })
	store(dw, sums)
}

func dot(a, b []float32) float64 {
	total := 0.0
	for i, v := range a {
		total += float64(v) * float64(b[i])
	}
	return total
}

func addScaled(sums []float64, scale float64, x []float32) {
	for i, v := range x {
		sums[i] += scale * float64(v)
	}
}

func matMul(op lowered.MatMul, a, b, c []float32) {
	aRow, aStep := op.K, 1
	if op.TransA {
		aRow, aStep = 1, op.M
	}
	bColumn, bStep := 1, op.N
	if op.TransB {
		bColumn, bStep = op.K, 1
	}
	for m := range op.M {
		for n := range op.N {
			total := 0.0
			for k := range op.K {
				total += float64(a[m*aRow+k*aStep]) * float64(b[n*bColumn+k*bStep])
			}
			c[m*op.N+n] = float32(total)
		}
	}
}

// winners returns, for each output of a max pool, the index in x of its window's first maximum.
func winners(w lowered.Window, x []float32) []int {
	best := make([]int, w.N*w.OutH()*w.OutW()*w.C)
	for i := range best {
		best[i] = -1
	}
	eachTap(w, func(outPixel, inPixel, _ int) {
		for c := range w.C {
			yi, xi := outPixel*w.C+c, inPixel*w.C+c
			if best[yi] < 0 || x[xi] > x[best[yi]] {
				best[yi] = xi
			}
		}
	})
	return best
}

func maxPool(w lowered.Window, x, y []float32) {
	for yi, xi := range winners(w, x) {
		y[yi] = x[xi]
	}
}

func maxPoolGrad(w lowered.Window, dy, x, dx []float32) {
	sums := make([]float64, len(dx))
	for yi, xi := range winners(w, x) {
		sums[xi] += float64(dy[yi])
	}
	store(dx, sums)
}

func avgPool(w lowered.Window, x, y []float32) {
	sums := make([]float64, len(y))
	eachTap(w, func(outPixel, inPixel, _ int) {
		addScaled(sums[outPixel*w.C:], 1/float64(w.KH*w.KW), x[inPixel*w.C:][:w.C])
	})
	store(y, sums)
}

func avgPoolGrad(w lowered.Window, dy, dx []float32) {
	sums := make([]float64, len(dx))
	eachTap(w, func(outPixel, inPixel, _ int) {
		addScaled(sums[inPixel*w.C:], 1/float64(w.KH*w.KW), dy[outPixel*w.C:][:w.C])
	})
	store(dx, sums)
}
