package source

import (
	"bytes"
	"fmt"
	"image"
	"image/color"
	"image/png"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"handoff/internal/dataset"
	"handoff/internal/dataset/datatest"
	"handoff/internal/dataset/imaging"
	"handoff/internal/fault"
	"handoff/internal/jobs/job"
)

// deepFolder has one 16-bit image of these values in each class, of train and of test.
func deepFolder(t *testing.T, values ...uint16) string {
	img, dir := image.NewGray16(image.Rect(0, 0, len(values), 1)), t.TempDir()
	for x, v := range values {
		img.SetGray16(x, 0, color.Gray16{Y: v})
	}
	var file bytes.Buffer
	must(0, png.Encode(&file, img))(t)
	for _, class := range []string{"train/a", "train/b", "test/a"} {
		datatest.Write(t, filepath.Join(dir, class, "0.png"), file.Bytes())
	}
	return dir
}

func TestPixelRange(t *testing.T) {
	const settings = "source: folder, holdout: 0, channels: 1, path: %q"
	dir := deepFolder(t, 0, 2000, 2080, 4095)
	if got := fmt.Sprint(open(t, settings, dir).Warnings); !strings.Contains(got, "only 16 of 256") || !strings.Contains(got, "[0, 4095]") {
		t.Errorf("12 bits in 16 give the warnings %s", got)
	}
	if got := open(t, settings, deepFolder(t, 0, 60000)).Warnings; len(got) > 0 {
		t.Errorf("all 16 bits give the warnings %q", got)
	}
	src := open(t, settings+", pixel_range: 4095", dir)
	d, want := load(t, src, 0), []uint8{0, 125, 130, 255}
	if got := d.examples(t, d.Test.Rows).Pixels; !bytes.Equal(got, want) || len(src.Warnings) > 0 {
		t.Errorf("got the pixels %v and the warnings %q", got, src.Warnings)
	}
	if got := must(rawInputs(t, d, filepath.Join(dir, "test")))(t).Pixels; !bytes.Equal(got, want) {
		t.Errorf("predict would see %v", got)
	}

	scans := newArrays([]int{1, 2}, []float32{-2000, 0, 5, 3000}, []float32{-490, 20}).folder(t)
	d = load(t, open(t, "source: npy, holdout: 0, path: %q, pixel_range: [-1000, 20]", scans), 0)
	if got := d.examples(t, d.Test.Rows).Pixels; !bytes.Equal(got, []uint8{128, 255}) {
		t.Errorf("an array gives the pixels %v", got)
	}
	refuses(t, "pixel_range: must be the value for black", settings+", pixel_range: [4095, 0]", dir)
	refuses(t, "more than 8 bits", settings+", pixel_range: 4095", datatest.Folder(t, 2, 1, 1, 8))
}

func TestViewEntersAKeyOnlyWhereItMovesAnImage(t *testing.T) {
	dir := t.TempDir()
	for _, class := range []string{"train/a", "train/b", "test/a"} {
		datatest.Image(t, filepath.Join(dir, class, "0.png"), datatest.Picture(imaging.Size{Height: 48, Width: 49, Channels: 3}, 0, 0))
	}
	const settings = "source: folder, holdout: 0, path: %q, center_crop: 0.875, image_size: %d"
	for _, size := range []int{224, 28} {
		if view := open(t, settings, dir, size).contents.parts[0].prepare.View; view != (imaging.Size{}) {
			t.Errorf("at %d pixels the spec has the view %v", size, view)
		}
	}
	// torchvision's crop of 42 begins at round(3.5) = 4 of the 49 columns, and ours at 3 of the stored 48.
	d := load(t, open(t, settings, dir, 42), 0)
	got, original := d.examples(t, d.Test.Rows).Pixels, datatest.Picture(imaging.Size{Height: 48, Width: 49, Channels: 3}, 0, 0).Pixels
	if !bytes.Equal(got[3*3:45*3], original[4*3:46*3]) || !bytes.Equal(must(rawInputs(t, d, filepath.Join(dir, "test")))(t).Pixels, got) {
		t.Error("evaluation or predict sees other columns than torchvision's")
	}
}

