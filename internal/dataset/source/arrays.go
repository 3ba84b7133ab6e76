package source

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"math"
	"slices"
	"strings"

	"handoff/internal/dataset/fingerprint"
	"handoff/internal/dataset/imaging"
	"handoff/internal/dataset/preprocess"
	"handoff/internal/format/npy"
)

// arrayRef is one of the four arrays of the npy source.
type arrayRef struct {
	file string
	name string // within the file, if that is a .npz
}

func (a arrayRef) String() string {
	if a.name == "" {
		return a.file
	}
	return a.name + " in " + a.file
}

// arrayFacts is what an array of examples holds.
type arrayFacts struct {
	Shape     []int
	Digest    string
	IsPixels  bool
	Low, High float64
}

// findArrays returns the examples and labels of a split, as train_x or, as Keras has it, x_train.
func (r reader) findArrays(split string) (x, y *arrayRef, err error) {
	var inArchive []string
	if !isDir(r.Path) {
		archive, err := npy.OpenArchive(r.Path)
		if err != nil {
			return nil, nil, fmt.Errorf("%w (source npy takes a .npz file or a folder, with train_x, train_y, test_x and test_y)", err)
		}
		defer archive.Close()
		inArchive = archive.Names()
	}
	find := func(letter string) *arrayRef {
		for _, name := range []string{split + "_" + letter, letter + "_" + split, strings.ToUpper(letter) + "_" + split} {
			if slices.Contains(inArchive, name) {
				return &arrayRef{r.Path, name}
			}
			if file := findIn(r.Path, name+".npy"); file != "" {
				return &arrayRef{file: file}
			}
		}
		return nil
	}
	x, y = find("x"), find("y")
	switch {
	case x == nil && (y != nil || split == "train"):
		err = fmt.Errorf("%s has no array %s_x", r.Path, split)
	case x != nil && y == nil:
		err = fmt.Errorf("%s has no array %s_y", r.Path, split)
	}
	return x, y, err
}

// scan gives an array some rows at a time, and returns its header.
func (a arrayRef) scan(ctx context.Context, visit func(firstRow int, rows *npy.Array) error) (npy.Header, error) {
	r, err := npy.OpenNamed(a.file, a.name)
	if err != nil {
		return npy.Header{}, err
	}
	defer r.Close()
	if len(r.Shape) < 2 || r.Len() == 0 {
		return r.Header, fmt.Errorf("%s has shape %s, and must be rows of features or of images", a, npy.FormatShape(r.Shape))
	}
	run := max(runBytes/(r.Len()/r.Shape[0]*r.Width), 1)
	for row := 0; ; row += run {
		rows, err := r.Next(run)
		if errors.Is(err, io.EOF) {
			return r.Header, nil
		}
		if err == nil {
			err = errors.Join(visit(row, rows), ctx.Err())
		}
		if err != nil {
			return r.Header, err
		}
	}
}

// inspect also gives the rows to visit, once they have proved sound.
func (a arrayRef) inspect(ctx context.Context, visit func(firstRow int, rows *npy.Array) error) (arrayFacts, error) {
	facts := arrayFacts{Low: math.Inf(1), High: math.Inf(-1)}
	hash := sha256.New()
	h, err := a.scan(ctx, func(firstRow int, rows *npy.Array) error {
		low, high, err := preprocess.Range(rows, firstRow)
		if err != nil {
			return fmt.Errorf("%s: %w", a, err)
		}
		facts.Low, facts.High = min(facts.Low, low), max(facts.High, high)
		hash.Write(rows.Raw())
		return visit(firstRow, rows)
	})
	facts.Shape, facts.IsPixels, facts.Digest = h.Shape, preprocess.IsPixels(h), fingerprint.Of(h, hash.Sum(nil))
	return facts, err
}

// arraySplit is the training or the test arrays. The latter may be absent, and then have no rows.
type arraySplit struct {
	x      arrayRef
	facts  arrayFacts
	files  remembered
	labels column
}

