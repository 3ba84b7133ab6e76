package cpu

import "handoff/internal/nn/cpu/kernel"

// layout hands out the regions of a worker's scratch. Its value is the number of floats so far.
type layout int

type region struct{ from, to int }

func (l *layout) reserve(floats int) region {
	r := region{int(*l), int(*l) + floats}
	*l += layout(padded(floats))
	return r
}

func (r region) of(w *worker) []float32 { return w.scratch[r.from:r.to] }

// spread returns a stride for rows of n floats that is in whole vectors, and that spreads a
// column over the sets of the cache.
func spread(n int) int {
	if n = roundUp(n, kernel.Lanes); n%(4*kernel.Panel) == 0 {
		return n + kernel.Panel
	}
	return n
}

// window is a rectangle of one image, which may reach past its edges, and a range of its channels.
type window struct {
	image             int
	top, rows         int
	left, cols        int
	channel, channels int
}

// stager copies windows of a batch of images into scratch, with zeros for padding. That is when
// the expression is evaluated, and it leaves the kernels no edges to handle.
type stager struct {
	*expr
	height, width int // of an image
	stride        int // of the staged pixels
	scratch       region
}

// stage returns the window with one row for each pixel.
func (s *stager) stage(w *worker, win window) mat {
	first := (win.image*s.height + win.top) * s.width
	inside := win.left == 0 && win.cols == s.width && win.top >= 0 && win.top+win.rows <= s.height
	if inside && s.whole() != nil && s.cols == s.stride && s.cols == win.channels {
		return s.at(first, 0)
	}
	out := mat{Data: s.scratch.of(w), Stride: s.stride}
	s.pad(out, win, func(at, pixel, pixels int) {
		s.load(w, out.At(at, 0), block{first + pixel, pixels, win.channel, win.channels})
	})
	return out
}

// pad clears the pixels of a window that lie outside the image. It calls inside for each run of the
// others, with its place in out and in the image's rows from the window's top on.
func (s *stager) pad(out mat, win window, inside func(at, pixel, pixels int)) {
	top, bottom := clip(win.top, win.rows, s.height)
	left, right := clip(win.left, win.cols, s.width)
	cleared := 0 // pixels so far that are inside or cleared
	for y, run := top, 1; y < bottom && left < right; y += run {
		if win.left == 0 && win.cols == s.width {
			run = bottom - top
		}
		at, pixels := y*win.cols+left, run*(right-left)
		clear(out.Data[cleared*s.stride : at*s.stride])
		inside(at, y*s.width+win.left+left, pixels)
		cleared = at + pixels
	}
	clear(out.Data[cleared*s.stride : win.rows*win.cols*s.stride])
}

// clip returns the part of [start, start+n) that lies in [0, size), counted from start.
func clip(start, n, size int) (from, to int) { return max(-start, 0), min(n, size-start) }