func TestImagesTooLargeToStoreAreRefusedWhilePlanning(t *testing.T) {
	dir := datatest.Folder(t, 2, 1, 1, 8)
	open(t, "source: folder, path: %q, holdout: 0, image_size: 4096", dir)
	refuses(t, "16384 x 16384 x 3; the limits are 64 MiB", "source: folder, path: %q, image_size: 4096, center_crop: 0.25", dir)
}

func TestFlatValFolder(t *testing.T) {
	const settings = "source: folder, holdout: 0, path: %q"
	build := func(val ...string) string {
		dir := filepath.Join(t.TempDir(), "ILSVRC", "Data", "CLS-LOC")
		for row, name := range append([]string{"train/n01/a.png", "train/n02/a.png", "test/images/t.png"}, val...) {
			datatest.Image(t, filepath.Join(dir, name), picture(row))
		}
		return dir
	}
	want := keys(open(t, settings, build("val/n02/v1.png", "val/n01/v2.png", "val/n02/v3.png")), 0, dataset.Examples)

	dir := build("val/v1.png", "val/v2.png", "val/v3.png")
	refuses(t, filepath.Join(dir, "val")+"/CLASS/IMAGE; or, for ImageNet's val folder, put LOC_val_solution.csv", settings, dir)
	solution, lines := filepath.Join(dir, "../../../LOC_val_solution.csv"), "ImageId,PredictionString\r\nv3,n02 1 2 3 4\r\nv2,n01 5 6 7 8 n01 1 1 2 2\r\n"
	datatest.Write(t, solution, []byte(lines))
	refuses(t, "has no line for "+filepath.Join(dir, "val/v1.png"), settings, dir)
	datatest.Write(t, solution, []byte(lines+"v1,n02 0 0 9 9\r\n"))

	tiny := build("val/images/v1.png", "val/images/v2.png", "val/images/v3.png")
	datatest.Write(t, filepath.Join(tiny, "val/val_annotations.txt"), []byte("v1.png\tn02\t0\nv2.png\tn01\t0\nv3.png\tn02\t0\n"))
	for _, path := range []string{dir, tiny} {
		if src := open(t, settings, path); keys(src, 0, dataset.Examples) != want || len(src.Warnings) > 0 {
			t.Errorf("%s gives other jobs than the same images in folders, or the warnings %q", path, src.Warnings)
		}
	}
}

func TestOtherContentIsNeverPackedUnderAKey(t *testing.T) {
	photos, cifar := datatest.Folder(t, 2, 1, 1, 8), datatest.CIFAR10(t, 50, 10)
	features, mnist := newArrays([]int{1}, []float64{1, 2}, []float64{3}).folder(t), datatest.MNIST(t, 20, 10)
	idx, vectors := must(filepath.Glob(filepath.Join(mnist, "t10k-images*")))(t)[0], write(t, "glove.txt", "a 1 2\nb 3 4")
	texts := write(t, "all.csv", "text,label\n"+strings.Repeat("a,0\nb,1\n", 10))
	for _, c := range [][2]string{
		{filepath.Join(features, "train_x.npy"), fmt.Sprintf("source: npy, path: %q", features)},
		{filepath.Join(cifar, "data_batch_3.bin"), fmt.Sprintf("source: cifar10, path: %q", cifar)},
		{idx, fmt.Sprintf("source: mnist, path: %q", mnist)},
		{vectors, fmt.Sprintf("source: csv, text: text, path: %q, glove: %q", texts, vectors)},
		{must(filepath.Glob(filepath.Join(photos, "val/*/*")))(t)[0], fmt.Sprintf("source: folder, path: %q", photos)},
	} {
		var b job.Builder
		open(t, "%s, holdout: 0", c[1]).Plan(&b, 0)
		content := slices.Clone(must(os.ReadFile(c[0]))(t))
		content[len(content)-1] ^= 1
		datatest.Write(t, c[0], content)
		if _, err := datatest.Run(t, b.Graph()); !fault.IsInput(err) || !strings.Contains(err.Error(), "changed while") {
			t.Errorf("%s: got %v", c[1], err)
		}
	}
}
