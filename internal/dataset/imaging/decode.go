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
	maxPixels    = 100_000_000
	maxFileBytes = 1 << 29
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
	case info.Size() > maxFileBytes:
		return nil, fmt.Errorf("its %d bytes are past the limit of %d", info.Size(), maxFileBytes)
	}
	data, err := os.ReadFile(path)
	if err != nil {
		return nil, errors.Unwrap(err)
	}
	return data, nil
}

// Facts is what an image file says of itself.
type Facts struct {
	Height, Width int  // when it is upright
	Deep          bool // it has 16 bits to a sample
}

// Inspect checks an image file, as a rule without decoding its pixels.
func Inspect(file []byte) (Facts, error) {
	config, format, err := decodeConfig(file)
	if err == nil && mayBeCut(format, file) {
		_, _, err = decode(file)
	}
	if orientation(format, file).transposes() {
		config.Height, config.Width = config.Width, config.Height
	}
	return Facts{config.Height, config.Width, isDeep(config.ColorModel)}, err
}

// mayBeCut picks the few files that are worth decoding while planning, because they end unusually.
func mayBeCut(format string, file []byte) bool {
	if format == "webp" {
		return int(binary.LittleEndian.Uint32(file[4:])) > len(file)-8
	}
	return !bytes.HasSuffix(file, []byte(map[string]string{"jpeg": "\xff\xd9", "png": "IEND\xae\x42\x60\x82"}[format]))
}

// decodeConfig refuses an image that is too large before anything is allocated for it.
func decodeConfig(file []byte) (image.Config, string, error) {
	config, format, err := image.DecodeConfig(bytes.NewReader(file))
	switch {
	case len(file) == 0:
		err = errors.New("the file is empty")
	case errors.Is(err, image.ErrFormat):
		err = errors.New("not a JPEG, PNG, WebP, BMP, GIF or TIFF image")
	case err != nil:
		err = damaged(err)
	case config.Width <= 0 || config.Height <= 0:
		err = errNoPixels
	case config.Width > maxPixels/config.Height:
		err = fmt.Errorf("%d x %d pixels is past the limit of %d", config.Width, config.Height, maxPixels)
	}
	return config, format, err
}

var errNoPixels = errors.New("the image has no pixels")

func damaged(err error) error {
	return fmt.Errorf("the file is truncated, damaged or of a rare kind: %w", err)
}

func decode(file []byte) (image.Image, string, error) {
	if _, _, err := decodeConfig(file); err != nil {
		return nil, "", err
	}
	img, format, err := image.Decode(bytes.NewReader(file))
	if err != nil {
		return nil, "", damaged(err)
	}
	if img.Bounds().Empty() {
		return nil, "", errNoPixels
	}
	return img, format, nil
}

// Decode decodes an image file, and turns it upright as its EXIF data says. Without a range, an
// image of 16 bits is taken to use them all.
func Decode(file []byte, used *Range) (Picture, error) {
	img, format, err := decode(file)
	if err != nil {
		return Picture{}, err
	}
	if format == "webp" {
		widenRange(img)
	}
	if used != nil {
		used.stretch(img)
	}
	return orientation(format, file).apply(fromImage(img)), nil
}
