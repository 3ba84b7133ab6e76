package cpu

import (
	"slices"

	"handoff/internal/nn/lowered"
)

// geometry describes a convolution, or its transpose, as a correlation from a source image to a
// destination image.
type geometry struct {
	images    int
	y, x      axis
	groups    int
	src, dst  int  // channels in each group
	depthwise bool // then there is one group, and each destination channel reads its own source

	taps []int // the index among the weights' KH*KW of each tap, phase after phase
	// The strides of the weights, by group, tap, source channel and destination channel.
	groupStride, tapStride, srcStride, dstStride int
}

// axis is the geometry along the rows or the columns. A strided convolution's transpose applies
// different taps to different outputs: it has one comb for each remainder of the stride.
type axis struct {
	in, out         int // sizes
	inStep, outStep int
	combs           []comb
	start, extent   int // all the combs' taps lie in [start, start+extent) for their first outputs
}

// comb is the outputs first + j*outStep. Tap t of output j lies on the input offset + j*inStep + t.
type comb struct {
	first, offset int
	taps          []int // positions in the window
}

func newAxis(in, out, window, stride, pad int, transposed bool) axis {
	if !transposed {
		only := comb{offset: -pad}
		for k := range window {
			only.taps = append(only.taps, k)
		}
		return axis{in: in, out: out, inStep: stride, outStep: 1, combs: []comb{only}, start: -pad, extent: window}
	}
	a := axis{in: out, out: in, inStep: 1, outStep: stride}
	var reach []int
	for first := range stride {
		c := comb{first: first}
		for k := window - 1; k >= 0; k-- {
			if (first+pad-k)%stride == 0 {
				c.taps = append(c.taps, k)
			}
		}
		if len(c.taps) > 0 {
			c.offset = (first + pad - c.taps[0]) / stride
			reach = append(reach, c.offset, c.offset+len(c.taps))
		}
		a.combs = append(a.combs, c)
	}
	a.start, a.extent = slices.Min(reach), slices.Max(reach)-slices.Min(reach)
	return a
}

// reach returns the inputs, padding included, that count outputs need. From is a multiple of outStep.
func (a *axis) reach(from, count int) (first, n int) {
	return from/a.outStep*a.inStep + a.start, (ceilDiv(count, a.outStep)-1)*a.inStep + a.extent
}

func pointwise(s lowered.ConvShape) bool {
	return s.KH == 1 && s.KW == 1 && s.StrideH == 1 && s.StrideW == 1 && s.PadH == 0 && s.PadW == 0
}

// flattened returns a pointwise convolution as one on a single column of pixels, so that its bands
// may cross images. It leaves any other as it is.
func flattened(s lowered.ConvShape) lowered.ConvShape {
	if pointwise(s) {
		s.N, s.H, s.W = 1, s.N*s.H*s.W, 1
	}
	return s
}

func newGeometry(s lowered.ConvShape, transposed bool) geometry {
	taps, channels, filters := s.KH*s.KW, s.C/s.Groups, s.Filters/s.Groups
	g := geometry{
		images: s.N, groups: s.Groups, src: channels, dst: filters,
		y:           newAxis(s.H, s.OutH(), s.KH, s.StrideH, s.PadH, transposed),
		x:           newAxis(s.W, s.OutW(), s.KW, s.StrideW, s.PadW, transposed),
		groupStride: filters * taps * channels, tapStride: channels, srcStride: 1, dstStride: taps * channels,
	}
	if s.Groups > 1 && channels == 1 && filters == 1 {
		g.depthwise, g.groups, g.src, g.dst = true, 1, s.C, s.C
	} else if transposed {
		g.src, g.dst, g.srcStride, g.dstStride = g.dst, g.src, g.dstStride, g.srcStride
	}
	for _, down := range g.y.combs {
		for _, across := range g.x.combs {
			for _, ky := range down.taps {
				for _, kx := range across.taps {
					g.taps = append(g.taps, ky*s.KW+kx)
				}
			}
		}
	}
	return g
}

// depth returns the number of source channels that one destination channel reads.
func (g *geometry) depth() int {
	if g.depthwise {
		return 1
	}
	return g.src
}

// band is some whole destination images, or some rows of one.
type band struct{ image, images, row, rows int }

// banding cuts the destination into bands.
type banding struct {
	band            // the largest
	count, perImage int
}

// bands returns bands of at most about limit rows, in multiples of unit.
func (g *geometry) bands(limit, unit int) banding {
	if height := roundUp(g.y.out, unit); limit >= height {
		images := evenSize(g.images, limit/height, 1)
		return banding{band{images: images, rows: g.y.out}, ceilDiv(g.images, images), 1}
	}
	rows := evenSize(g.y.out, limit, unit)
	perImage := ceilDiv(g.y.out, rows)
	return banding{band{images: 1, rows: rows}, g.images * perImage, perImage}
}

func (g *geometry) band(all *banding, i int) band {
	image, row := i/all.perImage*all.images, i%all.perImage*all.rows
	return band{image, min(all.images, g.images-image), row, min(all.rows, g.y.out-row)}
}

// pixel returns the row of the destination matrix at which a row of an image starts.
func (g *geometry) pixel(image, row int) int { return (image*g.y.out + row) * g.x.out }
