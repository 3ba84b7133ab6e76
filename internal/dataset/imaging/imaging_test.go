package imaging

import (
	"bytes"
	"encoding/binary"
	"fmt"
	"hash/crc32"
	"image"
	"image/color"
	"image/draw"
	"image/png"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"handoff/internal/dataset/augment"
	"handoff/internal/format/npy"
)

// tools/pytorch/record_images.py wrote the files in testdata.

func recorded(t *testing.T, archive string) map[string]Picture {
	t.Helper()
	a, err := npy.OpenArchive(filepath.Join("testdata", archive))
	if err != nil {
		t.Fatal(err)
	}
	defer a.Close()
	pictures := map[string]Picture{}
	for _, name := range a.Names() {
		array, err := a.Read(name)
		if err != nil {
			t.Fatal(err)
		}
		height, width := array.Shape[0], array.Shape[1]
		pictures[name] = Picture{Size{height, width, array.Len() / height / width}, array.Raw()}
	}
	return pictures
}

func fixture(t testing.TB, name string) []byte {
	t.Helper()
	file, err := os.ReadFile(filepath.Join("testdata", name))
	if err != nil {
		t.Fatal(err)
	}
	return file
}

func TestDecodeShowsWhatPillowShows(t *testing.T) {
	shown := recorded(t, "shown.npz")
	if len(shown) != 20 {
		t.Fatalf("%d recorded images, want 20", len(shown))
	}
	for name, want := range shown {
		file := fixture(t, name)
		got, err := Decode(file, nil)
		facts, _ := Inspect(file)
		height, width := facts.Height, facts.Width
		if got = got.withChannels(3); err != nil || got.Size != want.Size || height != want.Height || width != want.Width {
			t.Fatalf("%s: got %v, inspected %d x %d, %v; want %v", name, got.Size, height, width, err, want.Size)
		}
		// Blending rounds, and lossy decoders differ in their arithmetic.
		tolerance := 1
		if strings.HasSuffix(name, ".jpg") || strings.HasPrefix(name, "lossy") {
			tolerance = 6
		}
		for i, v := range got.Pixels {
			if difference := int(v) - int(want.Pixels[i]); max(difference, -difference) > tolerance {
				t.Errorf("%s: byte %d is %d, want %d", name, i, v, want.Pixels[i])
				break
			}
		}
	}
}

func TestFitEqualsTorchvision(t *testing.T) {
	pictures := recorded(t, "resized.npz")
	for _, name := range []string{"wide", "tall", "grey"} {
		for _, side := range []int{5, 12, 19, 27} {
			want := pictures[fmt.Sprintf("%s-%d", name, side)]
			if got := pictures[name].Fit(want.Size, Size{}); len(got.Pixels) == 0 || !bytes.Equal(got.Pixels, want.Pixels) {
				t.Errorf("%s at %d differs", name, side)
			}
		}
	}
}

func TestTwoCutsEqualTorchvisionsOne(t *testing.T) {
	pictures, moved := recorded(t, "cropped.npz"), 0
	noise := pictures["noise"]
	delete(pictures, "noise")
	for name, want := range pictures {
		var length, resize, crop int
		if _, err := fmt.Sscanf(name, "%d-%d-%d", &length, &resize, &crop); err != nil {
			t.Fatal(err)
		}
		p := noise.cut(0, 0, noise.Height, length)
		if strings.HasSuffix(name, "tall") {
			p = turn(5).apply(p)
		}
		size, view, margin := Size{resize, resize, 1}, Size{crop, crop, 1}, augment.Margin(resize, crop)
		isRight := func(view Size) bool {
			return bytes.Equal(p.Fit(size, view).cut(margin, margin, want.Height, want.Width).Pixels, want.Pixels)
		}
		if !isRight(view) || isRight(Size{}) == p.NeedsView(size, view) {
			t.Errorf("%s: right with the view: %v, without: %v; it needs one: %v", name, isRight(view), isRight(Size{}), p.NeedsView(size, view))
		}
		if p.NeedsView(size, view) {
			moved++
		}
	}
	if moved == 0 || moved == len(pictures) {
		t.Errorf("the view moves %d of %d pictures", moved, len(pictures))
	}
}

