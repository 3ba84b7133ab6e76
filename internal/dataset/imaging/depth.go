package imaging

import (
	"encoding/binary"
	"image"
	"image/color"
	"iter"
	"math"
)

// Range is the values that stand for black and white in images of more than 8 bits. Scanners often
// fill only 10 or 12 of a file's 16, and a picture keeps only the highest 8.
type Range struct {
	Black float64 `json:"black"`
	White float64 `json:"white"`
}

func isDeep(model color.Model) bool {
	return model == color.Gray16Model || model == color.RGBA64Model || model == color.NRGBA64Model
}

// deepSamples yields the two bytes of each colour sample of a 16-bit image, and the most that it may hold.
func deepSamples(img image.Image) iter.Seq2[[]byte, uint16] {
	var pix []byte
	pixelBytes, colorBytes, premultiplied := 8, 6, false
	switch img := img.(type) {
	case *image.Gray16:
		pix, pixelBytes, colorBytes = img.Pix, 2, 2
	case *image.NRGBA64:
		pix = img.Pix
	case *image.RGBA64:
		pix, premultiplied = img.Pix, true
	}
	return func(yield func([]byte, uint16) bool) {
		for ; len(pix) > 0; pix = pix[pixelBytes:] {
			most := uint16(math.MaxUint16)
			if premultiplied {
				most = binary.BigEndian.Uint16(pix[colorBytes:])
			}
			for at := 0; at < colorBytes; at += 2 {
				if !yield(pix[at:at+2], most) {
					return
				}
			}
		}
	}
}

// stretch spreads the range over all 16 bits, and clips what lies outside. It leaves other images alone.
func (r Range) stretch(img image.Image) {
	for sample, most := range deepSamples(img) {
		if most > 0 {
			value := float64(binary.BigEndian.Uint16(sample)) * math.MaxUint16 / float64(most)
			share := min(max((value-r.Black)/(r.White-r.Black), 0), 1)
			binary.BigEndian.PutUint16(sample, uint16(math.Round(share*float64(most))))
		}
	}
}

// Extent returns the least and the greatest sample of an image file of 16 bits.
func Extent(file []byte) (low, high int, err error) {
	img, _, err := decode(file)
	if err != nil {
		return 0, 0, err
	}
	low = math.MaxUint16
	for sample := range deepSamples(img) {
		value := int(binary.BigEndian.Uint16(sample))
		low, high = min(low, value), max(high, value)
	}
	return low, high, nil
}
