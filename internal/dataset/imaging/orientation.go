package imaging

import (
	"bytes"
	"encoding/binary"
)

// turn is an EXIF orientation, from 1 (upright) to 8.
type turn uint16

const exifPrefix = "Exif\x00\x00"

// orientation reads the EXIF orientation of a JPEG, PNG or WebP file. Damaged EXIF means upright.
func orientation(file []byte) turn {
	var exif []byte
	switch {
	case bytes.HasPrefix(file, []byte{0xff, 0xd8}):
		exif, _ = jpegHeader(file)
	case bytes.HasPrefix(file, []byte("\x89PNG")):
		exif = pngExif(file)
	case bytes.HasPrefix(file, []byte("RIFF")):
		exif = webpExif(file)
	}
	return exifOrientation(bytes.TrimPrefix(exif, []byte(exifPrefix)))
}

// jpegHeader walks the segments before the first scan. It returns the EXIF one, and what follows
// them, so that a thumbnail's markers are not taken for the image's.
func jpegHeader(file []byte) (exif, rest []byte) {
	const app1, startOfScan = 0xe1, 0xda
	rest = file[2:]
	for len(rest) >= 4 && rest[0] == 0xff && rest[1] != startOfScan && rest[1] != 0xff {
		end := 2 + int(binary.BigEndian.Uint16(rest[2:]))
		if end < 4 || end > len(rest) {
			break
		}
		if exif == nil && rest[1] == app1 && bytes.HasPrefix(rest[4:end], []byte(exifPrefix)) {
			exif = rest[4:end]
		}
		rest = rest[end:]
	}
	return exif, rest
}

func pngExif(file []byte) []byte {
	for at := 8; at+8 <= len(file); {
		if string(file[at+4:at+8]) == "eXIf" {
			return file[at+8:]
		}
		at += 12 + int(binary.BigEndian.Uint32(file[at:]))
	}
	return nil
}

func webpExif(file []byte) []byte {
	for at := 12; at+8 <= len(file); {
		if string(file[at:at+4]) == "EXIF" {
			return file[at+8:]
		}
		size := int(binary.LittleEndian.Uint32(file[at+4:]))
		at += 8 + size + size%2
	}
	return nil
}

func exifOrientation(tiff []byte) turn {
	const orientationTag, entryBytes = 0x0112, 12
	if len(tiff) < 8 {
		return 1
	}
	var order binary.ByteOrder = binary.BigEndian
	if tiff[0] == 'I' {
		order = binary.LittleEndian
	}
	directory := int(order.Uint32(tiff[4:]))
	if directory+2 > len(tiff) {
		return 1
	}
	entries := tiff[directory+2:]
	for i := range min(int(order.Uint16(tiff[directory:])), len(entries)/entryBytes) {
		entry := entries[i*entryBytes:]
		if t := turn(order.Uint16(entry[8:])); order.Uint16(entry) == orientationTag && t >= 1 && t <= 8 {
			return t
		}
	}
	return 1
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
