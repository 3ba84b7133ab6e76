// Package imaging decodes image files and brings pictures to the size that a data set stores.
package imaging

import (
	"image"
	"image/color"
)

// Picture is an image as height x width x channels bytes.
type Picture struct {
	Size
	Pixels []uint8
}

// Size is the shape of a picture.
type Size struct {
	Height   int `json:"height"`
	Width    int `json:"width"`
	Channels int `json:"channels"`
}

// Len returns the number of bytes in a picture of this size.
func (s Size) Len() int { return s.Height * s.Width * s.Channels }

func newPicture(size Size) Picture { return Picture{size, make([]uint8, size.Len())} }

// FromPlanes interleaves pixels that are stored as channels x height x width.
func FromPlanes(size Size, planes []uint8) Picture {
	p := newPicture(size)
	area := size.Height * size.Width
	for c := range size.Channels {
		for i, v := range planes[c*area:][:area] {
			p.Pixels[i*size.Channels+c] = v
		}
	}
	return p
}

// fromImage keeps grey images grey, and lays transparent ones on white, as viewers show them.
func fromImage(img image.Image) Picture {
	bounds := img.Bounds()
	switch img := img.(type) {
	case *image.YCbCr:
		return fromYCbCr(img)
	case *image.Gray:
		p := newPicture(Size{bounds.Dy(), bounds.Dx(), 1})
		for y := range p.Height {
			copy(p.Pixels[y*p.Width:][:p.Width], img.Pix[y*img.Stride:])
		}
		return p
	}
	p := newPicture(Size{bounds.Dy(), bounds.Dx(), 3})
	for y := range p.Height {
		line := p.Pixels[y*p.Width*3:]
		for x := range p.Width {
			c := colorAt(img, bounds.Min.X+x, bounds.Min.Y+y)
			white := 0xffff - c.A // the colours are premultiplied
			line[3*x], line[3*x+1], line[3*x+2] = uint8((c.R+white)>>8), uint8((c.G+white)>>8), uint8((c.B+white)>>8)
		}
	}
	return p
}

func colorAt(img image.Image, x, y int) color.RGBA64 {
	if fast, ok := img.(image.RGBA64Image); ok {
		return fast.RGBA64At(x, y)
	}
	return color.RGBA64Model.Convert(img.At(x, y)).(color.RGBA64)
}

// Convertible reports whether Fit can turn one number of channels into another.
func Convertible(from, to int) bool { return from == to || from*to == 3 }

// withChannels converts between grey and colour, by the luma weights of ITU-R 601.
func (p Picture) withChannels(channels int) Picture {
	if p.Channels == channels {
		return p
	}
	out := newPicture(Size{p.Height, p.Width, channels})
	for i := range p.Height * p.Width {
		if channels == 1 {
			r, g, b := uint32(p.Pixels[3*i]), uint32(p.Pixels[3*i+1]), uint32(p.Pixels[3*i+2])
			out.Pixels[i] = uint8((19595*r + 38470*g + 7471*b + 1<<15) >> 16)
		} else {
			out.Pixels[3*i], out.Pixels[3*i+1], out.Pixels[3*i+2] = p.Pixels[i], p.Pixels[i], p.Pixels[i]
		}
	}
	return out
}
