package imaging

import (
	"cmp"
	"math"

	"handoff/internal/dataset/augment"
)

// weightBits is the precision of the filter's weights. It is Pillow's, so that the pixels are too.
const weightBits = 22

// Fit scales a picture until it just covers size, and cuts out the middle. For a square this is
// torchvision's Resize followed by CenterCrop: bilinear, and antialiased when it shrinks.
//
// Evaluation later takes the middle of the result, and two rounded cuts can be a pixel off one. Given
// the size of that view, Fit cuts so that the two together are torchvision's. The view may be zero.
func (p Picture) Fit(size, view Size) Picture {
	if size.Channels < p.Channels {
		p = p.withChannels(size.Channels)
	}
	if p.Height != size.Height || p.Width != size.Width {
		height, width := p.covering(size)
		top, left := p.corner(size, view)
		p = p.resample(filter(p.Height, height, top, size.Height), filter(p.Width, width, left, size.Width))
	}
	return p.withChannels(size.Channels)
}

// NeedsView reports whether Fit cuts a picture of this size otherwise with the view than without.
func (s Size) NeedsView(size, view Size) bool {
	top, left := s.corner(size, view)
	plainTop, plainLeft := s.corner(size, Size{})
	return top != plainTop || left != plainLeft
}

// covering returns the sides of a picture of this size once it is scaled to just cover another.
func (s Size) covering(size Size) (height, width int) {
	if width = size.Height * s.Width / s.Height; width >= size.Width {
		return size.Height, width
	}
	return size.Width * s.Height / s.Width, size.Width
}

// corner returns where the cut begins in the scaled picture.
func (s Size) corner(size, view Size) (top, left int) {
	height, width := s.covering(size)
	view = cmp.Or(view, size)
	return augment.Margin(height, view.Height) - augment.Margin(size.Height, view.Height),
		augment.Margin(width, view.Width) - augment.Margin(size.Width, view.Width)
}

// taps is the weights of the pixels from start on that make up one output pixel.
type taps struct {
	start   int
	weights []int32
}

// filter returns the taps for the kept pixels, from first on, of an axis that is scaled from one
// length to another.
func filter(from, to, first, kept int) []taps {
	scale := float64(from) / float64(to)
	support := max(scale, 1)
	all := make([]taps, kept)
	var exact []float64
	for i := range all {
		center := float64((float64(first+i) + 0.5) * scale) // rounded here, as some processors would fuse it
		start, end := max(int(center-support+0.5), 0), min(int(center+support+0.5), from)
		exact = exact[:0]
		total := 0.0
		for x := start; x < end; x++ {
			exact = append(exact, max(1-math.Abs(float64(x)-center+0.5)/support, 0))
			total += exact[x-start]
		}
		all[i] = taps{start, make([]int32, len(exact))}
		for k, w := range exact {
			all[i].weights[k] = int32(math.Round(w / total * (1 << weightBits)))
		}
	}
	return all
}

func (p Picture) resample(vertical, horizontal []taps) Picture {
	last := vertical[len(vertical)-1]
	top, bottom := vertical[0].start, last.start+len(last.weights)
	narrow := newPicture(Size{bottom - top, len(horizontal), p.Channels})
	lineLen := narrow.Width * p.Channels
	for y := range narrow.Height {
		resampleLine(narrow.Pixels[y*lineLen:][:lineLen], p.Pixels[(top+y)*p.Width*p.Channels:], horizontal, p.Channels)
	}
	out := newPicture(Size{len(vertical), len(horizontal), p.Channels})
	sums := make([]int32, lineLen)
	for y, t := range vertical {
		clear(sums)
		for k, w := range t.weights {
			for i, v := range narrow.Pixels[(t.start-top+k)*lineLen:][:len(sums)] {
				sums[i] += int32(v) * w
			}
		}
		line := out.Pixels[y*lineLen:][:len(sums)]
		for i, sum := range sums {
			line[i] = level(sum)
		}
	}
	return out
}

func resampleLine(to, from []uint8, horizontal []taps, channels int) {
	if channels == 3 { // the common case, in one pass
		for x, t := range horizontal {
			var r, g, b int32
			for k, w := range t.weights {
				pixel := from[3*(t.start+k):][:3]
				r, g, b = r+int32(pixel[0])*w, g+int32(pixel[1])*w, b+int32(pixel[2])*w
			}
			to[3*x], to[3*x+1], to[3*x+2] = level(r), level(g), level(b)
		}
		return
	}
	for i := range to {
		t := horizontal[i/channels]
		var sum int32
		for k, w := range t.weights {
			sum += int32(from[(t.start+k)*channels+i%channels]) * w
		}
		to[i] = level(sum)
	}
}

func level(sum int32) uint8 { return uint8(min((sum+1<<(weightBits-1))>>weightBits, 255)) }
