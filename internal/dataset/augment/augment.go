// Package augment draws the affine maps by which a backend cuts a model's input from a stored image.
package augment

import (
	"fmt"
	"math"
	"slices"

	"handoff/internal/dataset"
	"handoff/internal/rng"
)

// The augmentations, which follow torchvision's transforms.
const (
	Crop        = "crop"         // RandomCrop with a padding of 4
	Flip        = "flip"         // RandomHorizontalFlip
	ResizedCrop = "resized-crop" // RandomResizedCrop: 8% to 100% of the area, aspect 3/4 to 4/3
	Rotate      = "rotate"       // RandomRotation by up to 15 degrees
)

const (
	cropPadding = 4
	minArea     = 0.08
	maxAspect   = 4.0 / 3
	cropTries   = 10
	maxDegrees  = 15
)

// Canonical checks a list of augmentations, and sorts it for a job's spec: they always apply in the
// order resized-crop, crop, flip, rotate.
func Canonical(names []string) ([]string, error) {
	for _, name := range names {
		if !slices.Contains([]string{Crop, Flip, ResizedCrop, Rotate}, name) {
			return nil, fmt.Errorf("%q is not an augmentation; choose from %s, %s, %s, %s", name, Crop, Flip, ResizedCrop, Rotate)
		}
	}
	return slices.Compact(slices.Sorted(slices.Values(names))), nil
}

// Affine takes the pixel (x, y) of the input to the point (m[0]x + m[1]y + m[2], m[3]x + m[4]y + m[5])
// of the stored image. Whole numbers are the centres of pixels.
type Affine [6]float32

// Center returns the map that evaluation uses: the middle of the stored image, unscaled.
func Center(in dataset.Input) Affine {
	return Affine{1, 0, float32(Margin(in.StoredWidth, in.Width)), 0, 1, float32(Margin(in.StoredHeight, in.Height))}
}

// Margin returns where a centred cut of size inner begins, rounded as torchvision rounds it.
func Margin(outer, inner int) int { return int(math.RoundToEven(float64(outer-inner) / 2)) }

// Draw returns the map for one row in one epoch. With no augmentations it is Center. Each of them
// has its own draws, so adding one leaves the others as they were.
func Draw(in dataset.Input, names []string, stream rng.Stream, epoch int, row int32) Affine {
	draws := stream.Sub(uint64(epoch)).Sub(uint64(row))
	m := Center(in)
	if slices.Contains(names, ResizedCrop) {
		m = resizedCrop(in, draws.Sub(0))
	}
	if slices.Contains(names, Crop) {
		shift := draws.Sub(1)
		m = m.after(Affine{1, 0, float32(between(shift, 0, -cropPadding, cropPadding)), 0, 1, float32(between(shift, 1, -cropPadding, cropPadding))})
	}
	if slices.Contains(names, Flip) && draws.Sub(2).Float(0) < 0.5 {
		m = m.after(Affine{-1, 0, float32(in.Width - 1), 0, 1, 0})
	}
	if slices.Contains(names, Rotate) {
		m = m.after(rotation(in, (2*draws.Sub(3).Float(0)-1)*maxDegrees))
	}
	return m
}

// Fill writes the map of each of rows into dst, six numbers a row.
func Fill(dst []float32, in dataset.Input, names []string, stream rng.Stream, epoch int, rows []int32) {
	for i, row := range rows {
		m := Draw(in, names, stream, epoch, row)
		copy(dst[i*len(m):], m[:])
	}
}

// after returns the map that applies first, and then m.
func (m Affine) after(first Affine) Affine {
	return Affine{
		m[0]*first[0] + m[1]*first[3], m[0]*first[1] + m[1]*first[4], m[0]*first[2] + m[1]*first[5] + m[2],
		m[3]*first[0] + m[4]*first[3], m[3]*first[1] + m[4]*first[4], m[3]*first[2] + m[4]*first[5] + m[5],
	}
}

// between returns the i-th draw as a whole number from low to high inclusive.
func between(draws rng.Stream, i uint64, low, high int) int {
	return low + int(draws.Float(i)*float64(high-low+1))
}

func resizedCrop(in dataset.Input, draws rng.Stream) Affine {
	width, height := in.StoredWidth, in.StoredHeight
	for try := range uint64(cropTries) {
		area := float64(in.StoredWidth*in.StoredHeight) * (minArea + (1-minArea)*draws.Float(2+2*try))
		aspect := math.Pow(maxAspect, 2*draws.Float(3+2*try)-1)
		w, h := int(math.Round(math.Sqrt(area*aspect))), int(math.Round(math.Sqrt(area/aspect)))
		if w > 0 && h > 0 && w <= in.StoredWidth && h <= in.StoredHeight {
			width, height = w, h
			break
		}
	}
	scaleX, left := stretch(between(draws, 0, 0, in.StoredWidth-width), width, in.Width)
	scaleY, top := stretch(between(draws, 1, 0, in.StoredHeight-height), height, in.Height)
	return Affine{scaleX, 0, left, 0, scaleY, top}
}

// stretch spreads to samples over length pixels from start. When it enlarges, the outer samples
// stay on the outer pixels, as black would blend in beyond the edge of the image.
func stretch(start, length, to int) (scale, offset float32) {
	if length < to {
		return float32(length-1) / float32(to-1), float32(start)
	}
	scale = float32(length) / float32(to)
	return scale, float32(start) + (scale-1)/2
}

func rotation(in dataset.Input, degrees float64) Affine {
	sin, cos := math.Sincos(degrees * math.Pi / 180)
	x, y := float64(in.Width-1)/2, float64(in.Height-1)/2
	return Affine{
		float32(cos), float32(-sin), float32(x - cos*x + sin*y),
		float32(sin), float32(cos), float32(y - sin*x - cos*y),
	}
}