func (r reader) readArraySplit(ctx context.Context, split string) (arraySplit, error) {
	x, y, err := r.findArrays(split)
	if err != nil || x == nil {
		return arraySplit{}, err
	}
	s := arraySplit{x: *x}
	if s.labels, err = readLabelArray(*y); err != nil {
		return s, err
	}
	s.facts, s.files, err = remember(r, "array "+x.name, []string{x.file}, func() (arrayFacts, error) {
		return x.inspect(ctx, func(int, *npy.Array) error { return nil })
	})
	if err == nil && s.facts.Shape[0] != len(s.labels.cells) {
		err = fmt.Errorf("the arrays do not match: %s has %d rows, and %s has %d", x, s.facts.Shape[0], y, len(s.labels.cells))
	}
	return s, err
}

func (r reader) readArrays(ctx context.Context) (*contents, error) {
	train, err := r.readArraySplit(ctx, "train")
	if err != nil {
		return nil, err
	}
	test, err := r.readArraySplit(ctx, "test")
	if err != nil {
		return nil, err
	}
	shape, trainRows := train.facts.Shape, len(train.labels.cells)
	if test.facts.Shape != nil && !slices.Equal(shape[1:], test.facts.Shape[1:]) {
		return nil, fmt.Errorf("the arrays do not match: %s has shape %s, and %s has %s",
			train.x, npy.FormatShape(shape), test.x, npy.FormatShape(test.facts.Shape))
	}
	if test.facts.Shape != nil && test.facts.IsPixels != train.facts.IsPixels && len(shape) > 2 {
		return nil, fmt.Errorf("the arrays do not match: only one of %s and %s is uint8", train.x, test.x)
	}
	c, err := r.labelled([]column{train.labels.then(test.labels)}, trainRows)
	if err != nil {
		return nil, err
	}

	var layout *preprocess.Layout
	recordBytes, convert := 4*shape[1], func(rows *npy.Array) []byte { return preprocess.FloatRecord(rows.Float32s()) }
	if len(shape) == 2 {
		c.description = r.featureDescription(shape[1])
	} else {
		if layout, err = r.describeImageArray(c, train); err != nil {
			return nil, err
		}
		recordBytes, convert = layout.Len(), c.description.Pixels
	}
	newBlock := func(label string, s arraySplit) block {
		return block{
			label: label, digest: fingerprint.Of(s.facts.Digest, c.description.Levels), rows: len(s.labels.cells),
			recordBytes: recordBytes, files: s.files,
			read: func(ctx context.Context, write func(int, []byte) error) (string, error) {
				now, err := s.x.inspect(ctx, func(firstRow int, rows *npy.Array) error { return write(firstRow, convert(rows)) })
				return fingerprint.Of(now.Digest, c.description.Levels), err
			},
		}
	}
	c.addBlocks(newBlock("train_x", train), newBlock("test_x", test), layout)
	return c, nil
}

func (r reader) describeImageArray(c *contents, train arraySplit) (*preprocess.Layout, error) {
	layout, err := preprocess.ArrayLayout(train.facts.Shape)
	if err != nil {
		return nil, fmt.Errorf("%s %w", train.x, err)
	}
	set := imageSet{native: layout.Size, normalize: plainNormalize()}
	// Below this, values are more likely standardised than dark pixels out of 255.
	const brightEnough = 128
	switch low, high := train.facts.Low, train.facts.High; {
	case train.facts.IsPixels:
	case len(r.PixelRange) > 0:
		r.applyPixelRange(&c.description)
	case low >= 0 && high <= 1:
		c.description.Levels = &imaging.Range{White: 1}
	case low >= 0 && high >= brightEnough && high <= math.MaxUint8:
		c.description.Levels = &imaging.Range{White: math.MaxUint8}
	case low == high:
		return nil, fmt.Errorf("%s holds nothing but %v", train.x, low)
	default:
		c.description.Levels = &imaging.Range{Black: low, White: high}
		if low < 0 { // already centred, so the model gets the values back
			set.normalize = Normalize{Mean: []float64{-low / (high - low)}, Std: []float64{1 / (high - low)}}
		}
		c.warn("%s is stored as 256 levels from %.4g to %.4g; data.pixel_range sets other ends", train.x, low, high)
	}
	c.description.Input, err = r.imageInput(set)
	return &layout, err
}