// cut is for grey pictures.
func (p Picture) cut(top, left, height, width int) Picture {
	out := Picture{Size: Size{height, width, 1}}
	for y := range height {
		out.Pixels = append(out.Pixels, p.Pixels[(top+y)*p.Width+left:][:width]...)
	}
	return out
}

func TestEXIFWithTheJPEGPrefixInAWebP(t *testing.T) {
	file := fixture(t, "turned.webp")
	chunk := bytes.LastIndex(file, []byte("EXIF"))
	file = slices.Insert(file, chunk+8, []byte("Exif\x00\x00")...)
	for _, length := range [][]byte{file[4:], file[chunk+4:]} {
		binary.LittleEndian.PutUint32(length, binary.LittleEndian.Uint32(length)+6)
	}
	if got := orientation("webp", file); got != 8 {
		t.Errorf("the orientation is %d, want 8", got)
	}
}

func TestRangeOfSixteenBits(t *testing.T) {
	values, want := []uint16{0, 1000, 1016, 3048, 5095, 60000}, []uint8{0, 0, 1, 128, 255, 255}
	bounds := image.Rect(0, 0, len(values), 1)
	for _, img := range []draw.Image{image.NewGray16(bounds), image.NewRGBA64(bounds)} {
		for x, v := range values {
			img.Set(x, 0, color.Gray16{Y: v})
		}
		var file bytes.Buffer
		if err := png.Encode(&file, img); err != nil {
			t.Fatal(err)
		}
		got, err := Decode(file.Bytes(), &Range{Black: 1000, White: 5095})
		facts, _ := Inspect(file.Bytes())
		low, high, _ := Extent(file.Bytes())
		if err != nil || !bytes.Equal(got.withChannels(1).Pixels, want) || !facts.Deep || low != 0 || high != 60000 {
			t.Errorf("%T: got %v (%v), %+v, and values from %d to %d", img, got.Pixels, err, facts, low, high)
		}
	}
	for _, name := range []string{"alpha.png", "16-bit.png"} {
		plain, _ := Decode(fixture(t, name), nil)
		if got, err := Decode(fixture(t, name), &Range{White: 65535}); err != nil || !bytes.Equal(got.Pixels, plain.Pixels) {
			t.Errorf("the whole range changes %s (%v)", name, err)
		}
	}
}

func TestInspectRefuses(t *testing.T) {
	huge := fixture(t, "alpha.png")
	binary.BigEndian.PutUint32(huge[16:], 20_000)
	binary.BigEndian.PutUint32(huge[20:], 20_000)
	binary.BigEndian.PutUint32(huge[29:], crc32.ChecksumIEEE(huge[12:29]))
	cut := func(name string) []byte { return fixture(t, name)[:len(fixture(t, name))-10] }
	for _, c := range []struct {
		file []byte
		want string
	}{
		{nil, "empty"}, {[]byte("<html>"), "not a JPEG"}, {huge, "20000 x 20000 pixels is past the limit"},
		{cut("plain.jpg"), "truncated"}, {cut("alpha.png"), "truncated"}, {cut("lossy.webp"), "truncated"},
	} {
		if _, err := Inspect(c.file); err == nil || !strings.Contains(err.Error(), c.want) {
			t.Errorf("got %v, want %q", err, c.want)
		}
	}
}

func FuzzDecode(f *testing.F) {
	for _, name := range []string{"turned.jpg", "cmyk.jpg", "orientation-5.png", "16-bit.png", "turned.webp", "lossy-alpha.webp"} {
		f.Add(fixture(f, name))
	}
	f.Fuzz(func(t *testing.T, file []byte) {
		if config, _, _ := decodeConfig(file); config.Height*config.Width > 1<<18 {
			t.Skip("large images only slow the search")
		}
		facts, refusal := Inspect(file)
		p, err := Decode(file, &Range{White: 4095})
		if err != nil {
			return
		}
		if refusal != nil || len(p.Pixels) != p.Len() || p.Height > facts.Height || p.Width > facts.Width {
			t.Fatalf("decoded %v, and inspected %+v (%v)", p.Size, facts, refusal)
		}
		if size := (Size{8, 8, 3}); len(p.Fit(size, Size{7, 7, 3}).Pixels) != size.Len() {
			t.Errorf("%v does not fit", p.Size)
		}
	})
}
