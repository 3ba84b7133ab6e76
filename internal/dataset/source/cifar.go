package source

import (
	"archive/tar"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"handoff/internal/dataset/fingerprint"
	"handoff/internal/dataset/imaging"
)

// cifarFormat reads the binary version of CIFAR, from its folder or its archive.
type cifarFormat struct {
	folder, archive string
	train           []string
	test, names     string
	labelBytes      int // before the pixels; the last of them is the class
}

func cifarSize() imaging.Size { return imaging.Size{Height: 32, Width: 32, Channels: 3} }

func cifar10Format() cifarFormat {
	return cifarFormat{
		folder: "cifar-10-batches-bin", archive: "cifar-10-binary.tar.gz", test: "test_batch.bin", labelBytes: 1,
		train: []string{"data_batch_1.bin", "data_batch_2.bin", "data_batch_3.bin", "data_batch_4.bin", "data_batch_5.bin"},
	}
}

func cifar100Format() cifarFormat {
	return cifarFormat{
		folder: "cifar-100-binary", archive: "cifar-100-binary.tar.gz", labelBytes: 2,
		train: []string{"train.bin"}, test: "test.bin", names: "fine_label_names.txt",
	}
}

func (f cifarFormat) batches() []string { return append(slices.Clone(f.train), f.test) }

// find returns the archive alone, or else the files of the folder.
func (f cifarFormat) find(dir string) ([]string, error) {
	if findIn(dir, f.batches()...) == "" {
		if below := findIn(dir, f.folder, f.archive); below != "" {
			dir = below
		}
	}
	if exists(dir) && !isDir(dir) {
		return []string{dir}, nil
	}
	var files []string
	for _, name := range f.batches() {
		file := findIn(dir, name)
		if file == "" {
			return nil, f.lacks(dir, name)
		}
		files = append(files, file)
	}
	if f.names != "" && findIn(dir, f.names) != "" {
		files = append(files, findIn(dir, f.names))
	}
	return files, nil
}

func (f cifarFormat) lacks(where, name string) error {
	return fmt.Errorf("%s has no %s; data.path must be the binary version of the set (not the pickled Python one): the folder %s, or %s",
		where, name, f.folder, f.archive)
}

// walk visits the files of the folder or archive, by their own name and by one for messages.
func (f cifarFormat) walk(files []string, visit func(name, where string, r io.Reader) error) error {
	if len(files) == 1 {
		return withUnzipped(files[0], func(r io.Reader) error { return walkTar(files[0], r, visit) })
	}
	for _, file := range files {
		r, err := os.Open(file)
		if err != nil {
			return err
		}
		if err := errors.Join(visit(filepath.Base(file), file, r), r.Close()); err != nil {
			return err
		}
	}
	return nil
}

func walkTar(file string, r io.Reader, visit func(name, where string, r io.Reader) error) error {
	archive := tar.NewReader(r)
	for {
		header, err := archive.Next()
		if errors.Is(err, io.EOF) {
			if _, err = io.Copy(io.Discard, r); err == nil { // gzip checks its sum at the very end
				return nil
			}
		}
		if err != nil {
			return fmt.Errorf("%s is truncated, or is not a tar archive: %w", file, err)
		}
		name := path.Base(header.Name)
		if err := visit(name, name+" in "+file, archive); err != nil {
			return err
		}
	}
}

// readBatch parts the records of a batch file into labels and pixels.
func (f cifarFormat) readBatch(where string, r io.Reader, write func(firstRow int, labels, pixels []byte) error) error {
	recordBytes := f.labelBytes + cifarSize().Len()
	var labels, pixels []byte
	_, err := readRecords(r, where, recordBytes, func(firstRow int, records []byte) error {
		labels, pixels = labels[:0], pixels[:0]
		for record := range slices.Chunk(records, recordBytes) {
			labels, pixels = append(labels, record[f.labelBytes-1]), append(pixels, record[f.labelBytes:]...)
		}
		return write(firstRow, labels, pixels)
	})
	return err
}

func (f cifarFormat) inspect(ctx context.Context, files []string, classes int) (namedFacts, error) {
	facts := namedFacts{Size: cifarSize()}
	batches := map[string]namedBlock{}
	err := f.walk(files, func(name, where string, r io.Reader) (err error) {
		if name == f.names {
			text, err := io.ReadAll(io.LimitReader(r, runBytes))
			facts.Classes = strings.Fields(string(text))
			return err
		}
		if slices.Contains(f.batches(), name) {
			batches[name], err = f.inspectBatch(ctx, where, r, classes)
		}
		return err
	})
	if err != nil {
		return facts, err
	}
	for _, name := range f.batches() {
		batch, found := batches[name]
		switch first := batches[f.train[0]]; {
		case !found:
			return facts, f.lacks(files[0], name)
		case name == f.test:
			facts.Test = batch
		case len(batch.Labels) != len(first.Labels):
			return facts, fmt.Errorf("the batches do not match, so one is truncated: %s has %d images, and %s has %d",
				f.train[0], len(first.Labels), name, len(batch.Labels))
		default:
			facts.Train = namedBlock{fingerprint.Of(facts.Train.Digest, batch.Digest), append(facts.Train.Labels, batch.Labels...)}
		}
	}
	return facts, nil
}

func (f cifarFormat) inspectBatch(ctx context.Context, where string, r io.Reader, classes int) (namedBlock, error) {
	var raw []byte
	hash := sha256.New()
	err := f.readBatch(where, r, func(_ int, labels, pixels []byte) error {
		raw = append(raw, labels...)
		hash.Write(pixels)
		return ctx.Err()
	})
	if err != nil {
		return namedBlock{}, err
	}
	labels, err := byteLabels(where, raw, classes)
	return namedBlock{fingerprint.Of(hash.Sum(nil)), labels}, err
}

func (f cifarFormat) records(files []string, facts namedFacts, test bool, write func(int, []byte) error) (string, error) {
	names := f.train
	if test {
		names = []string{f.test}
	}
	digests := make([]string, len(names))
	err := f.walk(files, func(name, where string, r io.Reader) error {
		batch := slices.Index(names, name)
		if batch < 0 {
			return nil
		}
		before := batch * len(facts.Train.Labels) / len(f.train)
		hash := sha256.New()
		err := f.readBatch(where, r, func(firstRow int, _, pixels []byte) error {
			hash.Write(pixels)
			return write(before+firstRow, pixels)
		})
		digests[batch] = fingerprint.Of(hash.Sum(nil))
		return err
	})
	if test {
		return digests[0], err
	}
	chained := "" // as inspect chains the training batches
	for _, digest := range digests {
		chained = fingerprint.Of(chained, digest)
	}
	return chained, err
}
