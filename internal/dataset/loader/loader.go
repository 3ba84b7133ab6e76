// Package loader turns a list of rows into batches of examples.
package loader

import (
	"context"
	"errors"
	"iter"
	"slices"

	"handoff/internal/dataset"
	"handoff/internal/dataset/preprocess"
	"handoff/internal/dataset/shard"
	"handoff/internal/fault"
	"handoff/internal/jobs/job"
	"handoff/internal/rng"
)

const (
	// maxResidentBytes is the largest table of images that is held in memory.
	maxResidentBytes = 1 << 30
	// windowShards is how many shards a streamed epoch mixes at a time.
	windowShards = 128
)

// Batch is the examples of one step. It must not be changed, and lasts until the next is taken.
type Batch struct {
	Table *dataset.Table // the resident table, or else a table of this batch alone
	Index []int32        // each example's row in Table
	At    []int32        // its position in the loader's list of rows, where its label is
	Rows  []int32        // its ID
}

// Loader gives batches of a list of rows. It holds no files open between passes.
type Loader struct {
	in       job.Inputs
	input    dataset.Input
	rows     []int32
	resident *dataset.Table
	holdings []shard.Holding // when streamed
	window   int
}

// Open returns the loader for rows, which must be distinct.
func Open(ctx context.Context, in job.Inputs, info dataset.Info, rows []int32) (*Loader, error) {
	input := info.Input
	l := &Loader{in: in, input: input, rows: rows, window: windowShards}
	var err error
	switch {
	case input.Kind == dataset.None:
		err = fault.Input(errors.New("the data has labels alone, so no model can run on it"))
	case input.Kind == dataset.Image && (input.Streamed || len(rows)*input.RowLen() > maxResidentBytes):
		l.holdings, err = shard.Locate(ctx, in, rows)
	default:
		err = l.readAll(ctx)
	}
	if err != nil {
		return nil, err
	}
	return l, nil
}

func (l *Loader) readAll(ctx context.Context) error {
	description, err := preprocess.Load(ctx, l.in)
	if err != nil {
		return err
	}
	encoder, err := description.Encoder()
	if err != nil {
		return err
	}
	l.resident = dataset.NewTable(l.input, len(l.rows))
	return shard.Visit(ctx, l.in, l.rows, func(position int, record []byte) error {
		return encoder.Record(l.resident, position, record)
	})
}

// FromTable returns a loader over examples that are in memory already. A row's ID is its position.
func FromTable(t *dataset.Table) *Loader {
	return &Loader{rows: sequence(t.Rows), resident: t}
}

// Len returns the number of rows.
func (l *Loader) Len() int { return len(l.rows) }

// Resident returns the table of all the rows, in the order given to Open, or nil if they stream.
func (l *Loader) Resident() *dataset.Table { return l.resident }

// Steps returns the number of batches in a pass. The last may be smaller than the others.
func (l *Loader) Steps(batchSize int) int { return (len(l.rows) + batchSize - 1) / batchSize }

// Shuffled gives the batches of one epoch from firstStep on. The order of the rows depends on seed
// and epoch alone, so a pass that starts late gives the very batches that a whole one does.
func (l *Loader) Shuffled(ctx context.Context, seed int64, epoch, batchSize, firstStep int) iter.Seq2[Batch, error] {
	order := rng.New(seed, "batch order").Sub(uint64(epoch))
	if l.resident == nil {
		return l.stream(ctx, l.shuffledWindows(order), batchSize, firstStep*batchSize)
	}
	at := sequence(len(l.rows))
	shuffle(order, at)
	return l.slice(at[min(firstStep*batchSize, len(at)):], batchSize)
}

// Scan gives every row once, in the order that is quickest to read: that of the list if the rows
// are resident, and otherwise that of the shards. Place results by Batch.At.
func (l *Loader) Scan(ctx context.Context, batchSize int) iter.Seq2[Batch, error] {
	if l.resident == nil {
		return l.stream(ctx, l.storedWindows(), batchSize, 0)
	}
	return l.slice(sequence(len(l.rows)), batchSize)
}

func (l *Loader) slice(order []int32, batchSize int) iter.Seq2[Batch, error] {
	return func(yield func(Batch, error) bool) {
		rows := make([]int32, min(batchSize, len(order)))
		for at := range slices.Chunk(order, batchSize) {
			for i, position := range at {
				rows[i] = l.rows[position]
			}
			if !yield(Batch{Table: l.resident, Index: at, At: at, Rows: rows[:len(at)]}, nil) {
				return
			}
		}
	}
}

func sequence(n int) []int32 {
	s := make([]int32, n)
	for i := range s {
		s[i] = int32(i)
	}
	return s
}

func shuffle[T any](draws rng.Stream, s []T) {
	draws.Rand().Shuffle(len(s), func(i, j int) { s[i], s[j] = s[j], s[i] })
}
