package imaging

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"image"
	_ "image/gif" // the decoders register themselves
	_ "image/jpeg"
	_ "image/png"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"

	_ "golang.org/x/image/bmp" // as above
	_ "golang.org/x/image/tiff"
	_ "golang.org/x/image/webp"
)

// The limits on one image.
const (
	MaxPixels    = 100_000_000
	MaxFileBytes = 1 << 29
)

// HasImageExtension reports whether a file's name says that it is an image. Its content alone
// decides how it is decoded.
func HasImageExtension(name string) bool {
	known := []string{".jpg", ".jpeg", ".jpe", ".jfif", ".png", ".webp", ".bmp", ".gif", ".tif", ".tiff"}
	return slices.Contains(known, strings.ToLower(filepath.Ext(name)))
}

// ReadFile returns the bytes of an image file. Its errors leave out the path.
func ReadFile(path string) ([]byte, error) {
	info, err := os.Stat(path)
	switch {
	case err != nil:
		return nil, errors.Unwrap(err)
	case !info.Mode().IsRegular():
		return nil, errors.New("not a regular file")
	case info.Size() > MaxFileBytes:
		return nil, fmt.Errorf("its %d bytes are past the limit of %d", info.Size(), MaxFileBytes)
	}
	data, err := os.ReadFile(path)
	if err != nil {
		return nil, errors.Unwrap(err)
	}
	return data, nil
}

// Inspect returns the upright height and width of an image file, without decoding its pixels.
// It refuses a file that is too large, or that plainly lacks its end.
func Inspect(file []byte) (height, width int, err error) {
	config, format, err := image.DecodeConfig(bytes.NewReader(file))
	switch {
	case len(file) == 0:
		return 0, 0, errors.New("the file is empty")
	case errors.Is(err, image.ErrFormat):
		return 0, 0, errors.New("not a JPEG, PNG, WebP, BMP, GIF or TIFF image")
	case errors.Is(err, io.ErrUnexpectedEOF), errors.Is(err, io.EOF):
		return 0, 0, errTruncated
	case err != nil:
		return 0, 0, err
	case config.Width <= 0 || config.Height <= 0:
		return 0, 0, errors.New("the image has no pixels")
	case config.Width > MaxPixels/config.Height:
		return 0, 0, fmt.Errorf("%d x %d pixels is past the limit of %d", config.Width, config.Height, MaxPixels)
	case lacksEnd(format, file):
		return 0, 0, errTruncated
	case orientation(file).transposes():
		return config.Width, config.Height, nil
	}
	return config.Height, config.Width, nil
}

var errTruncated = errors.New("the file is truncated")

func lacksEnd(format string, file []byte) bool {
	switch format {
	case "jpeg":
		_, scans := jpegHeader(file)
		return !bytes.Contains(scans, []byte{0xff, 0xd9})
	case "png":
		return bytes.LastIndex(file, []byte("IEND")) < 0
	case "webp":
		return int(binary.LittleEndian.Uint32(file[4:])) > len(file)-8
	}
	return false
}

// Decode decodes an image file, and turns it upright as its EXIF data says.
func Decode(file []byte) (Picture, error) {
	if _, _, err := Inspect(file); err != nil {
		return Picture{}, err
	}
	img, format, err := image.Decode(bytes.NewReader(file))
	if err != nil {
		return Picture{}, err
	}
	if format == "webp" {
		widenRange(img)
	}
	if img.Bounds().Empty() {
		return Picture{}, errors.New("the image has no pixels")
	}
	return orientation(file).apply(fromImage(img)), nil
}
