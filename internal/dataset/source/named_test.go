package source

import (
	"archive/tar"
	"bytes"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"handoff/internal/dataset"
	"handoff/internal/dataset/datatest"
	"handoff/internal/jobs/job"
)

func TestNamedSetsGiveTheirPixelsAndLabels(t *testing.T) {
	const train, test = 400, 30 // more than one run of records
	for name, path := range map[string]string{
		"mnist":    datatest.MNIST(t, train, test),
		"cifar10":  datatest.CIFAR10(t, train, test),
		"cifar100": datatest.CIFAR100(t, train, test),
	} {
		data := load(t, open(t, "source: %s, path: %q, holdout: 20", name, path), 0)
		if data.Train.Len() != train-20 || data.Holdout.Len() != 20 || data.Test.Len() != test || data.Test.Rows[0] != train {
			t.Fatalf("%s: wrong splits: %+v", name, data.Data)
		}
		size, classes := namedSets()[name].layout.Size, len(data.Info.Classes)
		for _, split := range data.Splits() {
			pixels := data.examples(t, split.Rows).Pixels
			for i, row := range split.Rows {
				class := int(row) % train % classes
				if int(split.Labels[i]) != class || !bytes.Equal(pixels[i*size.Len():][:size.Len()], datatest.Picture(size, class, int(row)).Pixels) {
					t.Fatalf("%s: row %d is wrong", name, row)
				}
			}
		}
	}
}

func unzipped(t testing.TB, path string) (content []byte) {
	t.Helper()
	err := withUnzipped(path, func(r io.Reader) (err error) {
		content, err = io.ReadAll(r)
		return err
	})
	return must(content, err)(t)
}

// archive packs a folder as .tar.gz, with the files in reverse order.
func archive(t *testing.T, dir string) []byte {
	t.Helper()
	var out bytes.Buffer
	w := tar.NewWriter(&out)
	for _, entry := range slices.Backward(must(os.ReadDir(dir))(t)) {
		content := must(os.ReadFile(filepath.Join(dir, entry.Name())))(t)
		must(0, w.WriteHeader(&tar.Header{Name: filepath.Base(dir) + "/" + entry.Name(), Size: int64(len(content))}))(t)
		must(w.Write(content))(t)
	}
	must(0, w.Close())(t)
	return datatest.Gzip(t, out.Bytes())
}

func TestPackagingChangesNoKey(t *testing.T) {
	zipped, plain := datatest.MNIST(t, 20, 10), t.TempDir()
	for _, entry := range must(os.ReadDir(zipped))(t) {
		datatest.Write(t, filepath.Join(plain, "MNIST", "raw", strings.TrimSuffix(entry.Name(), ".gz")), unzipped(t, filepath.Join(zipped, entry.Name())))
	}
	a := open(t, "source: mnist, path: %q", zipped)
	b := open(t, "source: mnist, path: %q, holdout: 0.1, holdout_from: train, train_size: 18, image_size: 28, label_noise: {first: 0},"+
		"long_tail: {first: 10}, corrupt: test, calibration: 0, normalize: {mean: 0.1307, std: 0.3081}", plain)
	if keys(a, 0, dataset.Examples) != keys(b, 0, dataset.Examples) {
		t.Error("unzipping the files or spelling out defaults changed a key")
	}

	folder := datatest.CIFAR10(t, 20, 10)
	packed := write(t, "cifar-10-binary.tar.gz", archive(t, folder))
	want := open(t, "source: cifar10, path: %q", folder)
	for _, path := range []string{packed, filepath.Dir(packed), filepath.Dir(folder)} {
		got := open(t, "source: cifar10, path: %q", path)
		rows := []int32{0, 5, 19, 29}
		if keys(got, 0, dataset.Examples) != keys(want, 0, dataset.Examples) ||
			!bytes.Equal(load(t, got, 0).examples(t, rows).Pixels, load(t, want, 0).examples(t, rows).Pixels) {
			t.Errorf("%s differs from the folder", path)
		}
	}
}

func TestSeedsShareTheShards(t *testing.T) {
	src := open(t, "source: mnist, path: %q", datatest.MNIST(t, 20, 10))
	var b job.Builder
	for seed := range int64(3) {
		src.Plan(&b, seed)
	}
	if g := b.Graph(); len(g.Uploads) != 3 || len(g.Nodes) != 2+3 {
		t.Errorf("got %d uploads and %d jobs, want 3, and 2 prepare jobs with 3 splits", len(g.Uploads), len(g.Nodes))
	}
}

