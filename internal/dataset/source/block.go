package source

import (
	"context"
	"fmt"
	"os"
	"slices"

	"handoff/internal/dataset/fingerprint"
	"handoff/internal/dataset/preprocess"
	"handoff/internal/dataset/shard"
	"handoff/internal/fault"
	"handoff/internal/jobs/job"
	"handoff/internal/rng"
)

// block is the training or the test rows of a source whose records are equal in size.
type block struct {
	label       string
	digest      string // of all that decides the records
	rows        int
	recordBytes int
	files       remembered
	// read gives every record once, in runs that begin at some row. It returns the digest of what it read.
	read func(ctx context.Context, write func(firstRow int, records []byte) error) (string, error)
}

// scatter returns the order in which n training rows are stored. Files are often sorted by class,
// and streaming needs every shard to be a random sample. The order belongs to no seed.
func scatter(n int) []int { return rng.New(0, "stored order").Sub(uint64(n)).Rand().Perm(n) }

func inOrder(n int) []int {
	order := make([]int, n)
	for i := range order {
		order[i] = i
	}
	return order
}

// addBlocks adds a part for the training rows and one for the test rows, with a prepare job if
// they are images of the given layout.
func (c *contents) addBlocks(train, test block, layout *preprocess.Layout) {
	for i, b := range []block{train, test} {
		firstRow, order := 0, scatter
		if i == 1 {
			firstRow, order = train.rows, inOrder
		}
		p := part{upload: &job.Upload{
			Key:   uploadKey("block", b.digest, firstRow),
			Label: b.label,
			Pack:  func(ctx context.Context, out job.Outputs) error { return b.pack(ctx, out, firstRow, order(b.rows)) },
		}}
		if layout != nil {
			p.prepare = c.prepareSpec(layout.Size)
			p.prepare.Pixels = layout
		}
		if b.rows > 0 {
			c.parts = append(c.parts, p)
		}
		if i == 0 {
			c.keepTrainingParts()
		}
	}
}

// pack goes by way of a temporary file, since compressed files can only be read in their order.
func (b block) pack(ctx context.Context, out job.Outputs, firstRow int, order []int) error {
	spool, err := os.CreateTemp("", "handoff-pack-")
	if err != nil {
		return noTemporaryRoom(err)
	}
	defer spool.Close()
	if err := os.Remove(spool.Name()); err != nil { // so that nothing is left, however this ends
		return err
	}
	digest, err := b.read(ctx, func(row int, records []byte) error {
		if _, err := spool.WriteAt(records, int64(row)*int64(b.recordBytes)); err != nil {
			return noTemporaryRoom(err)
		}
		return ctx.Err()
	})
	if err := b.files.verify(digest == b.digest, err); err != nil {
		return err
	}
	w, record := shard.NewWriter(out), make([]byte, b.recordBytes)
	for _, row := range order {
		if _, err := spool.ReadAt(record, int64(row)*int64(b.recordBytes)); err != nil {
			return err
		}
		if err := w.Add(ctx, shard.Record{Row: int32(firstRow + row), Data: record}); err != nil {
			return err
		}
	}
	return w.Close(ctx)
}

func noTemporaryRoom(err error) error {
	return fmt.Errorf("packing needs the temporary folder %s; set TMPDIR to a folder that exists and has room for the data: %w", os.TempDir(), err)
}

func changed(path string) error {
	return fault.Inputf("the data at %s changed while it was being submitted; run the command again", path)
}

// setRecords makes one part of records that are in memory and need no decoding.
func (c *contents) setRecords(label string, records [][]byte) {
	c.trainingExamples = func() any { return records[:c.labels.Info.TrainRows] }
	c.parts = []part{{upload: &job.Upload{
		Key:   uploadKey("records", records),
		Label: label,
		Pack: func(ctx context.Context, out job.Outputs) error {
			w := shard.NewWriter(out)
			for row, record := range records {
				if err := w.Add(ctx, shard.Record{Row: int32(row), Data: record}); err != nil {
					return err
				}
			}
			return w.Close(ctx)
		},
	}}}
}

// remembered is files whose facts went into a key, and that are read again to be packed under it.
type remembered struct {
	paths  []string
	stamp  fingerprint.Stamp
	forget func()
}

// remember returns the facts about some files, from the fingerprint cache if they are unchanged.
func remember[T any](r reader, what string, files []string, read func() (T, error)) (T, remembered, error) {
	cache := fingerprint.Open[T](r.fingerprints(), what, files)
	defer cache.Save()
	stamp, _ := fingerprint.StampOf(files...) // Get reports a file that is missing
	facts, err := cache.Get(files, read)
	return facts, remembered{files, stamp, cache.Forget}, err
}

// verify takes the outcome of reading the files again: whether the content was the same, and any
// error. Other content must never be stored under the key, where every later sweep would find it.
func (m remembered) verify(same bool, err error) error {
	now, _ := fingerprint.StampOf(m.paths...)
	if err == nil && !same || err != nil && !slices.Equal(now, m.stamp) {
		m.forget()
		return changed(m.paths[0])
	}
	return err
}
