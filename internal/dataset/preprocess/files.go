package preprocess

import (
	"errors"
	"fmt"
	"io"
	"iter"
	"math"
	"os"
	"path/filepath"
	"strings"

	"handoff/internal/dataset"
	"handoff/internal/dataset/imaging"
	"handoff/internal/fault"
	"handoff/internal/format/npy"
	"handoff/internal/format/table"
)

// Batch is some preprocessed inputs. Images still need augment.Center, as stored ones do.
type Batch struct {
	Names []string // a file, or a file and the row in it counted from 1, as in inputs.csv:7
	Table *dataset.Table
}

// visitor receives the record of one input.
type visitor func(name string, record []byte) error

var errStop = errors.New("the caller wants no more")

// Files reads raw inputs as batches, in order. It takes image files and folders of them, .npy and
// .npz arrays, CSV files of numbers in place of arrays, and .txt files with one text to a line.
func (e *Encoder) Files(paths []string, batchSize int) iter.Seq2[Batch, error] {
	return func(yield func(Batch, error) bool) {
		var b Batch
		visit := func(name string, record []byte) error {
			if b.Table == nil {
				b.Table = dataset.NewTable(e.Input, batchSize)
			}
			if err := e.Record(b.Table, len(b.Names), record); err != nil {
				return err
			}
			if b.Names = append(b.Names, name); len(b.Names) < batchSize {
				return nil
			}
			full := b
			if b = (Batch{}); !yield(full, nil) {
				return errStop
			}
			return nil
		}
		for _, path := range paths {
			if err := e.visitFile(path, visit); err != nil {
				if !errors.Is(err, errStop) {
					yield(Batch{}, fault.Input(err))
				}
				return
			}
		}
		if len(b.Names) > 0 {
			b.Table.Truncate(len(b.Names))
			yield(b, nil)
		}
	}
}

func (e *Encoder) visitFile(path string, visit visitor) error {
	file, _ := npy.SplitName(path)
	info, err := os.Stat(file)
	if err != nil {
		return err
	}
	kind, extension := e.Input.Kind, strings.ToLower(filepath.Ext(path))
	switch {
	case kind == dataset.Image && info.IsDir():
		return e.visitFolder(path, visit)
	case npy.IsArrayFile(path) && (kind == dataset.Image || kind == dataset.Features):
		return e.visitArray(path, visit)
	case kind == dataset.Image:
		return e.visitImage(path, visit)
	case info.IsDir(), npy.IsArrayFile(path), imaging.HasImageExtension(path), kind == dataset.None:
		return fmt.Errorf("%s is not an input for this model, which takes a CSV file", path)
	case kind == dataset.Tokens && extension == ".txt":
		lines, err := table.ReadLines(path)
		return errors.Join(err, visitRows(path, 0, lines, visit))
	}
	return e.visitNumbers(path, visit)
}

// TakesTable reports whether a file is a table with named columns, which is for Records and not for Files.
func (d *Description) TakesTable(path string) bool {
	info, err := os.Stat(path)
	return d.ColumnNames() != nil && err == nil && !info.IsDir() && !npy.IsArrayFile(path) && !imaging.HasImageExtension(path) &&
		(d.Input.Kind != dataset.Tokens || !strings.EqualFold(filepath.Ext(path), ".txt"))
}

func visitRows[T string | []byte](path string, before int, records []T, visit visitor) error {
	for i, record := range records {
		if err := visit(fmt.Sprintf("%s:%d", path, before+i+1), []byte(record)); err != nil {
			return err
		}
	}
	return nil
}

func (e *Encoder) visitFolder(dir string, visit visitor) error {
	files, _, err := imaging.List(dir)
	if err == nil && len(files) == 0 {
		err = fmt.Errorf("%s holds no images", dir)
	}
	for i := 0; err == nil && i < len(files); i++ {
		err = e.visitImage(files[i], visit)
	}
	return err
}

func (e *Encoder) visitImage(path string, visit visitor) error {
	file, err := imaging.ReadFile(path)
	if err != nil {
		return fmt.Errorf("%s: %w", path, err)
	}
	picture, err := imaging.Decode(file, e.PixelRange)
	if err != nil {
		return fmt.Errorf("%s: %w", path, err)
	}
	if !imaging.Convertible(picture.Channels, e.Input.Channels) {
		return fmt.Errorf("%s: the model takes arrays of %d channels", path, e.Input.Channels)
	}
	return visit(path, picture.Fit(StoredSize(e.Input), e.View()).Pixels)
}

// visitNumbers reads a CSV file for a model that was trained on an array, by the columns' order.
func (e *Encoder) visitNumbers(path string, visit visitor) error {
	t, err := table.ReadFile(path, table.Options{IsData: table.IsNumber})
	if err != nil {
		return err
	}
	columns := t.DataColumns()
	if len(columns) != len(e.Columns) {
		return fmt.Errorf("%s has %d columns, and the model takes %d features", path, len(columns), len(e.Columns))
	}
	records, values := make([][]byte, t.Len()), make([]float32, len(columns))
	for row := range records {
		for i, column := range columns {
			v, err := t.Number(row, column)
			if err != nil {
				return err
			}
			if values[i] = float32(v); math.IsInf(float64(values[i]), 0) {
				return fmt.Errorf("%s: %v is too large for a feature", t.Where(row, column), v)
			}
		}
		records[row] = FloatRecord(values)
	}
	return visitRows(path, 0, records, visit)
}

func (e *Encoder) visitArray(path string, visit visitor) error {
	r, err := npy.OpenNamed(path, "test_x", "x")
	if err != nil {
		return err
	}
	defer r.Close()
	toRecord, err := e.arrayRecords(r.Header)
	if err != nil {
		return fmt.Errorf("%s %w", path, err)
	}
	for row := 0; ; row++ {
		a, err := r.Next(1)
		if errors.Is(err, io.EOF) {
			return nil
		}
		if err != nil {
			return err
		}
		if _, _, err := Range(a, row); err != nil {
			return fmt.Errorf("%s: %w", path, err)
		}
		if err := visitRows(path, row, [][]byte{toRecord(a)}, visit); err != nil {
			return err
		}
	}
}

// arrayRecords returns the function that turns one row of such an array into a record.
func (e *Encoder) arrayRecords(h npy.Header) (func(*npy.Array) []byte, error) {
	if e.Input.Kind == dataset.Features {
		if e.isTable() {
			return nil, errors.New("is an array, and the model takes a CSV file with named columns")
		}
		if len(h.Shape) != 2 || h.Shape[1] != len(e.Columns) {
			return nil, fmt.Errorf("has shape %s, and the model takes (rows, %d)", npy.FormatShape(h.Shape), len(e.Columns))
		}
		return func(a *npy.Array) []byte { return FloatRecord(a.Float32s()) }, nil
	}
	layout, err := ArrayLayout(h.Shape)
	switch {
	case err != nil:
		return nil, err
	case len(h.Shape) == 3 && h.Shape[2] == 3 && e.Input.Channels == 3:
		return nil, fmt.Errorf("has shape %s, which looks like one image; save it as x[None]", npy.FormatShape(h.Shape))
	case !imaging.Convertible(layout.Channels, e.Input.Channels):
		return nil, fmt.Errorf("has %d channels, and the model takes %d", layout.Channels, e.Input.Channels)
	case !IsPixels(h) && e.Levels == nil:
		return nil, errors.New("is not uint8, and the model was trained on pixels from 0 to 255 of that type")
	}
	return func(a *npy.Array) []byte {
		return layout.Picture(e.Pixels(a)).Fit(StoredSize(e.Input), e.View()).Pixels
	}, nil
}
