package datatest

import (
	"bytes"
	"compress/gzip"
	"encoding/binary"
	"fmt"
	"image"
	"image/jpeg"
	"image/png"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"handoff/internal/dataset/imaging"
	"handoff/internal/format/npy"
	"handoff/internal/rng"
)

// In every set here the classes take turns: row i of the training or the test file has class
// i % classes. Each function writes into a new temporary folder, and returns what data.path takes.

// Write writes a file, and the folders above it, and returns its path.
func Write(t testing.TB, path string, content []byte) string {
	t.Helper()
	must(t, os.MkdirAll(filepath.Dir(path), 0o755))
	must(t, os.WriteFile(path, content, 0o644))
	return path
}

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// Picture returns the image of a row: blocks whose brightness tells the class, under noise.
func Picture(size imaging.Size, class, row int) imaging.Picture {
	const blocks = 4
	pattern, noise := rng.New(int64(class), "test pattern"), rng.New(int64(row), "test noise")
	p := imaging.Picture{Size: size, Pixels: make([]uint8, size.Len())}
	for i := range p.Pixels {
		channel, x, y := i%size.Channels, i/size.Channels%size.Width, i/size.Channels/size.Width
		block := (y*blocks/size.Height*blocks+x*blocks/size.Width)*size.Channels + channel
		p.Pixels[i] = uint8(160*pattern.Float(uint64(block)) + 95*noise.Float(uint64(i)))
	}
	return p
}

// Gzip compresses content.
func Gzip(t testing.TB, content []byte) []byte {
	t.Helper()
	var out bytes.Buffer
	w, _ := gzip.NewWriterLevel(&out, gzip.BestSpeed) // the level is valid
	_, err := w.Write(content)
	must(t, err)
	must(t, w.Close())
	return out.Bytes()
}

// MNIST writes gzipped IDX files, which serve for Fashion-MNIST too.
func MNIST(t testing.TB, train, test int) string {
	t.Helper()
	dir, size := t.TempDir(), imaging.Size{Height: 28, Width: 28, Channels: 1}
	for prefix, span := range map[string][2]int{"train": {0, train}, "t10k": {train, test}} {
		images, _ := binary.Append(nil, binary.BigEndian, []int32{0x803, int32(span[1]), 28, 28})
		labels, _ := binary.Append(nil, binary.BigEndian, []int32{0x801, int32(span[1])})
		for i := range span[1] {
			images, labels = append(images, Picture(size, i%10, span[0]+i).Pixels...), append(labels, byte(i%10))
		}
		Write(t, filepath.Join(dir, prefix+"-images-idx3-ubyte.gz"), Gzip(t, images))
		Write(t, filepath.Join(dir, prefix+"-labels-idx1-ubyte.gz"), Gzip(t, labels))
	}
	return dir
}

// cifarRecords returns the records of rows from..to of a file whose first row has the given ID.
func cifarRecords(classes, firstID, from, to int) []byte {
	var records []byte
	for i := from; i < to; i++ {
		if classes == 100 {
			records = append(records, byte(i%100/5)) // the coarse label
		}
		records = append(records, byte(i%classes))
		pixels := Picture(imaging.Size{Height: 32, Width: 32, Channels: 3}, i%classes, firstID+i).Pixels
		for channel := range 3 {
			for at := channel; at < len(pixels); at += 3 {
				records = append(records, pixels[at])
			}
		}
	}
	return records
}

// CIFAR10 writes the binary layout. train must be a multiple of its five batches.
func CIFAR10(t testing.TB, train, test int) string {
	t.Helper()
	dir := filepath.Join(t.TempDir(), "cifar-10-batches-bin")
	for b := range 5 {
		Write(t, filepath.Join(dir, fmt.Sprintf("data_batch_%d.bin", b+1)), cifarRecords(10, 0, b*train/5, (b+1)*train/5))
	}
	Write(t, filepath.Join(dir, "test_batch.bin"), cifarRecords(10, train, 0, test))
	return dir
}

// CIFAR100 writes the binary layout.
func CIFAR100(t testing.TB, train, test int) string {
	t.Helper()
	dir := filepath.Join(t.TempDir(), "cifar-100-binary")
	Write(t, filepath.Join(dir, "train.bin"), cifarRecords(100, 0, 0, train))
	Write(t, filepath.Join(dir, "test.bin"), cifarRecords(100, train, 0, test))
	return dir
}

// Votes writes vote counts as CIFAR-10H has them, nine in ten of them right, and returns the file.
func Votes(t testing.TB, rows, classes int) string {
	t.Helper()
	counts := make([]int64, rows*classes)
	for i := range rows {
		counts[i*classes+i%classes], counts[i*classes+(i+1)%classes] = 45, 5
	}
	return Write(t, filepath.Join(t.TempDir(), "counts.npy"), npy.Encode([]int{rows, classes}, counts))
}

