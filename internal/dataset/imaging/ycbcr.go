package imaging

import (
	"image"
	"image/color"
	"math"
)

// fromYCbCr converts a freshly decoded photo, whose bounds begin at the origin. Unlike the standard
// library, it interpolates halved chroma planes as libjpeg and libwebp do, so that pretrained
// weights get the pixels that they are used to.
func fromYCbCr(photo *image.YCbCr) Picture {
	p := newPicture(Size{photo.Rect.Dy(), photo.Rect.Dx(), 3})
	cb, cr := make([]uint8, p.Width), make([]uint8, p.Width)
	blend := make([]uint16, (p.Width+1)/2)
	for y := range p.Height {
		chromaLine(cb, blend, photo, photo.Cb, y)
		chromaLine(cr, blend, photo, photo.Cr, y)
		line := p.Pixels[y*p.Width*3:]
		for x, luma := range photo.Y[y*photo.YStride:][:p.Width] {
			pixel := line[3*x:][:3]
			pixel[0], pixel[1], pixel[2] = color.YCbCrToRGB(luma, cb[x], cr[x])
		}
	}
	return p
}

// chromaLine fills line with row y of a chroma plane at full size. blend is scratch space.
func chromaLine(line []uint8, blend []uint16, photo *image.YCbCr, plane []uint8, y int) {
	near := plane[photo.COffset(0, y):]
	far := near
	switch photo.SubsampleRatio {
	case image.YCbCrSubsampleRatio444:
		copy(line, near)
		return
	case image.YCbCrSubsampleRatio420:
		far = plane[photo.COffset(0, min(max(y-1+2*(y%2), 0), photo.Rect.Dy()-1)):]
	case image.YCbCrSubsampleRatio422:
	default:
		for x := range line {
			line[x] = plane[photo.COffset(x, y)]
		}
		return
	}
	// Along each axis, the nearer of two samples weighs three quarters.
	for i := range blend {
		blend[i] = 3*uint16(near[i]) + uint16(far[i])
	}
	for x := range line {
		other := min(max(x/2-1+2*(x&1), 0), len(blend)-1)
		line[x] = uint8((3*blend[x/2] + blend[other] + 8) >> 4)
	}
}

// widenRange stretches the studio range of a lossy WebP image to the full range of JPEG, which is
// the only one that package color knows.
func widenRange(img image.Image) {
	photo, ok := img.(*image.YCbCr)
	if transparent, hasAlpha := img.(*image.NYCbCrA); hasAlpha {
		photo, ok = &transparent.YCbCr, true
	}
	if !ok {
		return
	}
	stretch := func(plane []uint8, from, to, span float64) {
		var levels [256]uint8
		for v := range levels {
			levels[v] = uint8(math.Round(min(max((float64(v)-from)*255/span+to, 0), 255)))
		}
		for i, v := range plane {
			plane[i] = levels[v]
		}
	}
	stretch(photo.Y, 16, 0, 219)
	stretch(photo.Cb, 128, 128, 224)
	stretch(photo.Cr, 128, 128, 224)
}
