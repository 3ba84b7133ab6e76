package imaging

import (
	"bytes"

	"github.com/bep/imagemeta"
)

// turn is an EXIF orientation, from 1 (upright) to 8.
type turn uint16

// orientation reads the EXIF orientation of a JPEG, PNG or WebP file. Damaged EXIF means upright.
func orientation(format string, file []byte) turn {
	container, hasEXIF := map[string]imagemeta.ImageFormat{"jpeg": imagemeta.JPEG, "png": imagemeta.PNG, "webp": imagemeta.WebP}[format]
	if !hasEXIF {
		return 1
	}
	// Some encoders keep JPEG's prefix in the other formats, where the library does not expect it.
	if container != imagemeta.JPEG {
		if _, tiff, found := bytes.Cut(file, []byte("Exif\x00\x00")); found {
			container, file = imagemeta.TIFF, tiff
		}
	}
	t := turn(1)
	_, _ = imagemeta.Decode(imagemeta.Options{
		R: bytes.NewReader(file), ImageFormat: container, Sources: imagemeta.EXIF,
		ShouldHandleTag: func(tag imagemeta.TagInfo) bool { return tag.Namespace == "IFD0" && tag.Tag == "Orientation" },
		HandleTag: func(tag imagemeta.TagInfo) error {
			for known := turn(1); known <= 8; known++ {
				if tag.Value == uint16(known) || tag.Value == uint32(known) {
					t = known
				}
			}
			return imagemeta.ErrStopWalking
		},
	})
	return t
}

func (t turn) transposes() bool { return t >= 5 }

func (t turn) apply(p Picture) Picture {
	if t == 1 {
		return p
	}
	mirrorX, mirrorY := t == 2 || t == 3 || t == 7 || t == 8, t == 3 || t == 4 || t == 6 || t == 7
	out := newPicture(p.Size)
	if t.transposes() {
		out.Height, out.Width = p.Width, p.Height
	}
	for y := range out.Height {
		for x := range out.Width {
			fromX, fromY := x, y
			if t.transposes() {
				fromX, fromY = y, x
			}
			if mirrorX {
				fromX = p.Width - 1 - fromX
			}
			if mirrorY {
				fromY = p.Height - 1 - fromY
			}
			copy(out.Pixels[(y*out.Width+x)*p.Channels:][:p.Channels], p.Pixels[(fromY*p.Width+fromX)*p.Channels:])
		}
	}
	return out
}