// NoisyLabels writes labels of which a share is redrawn, and returns the file.
func NoisyLabels(t testing.TB, rows, classes int, share float64) string {
	t.Helper()
	labels, r := make([]int64, rows), rng.New(0, "test label noise").Rand()
	for i := range labels {
		if labels[i] = int64(i % classes); r.Float64() < share {
			labels[i] = r.Int64N(int64(classes))
		}
	}
	return Write(t, filepath.Join(t.TempDir(), "noisy.npy"), npy.Encode([]int{rows}, labels))
}

// Image writes a picture as PNG if the path ends in .png, and otherwise as JPEG.
func Image(t testing.TB, path string, p imaging.Picture) string {
	t.Helper()
	bounds := image.Rect(0, 0, p.Width, p.Height)
	var img image.Image = &image.Gray{Pix: p.Pixels, Stride: p.Width, Rect: bounds}
	if p.Channels == 3 {
		colour := image.NewRGBA(bounds)
		for i := range p.Width * p.Height {
			copy(colour.Pix[4*i:], p.Pixels[3*i:][:3])
			colour.Pix[4*i+3] = 0xff
		}
		img = colour
	}
	var out bytes.Buffer
	if strings.HasSuffix(path, ".png") {
		must(t, png.Encode(&out, img))
	} else {
		must(t, jpeg.Encode(&out, img, nil))
	}
	return Write(t, path, out.Bytes())
}

// Folder writes ImageNet's layout, with the given numbers of JPEGs in each class. They are side
// pixels high, and of differing widths. Here alone the rows are sorted by class.
func Folder(t testing.TB, classes, train, val, side int) string {
	t.Helper()
	dir := t.TempDir()
	for class := range classes {
		for i := range train + val {
			split := "train"
			if i >= train {
				split = "val"
			}
			size := imaging.Size{Height: side, Width: side + (class+i)%3*side/8, Channels: 3}
			name := filepath.Join(dir, split, fmt.Sprintf("n%08d", class), fmt.Sprintf("%06d.JPEG", i))
			Image(t, name, Picture(size, class, class*(train+val)+i))
		}
	}
	return dir
}

// CheXpert writes train.csv and its images, two for each patient. The picture tells the labels.
func CheXpert(t testing.TB, patients, side int) string {
	t.Helper()
	const top = "CheXpert-v1.0-small"
	dir := t.TempDir()
	csv := []byte("Path,Sex,Age,Frontal/Lateral,AP/PA,No Finding,Enlarged Cardiomediastinum,Cardiomegaly,Lung Opacity," +
		"Lung Lesion,Edema,Consolidation,Pneumonia,Atelectasis,Pneumothorax,Pleural Effusion,Pleural Other,Fracture,Support Devices\n")
	r := rng.New(0, "test x-rays").Rand()
	for row := range 2 * patients {
		name := fmt.Sprintf("%s/train/patient%05d/study%d/view1_frontal.jpg", top, row/2+1, row%2+1)
		findings := r.IntN(4)
		Image(t, filepath.Join(dir, name), Picture(imaging.Size{Height: side, Width: side + row%3*side/8, Channels: 1}, findings, row))
		csv = fmt.Appendf(csv, "%s,Female,%d,Frontal,AP", name, 20+row/2%60)
		for observation := range 14 {
			cell := []string{"", "0.0"}[r.IntN(2)]
			if findings>>(observation/2%2)&1 == 1 {
				cell = "1.0"
			}
			if r.IntN(10) == 0 {
				cell = "-1.0"
			}
			csv = append(csv, ","+cell...)
		}
		csv = append(csv, '\n')
	}
	return filepath.Dir(Write(t, filepath.Join(dir, top, "train.csv"), csv))
}

// HateSpeech writes harmless text in the columns of Davidson et al.'s tweets, with a dialect column.
func HateSpeech(t testing.TB, rows int) string {
	t.Helper()
	topics := [][]string{{"storm", "thunder", "hail"}, {"rain", "drizzle", "fog"}, {"sun", "breeze", "dawn"}}
	csv := []byte(",count,hate_speech,offensive_language,neither,class,tweet,dialect\n")
	r := rng.New(0, "test tweets").Rand()
	for row := range rows {
		class, votes := row%3, [3]int{}
		votes[class] = 2
		votes[r.IntN(3)]++
		text := fmt.Sprintf("@reader%d the %s, then\n%s &amp; %s", row, topics[class][r.IntN(3)], topics[class][r.IntN(3)], topics[r.IntN(3)][r.IntN(3)])
		csv = fmt.Appendf(csv, "%d,3,%d,%d,%d,%d,\"%s\",%s\n", row, votes[0], votes[1], votes[2], class, text, []string{"aae", "other"}[r.IntN(2)])
	}
	return Write(t, filepath.Join(t.TempDir(), "tweets.csv"), csv)
}
