package imported

import (
	"cmp"
	"context"
	"crypto/sha256"
	"fmt"
	"path/filepath"
	"slices"
	"sync"

	"golang.org/x/sync/errgroup"

	"handoff/internal/dataset"
	"handoff/internal/dataset/fingerprint"
	"handoff/internal/dataset/join"
	"handoff/internal/fault"
	"handoff/internal/format/limit"
	"handoff/internal/format/npy"
	"handoff/internal/jobs/job"
)

const (
	// uploadVersion rises when the same values are packed otherwise.
	uploadVersion = 1
	// blockValues is about how many values are in memory at once, and in each file of an upload.
	blockValues    = 1 << 20
	parallelWrites = 4
)

// Expected is what a file of predictions must fit.
type Expected struct {
	Classes []string
	Tasks   int
	Rows    int    // 0 for any number
	RowsOf  string // what has that many rows, for a message
	As      Kind   // empty to tell from the values
	// Order names the class of each column, or of the only one, unless the header does.
	Order []string
	// Last says that the model never defers, and so needs no confidence.
	Last bool

	// IDs is what the rows are joined by. A file that shares none of them is joined by Lent, the IDs of
	// an earlier model's file.
	IDs, Lent join.IDs `json:"-"`
	// Labels, rows x tasks, are for the last check, if there are any. With Declared the user has listed
	// the classes, and that check only warns.
	Labels   []int32 `json:"-"`
	Declared bool
	// OrderSetting is the key that gives Order, for a message. SetsClasses says that the data's classes
	// are in the order of this file, so that declaring them does the same.
	OrderSetting string
	SetsClasses  bool

	scores bool // the file holds deferral scores, and no predictions
}

// Predictions is a file that has been checked.
type Predictions struct {
	Form
	Warnings []string

	file   *File
	want   Expected
	order  []int     // the class of each column, if that is not its place
	named  bool      // the file itself names the classes
	held   []float64 // all values, if they are answers
	digest []byte
}

// Check reads all of the file, and works out what its values are.
func (f *File) Check(ctx context.Context, want Expected) (*Predictions, error) {
	if len(want.Classes) > limit.Classes {
		return nil, fault.Inputf("%s: there are %d classes, which is beyond the limit of %d", f.name, len(want.Classes), limit.Classes)
	}
	fitted, err := f.fitted(want)
	if err != nil {
		return nil, err
	}
	if err := fitted.checkShape(want); err != nil {
		return nil, err
	}
	p := &Predictions{file: fitted, want: want, Form: Form{Narrow: f.narrow(), Order: want.Order}}
	if fitted.width() == want.Tasks {
		err = p.checkSingleValues()
	} else {
		err = p.matchColumns()
	}
	if err == nil {
		err = p.checkValues(ctx)
	}
	if err == nil && want.Labels != nil {
		err = p.checkAgainstLabels(ctx)
	}
	return p, err
}

// Rows returns the number of rows.
func (p *Predictions) Rows() int { return p.file.Rows() }

// IDs returns what may identify the rows, in the order of the labels.
func (p *Predictions) IDs() join.IDs {
	if s, ok := p.file.contents.(*sheet); ok {
		return join.Of(s.Table)
	}
	return join.IDs{}
}

// Column returns the cells of a table's column, or nil if there is none of that name.
func (p *Predictions) Column(name string) []string {
	if s, ok := p.file.contents.(*sheet); ok {
		if column, err := s.Column(name); err == nil {
			return s.Strings(column)
		}
	}
	return nil
}

// HeaderOrder returns the class of each column, if the header gave them in another order than the data's.
func (p *Predictions) HeaderOrder() []string {
	if !p.named || p.held != nil || slices.IsSorted(p.order) {
		return nil
	}
	return p.columnClasses()
}

// rowWidth returns how many values a row has in the upload.
func (p *Predictions) rowWidth() int { return p.want.Tasks * p.width(len(p.want.Classes)) }

func (p *Predictions) warn(format string, args ...any) {
	p.Warnings = append(p.Warnings, fmt.Sprintf(format, args...))
}

func (f *File) checkShape(want Expected) error {
	shape, classes := f.shape(), len(want.Classes)
	fits := f.width() == want.Tasks || f.width() == want.Tasks*classes && (len(shape) < 3 || shape[1] == want.Tasks)
	switch {
	case len(shape) == 2 && shape[0] != want.Rows && shape[1] == want.Rows:
		return fault.Inputf("%s has shape %s, and there are %d %s; transpose it, so that each example is a row",
			f.name, npy.FormatShape(shape), want.Rows, want.RowsOf)
	case want.Rows > 0 && shape[0] != want.Rows:
		return fault.Inputf("%s has %d rows, but there are %d %s", f.name, shape[0], want.Rows, want.RowsOf)
	case !fits && want.Tasks == 1 && len(shape) == 2:
		return fault.Inputf("%s has %d columns, one for each class, but there are %d classes: %s",
			f.name, shape[1], classes, dataset.Abbreviate(want.Classes, ", "))
	case !fits:
		return fault.Inputf("%s has shape %s, but there are %d task(s) of %d classes, which need shape %s",
			f.name, npy.FormatShape(shape), want.Tasks, classes, npy.FormatShape([]int{shape[0], want.Tasks, classes}))
	case want.As == Answers && f.width() != want.Tasks:
		return fault.Inputf("%s has a value for each class, so it does not hold plain answers", f.name)
	}
	return nil
}

