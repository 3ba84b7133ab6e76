package source

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"path/filepath"
	"strings"

	"handoff/internal/dataset/download"
	"handoff/internal/dataset/imaging"
	"handoff/internal/dataset/preprocess"
)

// namedSet is a public data set that can be downloaded.
type namedSet struct {
	classes             []string
	trainRows, testRows int
	layout              preprocess.Layout
	normalize           Normalize
	downloads           []download.File
	packaged            string // where Debian's package puts it, if there is one
	format              namedFormat
}

// namedFormat reads the files of a named set.
type namedFormat interface {
	// find returns the files at or below path, or an error that says what is missing.
	find(path string) ([]string, error)
	// inspect reads and checks them.
	inspect(ctx context.Context, files []string, classes int) (namedFacts, error)
	// records reads the pixels of the training rows, or of the test rows, and returns their digest.
	records(files []string, facts namedFacts, test bool, write func(firstRow int, records []byte) error) (string, error)
}

// namedFacts is what the files of a named set hold.
type namedFacts struct {
	Train, Test namedBlock
	Size        imaging.Size
	Classes     []string // if the files name them
}

type namedBlock struct {
	Digest string // of the pixels
	Labels []int32
}

// The addresses and checksums are those that TensorFlow Datasets lists.
func namedSets() map[string]namedSet {
	const (
		mnist   = "https://storage.googleapis.com/cvdf-datasets/mnist/"
		fashion = "http://fashion-mnist.s3-website.eu-central-1.amazonaws.com/"
		toronto = "https://www.cs.toronto.edu/~kriz/"
	)
	grey := preprocess.Layout{Size: imaging.Size{Height: 28, Width: 28, Channels: 1}}
	colour := preprocess.Layout{Size: cifarSize(), Planar: true}
	return map[string]namedSet{
		"mnist": {
			classes: Numbered(10), trainRows: 60_000, testRows: 10_000, layout: grey, format: idxFormat{"MNIST"},
			normalize: Normalize{Mean: []float64{0.1307}, Std: []float64{0.3081}},
			downloads: []download.File{
				{URL: mnist + "train-images-idx3-ubyte.gz", Size: 9912422, SHA256: "440fcabf73cc546fa21475e81ea370265605f56be210a4024d2ca8f203523609"},
				{URL: mnist + "train-labels-idx1-ubyte.gz", Size: 28881, SHA256: "3552534a0a558bbed6aed32b30c495cca23d567ec52cac8be1a0730e8010255c"},
				{URL: mnist + "t10k-images-idx3-ubyte.gz", Size: 1648877, SHA256: "8d422c7b0a1c1c79245a5bcf07fe86e33eeafee792b84584aec276f5a2dbc4e6"},
				{URL: mnist + "t10k-labels-idx1-ubyte.gz", Size: 4542, SHA256: "f7ae60f92e00ec6debd23a6088c31dbd2371eca3ffa0defaefb259924204aec6"},
			},
		},
		"fashion-mnist": {
			classes:   []string{"T-shirt/top", "Trouser", "Pullover", "Dress", "Coat", "Sandal", "Shirt", "Sneaker", "Bag", "Ankle boot"},
			trainRows: 60_000, testRows: 10_000, layout: grey, format: idxFormat{"FashionMNIST"},
			normalize: Normalize{Mean: []float64{0.2860}, Std: []float64{0.3530}},
			packaged:  "/usr/share/datasets/fashion-mnist",
			downloads: []download.File{
				{URL: fashion + "train-images-idx3-ubyte.gz", Size: 26421880, SHA256: "3aede38d61863908ad78613f6a32ed271626dd12800ba2636569512369268a84"},
				{URL: fashion + "train-labels-idx1-ubyte.gz", Size: 29515, SHA256: "a04f17134ac03560a47e3764e11b92fc97de4d1bfaf8ba1a3aa29af54cc90845"},
				{URL: fashion + "t10k-images-idx3-ubyte.gz", Size: 4422102, SHA256: "346e55b948d973a97e58d2351dde16a484bd415d4595297633bb08f03db6a073"},
				{URL: fashion + "t10k-labels-idx1-ubyte.gz", Size: 5148, SHA256: "67da17c76eaffca5446c3361aaab5c3cd6d1c2608764d35dfb1850b086bf8dd5"},
			},
		},
		"cifar10": {
			classes:   []string{"airplane", "automobile", "bird", "cat", "deer", "dog", "frog", "horse", "ship", "truck"},
			trainRows: 50_000, testRows: 10_000, layout: colour, format: cifar10Format(),
			normalize: Normalize{Mean: []float64{0.4914, 0.4822, 0.4465}, Std: []float64{0.2470, 0.2435, 0.2616}},
			downloads: []download.File{
				{URL: toronto + "cifar-10-binary.tar.gz", Size: 170052171, SHA256: "c4a38c50a1bc5f3a1c5537f2155ab9d68f9f25eb1ed8d9ddda3db29a59bca1dd"},
			},
		},
		"cifar100": {
			classes: Numbered(100), trainRows: 50_000, testRows: 10_000, layout: colour, format: cifar100Format(),
			normalize: Normalize{Mean: []float64{0.507, 0.487, 0.441}, Std: []float64{0.267, 0.256, 0.276}},
			downloads: []download.File{
				{URL: toronto + "cifar-100-binary.tar.gz", Size: 168513733, SHA256: "58a81ae192c23a4be8b1804d68e518ed807d710a4eb253b1f2a199162a40d8ec"},
			},
		},
	}
}