func TestDamagedNamedSets(t *testing.T) {
	const images, labels = "train-images-idx3-ubyte.gz", "train-labels-idx1-ubyte.gz"
	cut := func(n int) func([]byte) []byte { return func(b []byte) []byte { return b[:len(b)-n] } }
	set := func(at int, v byte) func([]byte) []byte {
		return func(b []byte) []byte { return slices.Replace(b, at, at+1, v) }
	}
	for _, c := range []struct {
		source, file, want string
		damage             func([]byte) []byte
	}{
		{"mnist", images, "truncated: it ends inside row 19", cut(1)},
		{"mnist", images, "promises 20 rows, and it holds 19", cut(28 * 28)},
		{"mnist", images, "truncated or damaged", func(b []byte) []byte { return cut(4)(datatest.Gzip(t, b)) }},
		{"mnist", images, "not an IDX file of images", set(3, 1)},
		{"mnist", labels, "has 20 images, and", func(b []byte) []byte { return set(7, 19)(cut(1)(b)) }},
		{"mnist", labels, "label 10 of row 1 is out of range", set(9, 10)},
		{"cifar10", "data_batch_3.bin", "truncated: it ends inside row 3", cut(5)},
		{"cifar10", "data_batch_3.bin", "data_batch_3.bin has 3", cut(3073)},
		{"cifar10", "test_batch.bin", "label 200 of row 0 is out of range", set(0, 200)},
	} {
		dir := map[string]func(testing.TB, int, int) string{"mnist": datatest.MNIST, "cifar10": datatest.CIFAR10}[c.source](t, 20, 10)
		path := filepath.Join(dir, c.file)
		datatest.Write(t, path, c.damage(unzipped(t, path)))
		refuses(t, c.want, "source: %s, path: %q", c.source, dir)
	}
	folder := datatest.CIFAR10(t, 20, 10)
	refuses(t, "truncated", "source: cifar10, path: %q", write(t, "c.tar.gz", cut(100)(archive(t, folder))))
	refuses(t, "has no train.bin", "source: cifar100, path: %q", folder)
	refuses(t, "held-out set of 20 rows is too large", "source: cifar10, path: %q, holdout: 20", folder)
}

func TestAbsentNamedSetSaysWhatToDownload(t *testing.T) {
	dir := filepath.Join(t.TempDir(), "cifar")
	for _, want := range []string{"404", "https://www.cs.toronto.edu/~kriz/cifar-100-binary.tar.gz", dir} {
		refuses(t, want, "source: cifar100, path: %q", dir)
	}
	if exists(dir) {
		t.Error("a failed download left a folder")
	}
	refuses(t, "t10k-labels-idx1-ubyte.gz\ninto that folder", "source: mnist")
}

func TestAbsentDataCanBePlanned(t *testing.T) {
	o := options(t)
	o.AllowAbsent = true
	for settings, kind := range map[string]dataset.Kind{
		"source: cifar100, holdout: 5000, label_noise: {classes: [apple, 3]}":                         dataset.Image,
		"source: cifar10, votes_file: /absent/h.npy, holdout_from: test, borrow_test: 0.5":            dataset.Image,
		"source: folder, path: /absent, noisy_labels: /absent/n.npy, long_tail: {classes: [151-268]}": dataset.Image,
		"source: chexpert, path: /absent":                                                             dataset.Image,
		"source: csv, path: /absent.csv, text: tweet, group: dialect, test_size: 0.3":                 dataset.Tokens,
		"source: csv, path: /absent.csv":                                                              dataset.Features,
		"source: labels, path: /absent.npy":                                                           dataset.None,
	} {
		src := must(openWith(t, o, "%s", settings))(t)
		var b job.Builder
		src.Plan(&b, 0)
		if !src.Info.Placeholder || src.Info.Input.Kind != kind || len(b.Graph().Nodes) == 0 || len(src.Warnings) == 0 {
			t.Errorf("%s: got %+v", settings, src.Info.Input)
		}
	}
	refuses(t, "path: /absent does not exist", "source: folder, path: /absent")
}

func TestFilesThatChangeAreNotPacked(t *testing.T) {
	dir := datatest.CIFAR100(t, 20, 10)
	var b job.Builder
	open(t, "source: cifar100, path: %q", dir).Plan(&b, 0)
	must(0, os.Truncate(filepath.Join(dir, "train.bin"), 3074))(t)
	if _, err := datatest.Run(t, b.Graph()); err == nil || !strings.Contains(err.Error(), "changed while") {
		t.Errorf("got %v", err)
	}
}

func TestSettingsMustSuitTheSource(t *testing.T) {
	refuses(t, "source: is required", "holdout: 5")
	refuses(t, "does not apply to source glyphs", "source: glyphs, text: tweet")
	refuses(t, "path: is required", "source: folder")
	refuses(t, "are for images", "source: gaussians, image_size: 8")
	refuses(t, "one for each of the images' 1 channels", "source: glyphs, normalize: imagenet")
	refuses(t, "a fraction from 0 to 1", "source: glyphs, holdout: 1.5")
	refuses(t, "label_noise.first: is 11, but the data has 10 classes", "source: glyphs, label_noise: {first: 11}")
}

func TestGeneratedSources(t *testing.T) {
	glyphs := load(t, open(t, "source: glyphs, glyphs: {train: 56, test: 28, classes: 28}, image_size: 8, channels: 3"), 0)
	if got := glyphs.examples(t, glyphs.Test.Rows); len(got.Pixels) != 28*8*8*3 || glyphs.Test.Labels[27] != 27 {
		t.Errorf("got %d bytes and labels %v", len(got.Pixels), glyphs.Test.Labels)
	}
	for settings, same := range map[string]bool{"{train: 50, test: 5}": false, "{train: 50, test: 5, seed: 3}": true} {
		src := open(t, "source: gaussians, standardize: false, gaussians: %s", settings)
		a, b := load(t, src, 1), load(t, src, 2)
		if slices.Equal(a.examples(t, a.Test.Rows).Features, b.examples(t, b.Test.Rows).Features) != same || len(a.Test.Groups) != 5 {
			t.Errorf("%s: the seeds' points should be the same: %v", settings, same)
		}
	}
}