// checkValues fingerprints the values, and settles their kind.
func (p *Predictions) checkValues(ctx context.Context) error {
	var seen survey
	hash, width := sha256.New(), p.width(len(p.want.Classes))
	var hashing sync.WaitGroup // one block is hashed while the next is read
	err := p.blocks(ctx, func(values []float64) error {
		hashing.Wait()
		hashing.Go(func() { hash.Write(p.encode(values)) })
		if p.held != nil {
			return nil
		}
		for task := range slices.Chunk(values, width) {
			row := seen.rows / p.want.Tasks
			if err := seen.add(row, task); err != nil {
				return fault.Inputf("%s: %w", p.file.where(row), err)
			}
		}
		return nil
	})
	hashing.Wait()
	if p.digest = hash.Sum(nil); err != nil || p.held != nil {
		return err
	}
	var odd finding
	switch p.Kind, odd = seen.kind(p.want.As, p.Binary); {
	case odd.problem == "":
		return nil
	case odd == seen.unscaled:
		return fault.Inputf("%s %s, yet all values lie between 0 and 1; say what the file holds, with --as probabilities or --as logits (%q or %q)",
			p.file.where(odd.row), odd.problem, "as: probabilities", "as: logits")
	}
	return fault.Inputf("%s %s, in a file of probabilities; if they are logits, say so with --as logits (%q)", p.file.where(odd.row), odd.problem, "as: logits")
}

// blocks visits the values some rows at a time, with the classes in the data's order.
func (p *Predictions) blocks(ctx context.Context, visit func(values []float64) error) error {
	rows := max(1, blockValues/p.rowWidth())
	if p.held != nil {
		for values := range slices.Chunk(p.held, rows*p.rowWidth()) {
			if err := visit(values); err != nil {
				return err
			}
		}
		return nil
	}
	original := make([]float64, len(p.order))
	err := p.file.scan(rows, func(values []float64) error {
		if err := ctx.Err(); err != nil {
			return err
		}
		for start := 0; p.order != nil && start < len(values); start += len(original) {
			copy(original, values[start:])
			for column, class := range p.order {
				values[start+class] = original[column]
			}
		}
		return visit(values)
	})
	if err != nil {
		return err
	}
	return p.file.unchanged()
}

// encode returns a block as it is uploaded, whatever the format of the file.
func (p *Predictions) encode(values []float64) []byte {
	shape := []int{len(values) / p.rowWidth(), p.rowWidth()}
	if !p.Narrow {
		return npy.Encode(shape, values)
	}
	narrow := make([]float32, len(values))
	for i, v := range values {
		narrow[i] = float32(v)
	}
	return npy.Encode(shape, narrow)
}

// Upload returns the values as an upload, whose key depends on them alone.
func (p *Predictions) Upload() job.Upload {
	return job.Upload{
		Key:   fingerprint.Of("upload", uploadVersion, "predictions", p.digest),
		Label: filepath.Base(p.file.name),
		Pack:  p.pack,
	}
}

func (p *Predictions) pack(ctx context.Context, out job.Outputs) error {
	writing, ctx := errgroup.WithContext(ctx)
	writing.SetLimit(parallelWrites)
	block, hash := 0, sha256.New()
	err := p.blocks(ctx, func(values []float64) error {
		block++
		name, data := fmt.Sprintf("block-%06d.npy", block), p.encode(values)
		hash.Write(data)
		writing.Go(func() error { return out.Write(ctx, name, data) })
		return nil
	})
	if err == nil && !slices.Equal(hash.Sum(nil), p.digest) { // other values must never be stored under this key
		err = fault.Inputf("%s changed while it was being read; try again once it is complete", p.file.path)
	}
	return cmp.Or(writing.Wait(), err) // a failed write is the cause of any cancelled read
}

// Scan visits the probabilities of each row, tasks x classes, which are valid only during the call.
func (p *Predictions) Scan(ctx context.Context, visit func(probabilities []float64) error) error {
	classes := len(p.want.Classes)
	row := make([]float64, p.want.Tasks*classes)
	return p.blocks(ctx, func(block []float64) error {
		for values := range slices.Chunk(block, p.rowWidth()) {
			p.convertRow(row, values, classes)
			if err := visit(row); err != nil {
				return err
			}
		}
		return nil
	})
}

// convertRow is convert for all tasks of a row.
func (f Form) convertRow(p, values []float64, classes int) {
	width := f.width(classes)
	for task := range len(p) / classes {
		f.convert(p[task*classes:][:classes], values[task*width:][:width])
	}
}
