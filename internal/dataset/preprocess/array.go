package preprocess

import (
	"errors"
	"fmt"
	"math"

	"handoff/internal/dataset/imaging"
	"handoff/internal/format/npy"
)

// Layout is how the pixels of one raw image lie in memory.
type Layout struct {
	imaging.Size
	Planar bool `json:"planar,omitzero"` // channels come first
}

// ArrayLayout reads the shape of an array of images: rows x height x width, with up to four
// channels last or first.
func ArrayLayout(shape []int) (Layout, error) {
	const maxChannels = 4
	var l Layout
	switch {
	case len(shape) == 3:
		l.Size = imaging.Size{Height: shape[1], Width: shape[2], Channels: 1}
	case len(shape) == 4 && shape[3] <= maxChannels:
		l.Size = imaging.Size{Height: shape[1], Width: shape[2], Channels: shape[3]}
	case len(shape) == 4 && shape[1] <= maxChannels:
		l = Layout{Size: imaging.Size{Height: shape[2], Width: shape[3], Channels: shape[1]}, Planar: true}
	}
	if l.Len() == 0 {
		return l, fmt.Errorf("has shape %s, and images are (rows, height, width), with up to %d channels last or after rows",
			npy.FormatShape(shape), maxChannels)
	}
	return l, nil
}

// Picture returns the picture that pixels hold.
func (l Layout) Picture(pixels []uint8) imaging.Picture {
	if l.Planar {
		return imaging.FromPlanes(l.Size, pixels)
	}
	return imaging.Picture{Size: l.Size, Pixels: pixels}
}

// IsPixels reports whether an array is uint8, and so is taken as it is.
func IsPixels(h npy.Header) bool { return h.Kind == npy.Uint && h.Width == 1 }

// Range returns the least and greatest element of some rows, which begin at firstRow of their
// array. It refuses what is not a finite float32.
func Range(a *npy.Array, firstRow int) (low, high float64, err error) {
	if IsPixels(a.Header) {
		return 0, math.MaxUint8, nil
	}
	if a.IsText() {
		return 0, 0, errors.New("it holds text, not numbers")
	}
	low, high = math.Inf(1), math.Inf(-1)
	for i := range a.Len() {
		v := a.At(i)
		if math.IsNaN(v) || math.Abs(v) > math.MaxFloat32 {
			return 0, 0, fmt.Errorf("row %d holds %v", firstRow+i/(a.Len()/a.Shape[0]), v)
		}
		low, high = min(low, v), max(high, v)
	}
	return low, high, nil
}

// Pixels rounds an array to 256 levels. Unless it is uint8, the description must have Levels.
func (d *Description) Pixels(a *npy.Array) []uint8 {
	if IsPixels(a.Header) {
		return a.Raw()
	}
	pixels := make([]uint8, a.Len())
	for i := range pixels {
		share := (a.At(i) - d.Levels.Black) / (d.Levels.White - d.Levels.Black)
		pixels[i] = uint8(math.Round(min(max(share, 0), 1) * math.MaxUint8))
	}
	return pixels
}
