package figure

import (
	"bytes"
	"encoding/binary"
	"hash/crc32"
	"image"
	"io"
	"math"
	"sync"

	"github.com/klauspost/compress/zlib"
	"gonum.org/v1/plot/font"
	"gonum.org/v1/plot/vg"
	"gonum.org/v1/plot/vg/vgimg"
)

const pngDPI = 240

// pngCanvas draws text as outlines, so that it can come from any font.
type pngCanvas struct {
	*vgimg.Canvas
	text *lettering
}

func newPNG(width, height vg.Length, text *lettering) pngCanvas {
	return pngCanvas{vgimg.NewWith(vgimg.UseWH(width, height), vgimg.UseDPI(pngDPI)), text}
}

// FillString implements vg.Canvas.
func (c pngCanvas) FillString(face font.Face, at vg.Point, label string) {
	c.text.fill(c, face.Font.Size, at, label)
}

// compressors holds *zlib.Writer, whose tables are larger than a figure's file.
var compressors = sync.Pool{New: func() any {
	w, _ := zlib.NewWriterLevel(nil, zlib.BestSpeed) // the level is valid
	return w
}}

// WriteTo implements io.WriterTo. Package image/png tries five filters on each row, which takes longer than
// all else in a report and gains nothing on flat colours. Nor can it record the resolution, which gives the
// figure its size on a page.
func (c pngCanvas) WriteTo(w io.Writer) (int64, error) {
	const truecolour, perMetre, inchesPerMetre = 2, 1, 1 / 0.0254
	picture := c.Image().(*image.RGBA) // opaque, as its ground is white
	size := picture.Rect.Size()
	var pixels bytes.Buffer
	compressor := compressors.Get().(*zlib.Writer)
	defer compressors.Put(compressor)
	compressor.Reset(&pixels)
	line := make([]byte, 1+3*size.X+1) // no filter, the pixels, and room for the last one's alpha
	for y := range size.Y {
		row := picture.Pix[y*picture.Stride:]
		for x := range size.X {
			*(*[4]byte)(line[1+3*x:]) = [4]byte(row[4*x:])
		}
		_, _ = compressor.Write(line[:len(line)-1]) // a buffer never fails
	}
	_ = compressor.Close()

	file := bytes.NewBufferString("\x89PNG\r\n\x1a\n")
	chunk := func(kind string, data []byte) {
		body := append([]byte(kind), data...)
		file.Write(binary.BigEndian.AppendUint32(nil, uint32(len(data))))
		file.Write(binary.BigEndian.AppendUint32(body, crc32.ChecksumIEEE(body)))
	}
	pair := func(x, y int) []byte {
		return binary.BigEndian.AppendUint32(binary.BigEndian.AppendUint32(nil, uint32(x)), uint32(y))
	}
	density := int(math.Round(pngDPI * inchesPerMetre))
	chunk("IHDR", append(pair(size.X, size.Y), 8, truecolour, 0, 0, 0))
	chunk("pHYs", append(pair(density, density), perMetre))
	chunk("IDAT", pixels.Bytes())
	chunk("IEND", nil)
	return file.WriteTo(w)
}
