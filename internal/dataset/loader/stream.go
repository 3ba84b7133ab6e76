package loader

import (
	"context"
	"fmt"
	"iter"
	"os"
	"slices"

	"golang.org/x/sync/errgroup"

	"handoff/internal/dataset"
	"handoff/internal/dataset/shard"
	"handoff/internal/rng"
)

const (
	// parallelFetches is how many shards are fetched at once.
	parallelFetches = 4
	// batchBuffers lets one batch be read while another is in use.
	batchBuffers = 2
)

// A window is some shards that are open together, and whose rows are read before any others.
// Rows are read straight from the files, so a window costs disk space and no memory.
type window struct {
	holdings []shard.Holding
	order    *rng.Stream // nil reads the rows as they are stored
	skip     int         // rows that an earlier attempt has used
	files    []*os.File
}

// pick is a row of a window.
type pick struct {
	shard.Member
	file int
}

// shuffledWindows deals the shards into windows of nearly equal size, anew in each epoch. Rows were
// scattered over the shards when they were packed, so every window is a random sample of them.
func (l *Loader) shuffledWindows(order rng.Stream) []window {
	holdings := slices.Clone(l.holdings)
	shuffle(order, holdings)
	windows := make([]window, (len(holdings)+l.window-1)/l.window)
	for i := range windows {
		from, to := i*len(holdings)/len(windows), (i+1)*len(holdings)/len(windows)
		windows[i] = window{holdings: holdings[from:to], order: new(order.Sub(uint64(i)))}
	}
	return windows
}

func (l *Loader) storedWindows() []window {
	var windows []window
	for holdings := range slices.Chunk(l.holdings, parallelFetches) {
		windows = append(windows, window{holdings: holdings})
	}
	return windows
}

func (w *window) rows() int {
	n := 0
	for _, h := range w.holdings {
		n += len(h.Members)
	}
	return n
}

func (w *window) picks() []pick {
	picks := make([]pick, 0, w.rows())
	for file, h := range w.holdings {
		for _, m := range h.Members {
			picks = append(picks, pick{m, file})
		}
	}
	if w.order != nil {
		shuffle(*w.order, picks)
	}
	return picks[w.skip:]
}

func (w *window) close() {
	for _, f := range w.files {
		if f != nil {
			_ = f.Close() // it was only read
		}
	}
}

// stream gives the rows of windows, less the first skip. One goroutine opens the next window and
// another reads the next batch while the caller works.
func (l *Loader) stream(ctx context.Context, windows []window, batchSize, skip int) iter.Seq2[Batch, error] {
	return func(yield func(Batch, error) bool) {
		ctx, cancel := context.WithCancel(ctx)
		group, ctx := errgroup.WithContext(ctx)
		defer func() {
			cancel()
			_ = group.Wait() // any failure has been given to the caller, or the caller has left
		}()
		opened, full, free := make(chan window), make(chan Batch), make(chan Batch, batchBuffers)
		size := min(batchSize, len(l.rows))
		for range batchBuffers {
			free <- Batch{Table: dataset.NewTable(l.input, size), Index: sequence(size)}
		}
		group.Go(func() error { return l.openWindows(ctx, windows, skip, opened) })
		group.Go(func() error {
			defer close(full)
			return l.readBatches(ctx, opened, free, full)
		})
		for b := range full {
			if !yield(b, nil) {
				return
			}
			free <- b
		}
		if err := group.Wait(); err != nil {
			yield(Batch{}, err)
		}
	}
}

// openWindows closes opened only when it has sent every window, so that a failure is never taken
// for the end of the rows.
func (l *Loader) openWindows(ctx context.Context, windows []window, skip int, opened chan<- window) error {
	for _, w := range windows {
		if skip >= w.rows() {
			skip -= w.rows()
			continue
		}
		w.skip, skip = skip, 0
		w.files = make([]*os.File, len(w.holdings))
		fetches, fetchCtx := errgroup.WithContext(ctx)
		fetches.SetLimit(parallelFetches)
		for i, h := range w.holdings {
			fetches.Go(func() (err error) {
				w.files[i], err = l.in.Open(fetchCtx, h.Input, h.Shard.File)
				return err
			})
		}
		err := fetches.Wait()
		if err == nil {
			err = send(ctx, opened, w)
		}
		if err != nil {
			w.close()
			return err
		}
	}
	close(opened)
	return nil
}

// batcher gathers rows into batches.
type batcher struct {
	*Loader
	free    <-chan Batch
	full    chan<- Batch
	current Batch // it has no table between batches
}

func (l *Loader) readBatches(ctx context.Context, opened <-chan window, free <-chan Batch, full chan<- Batch) error {
	b := batcher{Loader: l, free: free, full: full}
	for {
		select {
		case <-ctx.Done():
			return ctx.Err()
		case w, more := <-opened:
			if !more {
				return b.flush(ctx)
			}
			if err := b.readWindow(ctx, w); err != nil {
				return err
			}
		}
	}
}

func (b *batcher) readWindow(ctx context.Context, w window) error {
	defer w.close()
	size := b.input.RowLen()
	for _, p := range w.picks() {
		if b.current.Table == nil {
			select {
			case <-ctx.Done():
				return ctx.Err()
			case b.current = <-b.free:
				b.current.At, b.current.Rows = b.current.At[:0], b.current.Rows[:0]
			}
		}
		batch := &b.current
		pixels := batch.Table.Pixels[len(batch.At)*size:][:size]
		if _, err := w.files[p.file].ReadAt(pixels, int64(p.Slot)*int64(size)); err != nil {
			return fmt.Errorf("reading row %d from its shard: %w", b.rows[p.Position], err)
		}
		batch.At, batch.Rows = append(batch.At, p.Position), append(batch.Rows, b.rows[p.Position])
		if len(batch.At) == batch.Table.Rows {
			if err := b.flush(ctx); err != nil {
				return err
			}
		}
	}
	return nil
}

// flush hands the current batch over. Only the last can be short, so its buffer may shrink.
func (b *batcher) flush(ctx context.Context) error {
	batch := b.current
	if batch.Table == nil {
		return nil
	}
	b.current = Batch{}
	batch.Index = batch.Index[:len(batch.At)]
	batch.Table.Truncate(len(batch.At))
	return send(ctx, b.full, batch)
}

func send[T any](ctx context.Context, to chan<- T, v T) error {
	select {
	case to <- v:
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}
