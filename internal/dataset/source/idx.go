package source

import (
	"bufio"
	"compress/gzip"
	"context"
	"crypto/sha256"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"handoff/internal/dataset/fingerprint"
	"handoff/internal/dataset/imaging"
	"handoff/internal/format/limit"
)

// runBytes is about how much of a file of records is in memory at once.
const runBytes = 1 << 20

// idxFormat reads the four IDX files of MNIST and its kin, gzipped or not.
type idxFormat struct {
	torchvisionName string // the folder that torchvision downloads into
}

func (f idxFormat) find(path string) ([]string, error) {
	if exists(path) && !isDir(path) {
		return nil, fmt.Errorf("%s is a file; data.path must be the folder that holds the four IDX files", path)
	}
	dir := path
	if raw := findIn(path, filepath.Join(f.torchvisionName, "raw"), "raw"); raw != "" {
		dir = raw
	}
	var files []string
	for _, name := range []string{"train-images-idx3-ubyte", "train-labels-idx1-ubyte", "t10k-images-idx3-ubyte", "t10k-labels-idx1-ubyte"} {
		dotted := strings.Replace(name, "-idx", ".idx", 1)
		// Some unpackers put each file into a folder of its own name.
		file := findIn(dir, filepath.Join(name, name), filepath.Join(name, dotted), name, name+".gz", dotted, dotted+".gz")
		if file == "" {
			return nil, fmt.Errorf("%s has no %s, gzipped or not", dir, name)
		}
		files = append(files, file)
	}
	return files, nil
}

func (idxFormat) inspect(ctx context.Context, files []string, classes int) (namedFacts, error) {
	var facts namedFacts
	for i, into := range []*namedBlock{&facts.Train, &facts.Test} {
		imageFile, labelFile := files[2*i], files[2*i+1]
		var raw []byte
		_, err := readIDX(labelFile, 1, func(_ int, records []byte) error {
			raw = append(raw, records...)
			return nil
		})
		if err != nil {
			return facts, err
		}
		if into.Labels, err = byteLabels(labelFile, raw, classes); err != nil {
			return facts, err
		}
		shape, digest, err := readIDXImages(imageFile, func(int, []byte) error { return ctx.Err() })
		if err != nil {
			return facts, err
		}
		size := imaging.Size{Height: shape[1], Width: shape[2], Channels: 1}
		switch {
		case shape[0] != len(raw):
			return facts, fmt.Errorf("the files do not match: %s has %d images, and %s has %d labels", imageFile, shape[0], labelFile, len(raw))
		case i > 0 && size != facts.Size:
			return facts, fmt.Errorf("the files do not match: the images of %s and %s differ in size", files[0], imageFile)
		}
		facts.Size, into.Digest = size, digest
	}
	return facts, nil
}

func (idxFormat) records(files []string, _ namedFacts, test bool, write func(int, []byte) error) (string, error) {
	file := files[0]
	if test {
		file = files[2]
	}
	_, digest, err := readIDXImages(file, write)
	return digest, err
}

func readIDXImages(path string, write func(firstRow int, records []byte) error) (shape []int, digest string, err error) {
	pixels := sha256.New()
	shape, err = readIDX(path, 3, func(firstRow int, records []byte) error {
		pixels.Write(records)
		return write(firstRow, records)
	})
	return shape, fingerprint.Of(shape, pixels.Sum(nil)), err
}

// readIDX reads an array of bytes that has the given number of axes, and returns its shape.
func readIDX(path string, axes int, write func(firstRow int, records []byte) error) (shape []int, err error) {
	err = withUnzipped(path, func(r io.Reader) error {
		const unsignedBytes = 0x0800
		header := make([]uint32, 1+axes)
		if err := binary.Read(r, binary.BigEndian, header); err != nil {
			return fmt.Errorf("%s is truncated or damaged: it has no whole header", path)
		}
		if header[0] != unsignedBytes|uint32(axes) || slices.Contains(header[2:], 0) || axes > 1 && slices.Max(header[2:]) > maxStoredSide {
			return fmt.Errorf("%s is not an IDX file of %s", path, map[int]string{1: "labels", 3: "images"}[axes])
		}
		if header[1] > limit.Rows {
			return fmt.Errorf("%s declares %d rows, which is beyond the limit of %d", path, header[1], limit.Rows)
		}
		recordBytes := 1
		shape = []int{int(header[1])}
		for _, length := range header[2:] {
			shape, recordBytes = append(shape, int(length)), recordBytes*int(length)
		}
		rows, err := readRecords(r, path, recordBytes, write)
		if err == nil && rows != shape[0] {
			err = fmt.Errorf("%s is truncated or damaged: its header promises %d rows, and it holds %d", path, shape[0], rows)
		}
		return err
	})
	return shape, err
}

// readRecords reads equal records to the end of a file, some at a time, and returns their number.
func readRecords(r io.Reader, name string, recordBytes int, write func(firstRow int, records []byte) error) (rows int, err error) {
	run := make([]byte, max(runBytes/recordBytes, 1)*recordBytes)
	for end := false; !end; {
		// Not io.ReadFull, whose error for a short last run is also that for a broken gzip stream.
		n := 0
		for n < len(run) && err == nil {
			var more int
			more, err = r.Read(run[n:])
			n += more
		}
		if end = errors.Is(err, io.EOF); err != nil && !end {
			return 0, fmt.Errorf("%s is truncated or damaged: %w", name, err)
		}
		if n%recordBytes != 0 {
			return 0, fmt.Errorf("%s is truncated: it ends inside row %d, as rows have %d bytes", name, rows+n/recordBytes, recordBytes)
		}
		if rows+n/recordBytes > limit.Rows {
			return 0, fmt.Errorf("%s has more rows than the limit of %d", name, limit.Rows)
		}
		if err := write(rows, run[:n]); err != nil {
			return 0, err
		}
		rows += n / recordBytes
	}
	return rows, nil
}

// withUnzipped gives use the content of a file, which may be gzipped whatever its name.
func withUnzipped(path string, use func(io.Reader) error) error {
	f, err := os.Open(path)
	if err != nil {
		return err
	}
	defer f.Close()
	buffered := bufio.NewReaderSize(f, 1<<16)
	if magic, _ := buffered.Peek(2); string(magic) != "\x1f\x8b" {
		return use(buffered)
	}
	unzipped, err := gzip.NewReader(buffered)
	if err != nil {
		return fmt.Errorf("%s is truncated or damaged: %w", path, err)
	}
	return use(unzipped)
}