func (r reader) readNamed(ctx context.Context) (*contents, error) {
	set := namedSets()[r.Source]
	path := cmp.Or(r.Path, filepath.Join(r.options.CacheDir, "data", r.Source))
	files, err := set.format.find(path)
	if err != nil && r.Path == "" && isDir(set.packaged) {
		files, err = set.format.find(set.packaged)
	}
	// A folder of the user's that holds something else is more likely a slip than a wish to download.
	if err != nil && (r.Path == "" || !exists(path) || isDir(path) && set.onlyDownloadsIn(path)) {
		if r.options.AllowAbsent {
			return r.placeholder(path)
		}
		if strings.HasSuffix(path, ".tar.gz") {
			path = filepath.Dir(path)
		}
		if err := r.download(ctx, set, path); err != nil {
			return nil, err
		}
		files, err = set.format.find(path)
	}
	if err != nil {
		return nil, err
	}
	return r.namedContents(ctx, set, files)
}

// onlyDownloadsIn reports whether dir is empty, or as an interrupted download leaves it.
func (set namedSet) onlyDownloadsIn(dir string) bool {
	entries, err := imaging.ReadDir(dir)
	ours := 0
	for _, file := range set.downloads {
		if findIn(dir, file.Name()) != "" {
			ours++
		}
	}
	return err == nil && ours == len(entries)
}

func (r reader) download(ctx context.Context, set namedSet, dir string) error {
	var urls []string
	for _, file := range set.downloads {
		urls = append(urls, file.URL)
	}
	for _, file := range set.downloads {
		if findIn(dir, file.Name()) != "" {
			continue
		}
		if r.options.Mirror != "" {
			file.URL = strings.TrimSuffix(r.options.Mirror, "/") + "/" + r.Source + "/" + file.Name()
		}
		r.options.Log.Info("downloading", "url", file.URL, "bytes", file.Size, "to", dir)
		if err := file.Fetch(ctx, dir); err != nil {
			return fmt.Errorf("%s is not in %s, and downloading it failed: %w\nDownload\n  %s\ninto that folder, or set data.path to where the files are",
				r.Source, dir, err, strings.Join(urls, "\n  "))
		}
	}
	return nil
}

func (r reader) namedContents(ctx context.Context, set namedSet, files []string) (*contents, error) {
	facts, known, err := remember(r, r.Source, files, func() (namedFacts, error) {
		return set.format.inspect(ctx, files, len(set.classes))
	})
	if err != nil {
		return nil, err
	}
	if len(facts.Train.Labels) == 0 || len(facts.Test.Labels) == 0 {
		return nil, errors.New("the files of " + r.Source + " hold no training rows or no test rows")
	}
	if len(facts.Classes) == len(set.classes) {
		set.classes = facts.Classes
	}
	c := newContents(set.classes, facts.Train.Labels, facts.Test.Labels)
	if info := c.labels.Info; info.TrainRows != set.trainRows || info.TestRows != set.testRows {
		c.warn("these files hold %d training and %d test images, and the whole of %s has %d and %d",
			info.TrainRows, info.TestRows, r.Source, set.trainRows, set.testRows)
	}
	set.layout.Size = facts.Size
	if c.description.Input, err = r.imageInput(imageSet{native: facts.Size, normalize: set.normalize}); err != nil {
		return nil, err
	}
	newBlock := func(label string, b namedBlock, test bool) block {
		return block{
			label: r.Source + " " + label, digest: b.Digest, rows: len(b.Labels), recordBytes: facts.Size.Len(), files: known,
			read: func(_ context.Context, write func(int, []byte) error) (string, error) {
				return set.format.records(files, facts, test, write)
			},
		}
	}
	c.addBlocks(newBlock("training images", facts.Train, false), newBlock("test images", facts.Test, true), &set.layout)
	return c, nil
}

// byteLabels checks labels that are stored one to a byte.
func byteLabels(file string, raw []byte, classes int) ([]int32, error) {
	labels := make([]int32, len(raw))
	for row, label := range raw {
		if int(label) >= classes {
			return nil, fmt.Errorf("%s: the label %d of row %d is out of range, as the classes are 0 to %d", file, label, row, classes-1)
		}
		labels[row] = int32(label)
	}
	return labels, nil
}
