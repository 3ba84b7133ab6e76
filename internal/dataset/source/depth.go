package source

import (
	"context"
	"math"
	"math/bits"

	"handoff/internal/dataset/imaging"
	"handoff/internal/dataset/preprocess"
)

const (
	// depthSamples is how many 16-bit images are decoded while planning, to see what range they use.
	depthSamples = 32
	// fewLevels is how many of the 256 stored levels are few enough for a warning: those of 14 bits in 16.
	fewLevels = 64
)

// applyPixelRange puts the setting pixel_range, if it is given, into the description of images that
// have more than 8 bits. It then holds for arrays and for files alike, as predict takes either.
func (f Files) applyPixelRange(d *preprocess.Description) {
	if len(f.PixelRange) > 0 {
		d.PixelRange, d.Levels = new(f.pixelRange()), new(f.pixelRange())
	}
}

func (f Files) pixelRange() imaging.Range {
	switch ends := f.PixelRange; len(ends) {
	case 0:
		return imaging.Range{White: math.MaxUint16}
	case 1:
		return imaging.Range{White: ends[0]}
	default:
		return imaging.Range{Black: ends[0], White: ends[1]}
	}
}

// checkDepth warns if few levels would be left of some image files of 16 bits.
func (r reader) checkDepth(ctx context.Context, c *contents, paths []string) error {
	sample := make([]string, min(len(paths), depthSamples))
	for i := range sample {
		sample[i] = paths[i*len(paths)/len(sample)]
	}
	type extent struct{ Low, High int }
	used, _, err := remember(r, "extent", sample, func() (extent, error) {
		all := extent{Low: math.MaxUint16}
		for _, path := range sample {
			file, _ := imaging.ReadFile(path) // the prepare job reports what is unreadable
			if low, high, err := imaging.Extent(file); err == nil {
				all = extent{min(all.Low, low), max(all.High, high)}
			}
			if err := ctx.Err(); err != nil {
				return all, err
			}
		}
		return all, nil
	})
	if err != nil || used.Low > used.High {
		return err
	}
	given := r.pixelRange()
	level := func(value int) int {
		return int(min(max(256*(float64(value)-given.Black)/(given.White+1-given.Black), 0), 255))
	}
	if levels := level(used.High) - level(used.Low) + 1; levels <= fewLevels {
		// Data that starts near 0 most likely has a whole number of bits.
		black, white := 0, 1<<max(bits.Len(uint(used.High)), 1)-1
		if used.Low > used.High/2 {
			black, white = used.Low, max(used.High, used.Low+1)
		}
		c.warn("the 16-bit images hold values from %d to %d (in %d of them), so only %d of 256 grey levels are left; "+
			"set data.pixel_range to the values for black and white, such as [%d, %d]", used.Low, used.High, len(sample), levels, black, white)
	}
	return nil
}
