package source

import (
	"cmp"
	"math"
	"slices"

	"handoff/internal/dataset"
	"handoff/internal/dataset/imaging"
	"handoff/internal/dataset/prepare"
	"handoff/internal/dataset/preprocess"
	"handoff/internal/fault"
)

// Images of mixed sizes get ImageNet's treatment: resize to 256, and crop 224.
const (
	defaultImageSize  = 224
	defaultCenterCrop = 0.875
)

// The limits on an image as it is stored. The largest image_size fits at the usual center_crop.
const (
	maxStoredSide  = 1 << 14
	maxStoredBytes = 64 << 20
)

// imageSet is what a source knows of its images.
type imageSet struct {
	native    imaging.Size // without a height and width if they differ among the images
	normalize Normalize    // the default
	photos    bool         // they come from image files
}

func imagenetNormalize() Normalize {
	return Normalize{Mean: []float64{0.485, 0.456, 0.406}, Std: []float64{0.229, 0.224, 0.225}}
}

// plainNormalize suits images of which nothing is known.
func plainNormalize() Normalize { return Normalize{Mean: []float64{0.5}, Std: []float64{0.25}} }

// imageInput works out how images are stored and shown to a model.
func (r reader) imageInput(set imageSet) (dataset.Input, error) {
	in := dataset.Input{Kind: dataset.Image, Height: set.native.Height, Width: set.native.Width, Streamed: set.photos}
	crop := cmp.Or(r.CenterCrop, 1)
	if in.Height == 0 {
		in.Height, in.Width, crop = defaultImageSize, defaultImageSize, cmp.Or(r.CenterCrop, defaultCenterCrop)
	}
	in.Height, in.Width = cmp.Or(r.ImageSize, in.Height), cmp.Or(r.ImageSize, in.Width)
	in.StoredHeight, in.StoredWidth = int(math.Round(float64(in.Height)/crop)), int(math.Round(float64(in.Width)/crop))
	in.Channels = cmp.Or(r.Channels, set.native.Channels)
	if max(in.StoredHeight, in.StoredWidth) > maxStoredSide || preprocess.StoredSize(in).Len() > maxStoredBytes {
		need := "must be smaller, or center_crop larger"
		if r.ImageSize == 0 {
			need = "is required"
		}
		return in, fault.Setting("image_size", "%s, as each image would be stored as %d x %d x %d; the limits are %d MiB and %d pixels a side",
			need, in.StoredWidth, in.StoredHeight, in.Channels, maxStoredBytes>>20, maxStoredSide)
	}
	if !imaging.Convertible(set.native.Channels, in.Channels) {
		return in, fault.Setting("channels", "cannot convert images of %d channels", set.native.Channels)
	}

	normalize := set.normalize
	switch n := r.Normalize; {
	case n == nil && len(normalize.Mean) > in.Channels:
		normalize = plainNormalize()
	case n == nil:
	case n.Preset == "imagenet":
		normalize = imagenetNormalize()
	case n.Preset == "none":
		normalize = Normalize{Mean: []float64{0}, Std: []float64{1}}
	default:
		normalize = *n
	}
	in.Mean, in.Std = perChannel(normalize.Mean, in.Channels), perChannel(normalize.Std, in.Channels)
	if in.Mean == nil || in.Std == nil {
		return in, fault.Setting("normalize", "needs one mean and std, or one for each of the images' %d channels", in.Channels)
	}
	return in, nil
}

// prepareSpec returns the spec that stores images of the given sizes, and completes the description
// to match. The view enters both only where it moves an image, so that other keys do not depend on it.
func (c *contents) prepareSpec(sizes ...imaging.Size) *prepare.Spec {
	d := &c.description
	stored, view := preprocess.StoredSize(d.Input), imaging.Size{Height: d.Input.Height, Width: d.Input.Width}
	d.Recentered = slices.ContainsFunc(sizes, func(size imaging.Size) bool { return size.NeedsView(stored, view) })
	return &prepare.Spec{Size: stored, View: d.View()}
}

func perChannel(values []float64, channels int) []float32 {
	if len(values) != 1 && len(values) != channels {
		return nil
	}
	out := make([]float32, channels)
	for c := range out {
		out[c] = float32(values[c%len(values)])
	}
	return out
}
