package imported

import (
	"cmp"
	"context"
	"crypto/sha256"
	"fmt"
	"path/filepath"
	"slices"
	"strings"
	"sync"

	"golang.org/x/sync/errgroup"

	"handoff/internal/dataset"
	"handoff/internal/dataset/fingerprint"
	"handoff/internal/fault"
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
}

// Predictions is a file that has been checked.
type Predictions struct {
	Form
	file    *File
	want    Expected
	order   []int     // the class of each column, if the header says
	answers []float64 // rows x tasks, if the file holds plain answers
	digest  []byte
}

// Check reads all of the file, and works out what its values are.
func (f *File) Check(ctx context.Context, want Expected) (*Predictions, error) {
	f.expect(want.Rows)
	if err := f.checkShape(want); err != nil {
		return nil, err
	}
	p := &Predictions{file: f, want: want, Form: Form{Narrow: f.narrow()}}
	if f.width() == want.Tasks {
		if err := p.checkSingleValues(); err != nil {
			return nil, err
		}
	} else if used, _ := f.header(); want.Tasks == 1 {
		p.order = classOfColumns(used, want.Classes)
	}
	return p, p.checkValues(ctx)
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

// checkSingleValues reads a file with one value for each task: an answer, or a binary score.
func (p *Predictions) checkSingleValues() error {
	cells, err := p.file.cells()
	if err != nil {
		return err
	}
	fraction := slices.IndexFunc(cells, isFraction)
	switch {
	case p.want.As == Answers, p.want.As == "" && fraction < 0:
		p.Form = Form{Kind: Answers, Narrow: true}
		p.answers, err = p.file.readAnswers(cells, p.want.Classes)
	case len(p.want.Classes) == 2:
		p.Binary = true
	case fraction >= 0:
		err = fault.Inputf("%s: %s is not a class, and one value cannot give the probabilities of %d classes",
			p.file.where(fraction/p.want.Tasks), cells[fraction], len(p.want.Classes))
	default:
		err = fault.Inputf("%s has one value in a row, which cannot be the %s of %d classes", p.file.name, p.want.As, len(p.want.Classes))
	}
	return err
}

// checkValues fingerprints the values, and settles their kind.
func (p *Predictions) checkValues(ctx context.Context) error {
	var seen survey
	hash, width := sha256.New(), p.width(len(p.want.Classes))
	var hashing sync.WaitGroup // one block is hashed while the next is read
	err := p.blocks(ctx, func(values []float64) error {
		hashing.Wait()
		hashing.Go(func() { hash.Write(p.encode(values)) })
		if p.Kind == Answers {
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
	if p.digest = hash.Sum(nil); err != nil || p.Kind == Answers {
		return err
	}
	var odd finding
	switch p.Kind, odd = seen.verdict(p.want.As, p.Binary); {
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
	rows := max(1, blockValues/p.file.width())
	if p.Kind == Answers {
		for values := range slices.Chunk(p.answers, rows*p.want.Tasks) {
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
	shape := []int{len(values) / p.file.width(), p.file.width()}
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
		for values := range slices.Chunk(block, p.file.width()) {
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

// String says how the file was read.
func (p *Predictions) String() string {
	classes := p.want.Classes
	what := string(p.Kind)
	switch {
	case p.Kind == Answers:
		what = "plain answers"
	case p.Binary:
		what += " of class " + classes[1]
	case p.Kind == Percentages:
		what = "probabilities in percent"
	}
	text := fmt.Sprintf("%s was read as %s: %d rows, %d classes", filepath.Base(p.file.name), what, p.file.Rows(), len(classes))
	switch {
	case p.order != nil && !slices.IsSorted(p.order):
		text += ", matched to the columns by name"
	case p.order == nil && p.width(len(classes)) > 1 && classes[0] != "0":
		text += " in the order " + dataset.Abbreviate(classes, ", ")
	}
	if s, ok := p.file.contents.(*sheet); ok && s.skip > 0 {
		text += "; its first line counts from 0, and was taken for a header"
	}
	if _, ignored := p.file.header(); len(ignored) > 0 {
		text += "; without column " + strings.Join(ignored, ", ")
	}
	return text
}
