package imaging

import (
	"bytes"
	"encoding/binary"
	"fmt"
	"hash/crc32"
	"os"
	"path/filepath"
	"strings"
	"testing"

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
		got, err := Decode(file)
		height, width, _ := Inspect(file)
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
			if got := pictures[name].Fit(want.Size); len(got.Pixels) == 0 || !bytes.Equal(got.Pixels, want.Pixels) {
				t.Errorf("%s at %d differs", name, side)
			}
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
		if _, err := Decode(c.file); err == nil || !strings.Contains(err.Error(), c.want) {
			t.Errorf("got %v, want %q", err, c.want)
		}
	}
}

func FuzzOrientation(f *testing.F) {
	for _, name := range []string{"turned.jpg", "orientation-5.png", "turned.webp"} {
		f.Add(fixture(f, name))
	}
	f.Fuzz(func(t *testing.T, file []byte) {
		if got := orientation(file); got < 1 || got > 8 {
			t.Errorf("orientation %d", got)
		}
		if height, width, err := Inspect(file); err == nil && (height*width <= 0 || height*width > MaxPixels) {
			t.Errorf("accepted %d x %d", height, width)
		}
	})
}
