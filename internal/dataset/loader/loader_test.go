package loader

import (
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"iter"
	"os"
	"slices"
	"sync"
	"testing"

	"handoff/internal/dataset"
	"handoff/internal/dataset/preprocess"
	"handoff/internal/dataset/shard"
	"handoff/internal/jobs/job/jobtest"
)

const (
	testParts   = 12
	rowsPerPart = 25
)

// watchedEnv remembers the files that it has opened, and fails on one input.
type watchedEnv struct {
	*jobtest.Env
	failing string
	mu      sync.Mutex
	opened  []*os.File
	most    int
}

func (e *watchedEnv) Open(ctx context.Context, input, name string) (*os.File, error) {
	if input == e.failing {
		return nil, os.ErrPermission
	}
	f, err := e.Env.Open(ctx, input, name)
	e.mu.Lock()
	defer e.mu.Unlock()
	e.opened = append(e.opened, f)
	e.most = max(e.most, e.stillOpen())
	return f, err
}

func (e *watchedEnv) stillOpen() int {
	e.opened = slices.DeleteFunc(e.opened, func(f *os.File) bool {
		_, err := f.Stat()
		return err != nil
	})
	return len(e.opened)
}

// newLoader stores images whose pixels spell their row's ID, and loads two thirds of them.
func newLoader(t *testing.T, streamed bool) (*Loader, *watchedEnv) {
	t.Helper()
	input := dataset.Input{
		Kind: dataset.Image, Height: 2, Width: 2, StoredHeight: 2, StoredWidth: 2, Channels: 1,
		Mean: []float32{0}, Std: []float32{1}, Streamed: streamed,
	}
	split := jobtest.NewEnv(t, nil)
	err := (&preprocess.Description{Version: preprocess.Version, Input: input}).Write(t.Context(), split)
	inputs := map[string]jobtest.Result{dataset.SplitInput: split.Out}
	for part := range testParts {
		out := jobtest.NewEnv(t, nil)
		w := shard.NewWriter(out)
		for i := range rowsPerPart {
			row := int32(part*rowsPerPart + i)
			err = errors.Join(err, w.Add(t.Context(), shard.Record{Row: row, Data: binary.LittleEndian.AppendUint32(nil, uint32(row))}))
		}
		err, inputs[dataset.PartInput(part)] = errors.Join(err, w.Close(t.Context())), out.Out
	}
	rows := slices.DeleteFunc(sequence(testParts*rowsPerPart), func(row int32) bool { return row%3 == 0 })
	slices.Reverse(rows)
	env := &watchedEnv{Env: jobtest.NewEnv(t, inputs)}
	l, openErr := Open(t.Context(), env, dataset.Info{Input: input}, rows)
	if err := errors.Join(err, openErr); err != nil {
		t.Fatal(err)
	}
	l.window = 4
	return l, env
}

// collect returns the IDs in each batch, having checked that its fields agree.
func collect(t *testing.T, l *Loader, batches iter.Seq2[Batch, error]) [][]int32 {
	t.Helper()
	var all [][]int32
	for b, err := range batches {
		if err != nil {
			t.Fatal(err)
		}
		for i, row := range b.Rows {
			pixels := int32(binary.LittleEndian.Uint32(b.Table.Pixels[4*b.Index[i]:]))
			if pixels != row || l.rows[b.At[i]] != row || len(b.Index) != len(b.Rows) || len(b.Table.Pixels) != 4*b.Table.Rows {
				t.Fatalf("row %d has the pixels of %d, and the position of %d", row, pixels, l.rows[b.At[i]])
			}
		}
		all = append(all, slices.Clone(b.Rows))
	}
	return all
}

func TestPassesCoverTheRowsAndResumeExactly(t *testing.T) {
	const size = 32
	for _, streamed := range []bool{false, true} {
		t.Run(fmt.Sprint("streamed=", streamed), func(t *testing.T) {
			l, env := newLoader(t, streamed)
			ctx, want := t.Context(), slices.Sorted(slices.Values(l.rows))
			epoch := collect(t, l, l.Shuffled(ctx, 1, 0, size, 0))
			for _, pass := range [][][]int32{epoch, collect(t, l, l.Scan(ctx, size))} {
				if len(pass) != l.Steps(size) || len(pass[0]) != size || !slices.Equal(slices.Sorted(slices.Values(slices.Concat(pass...))), want) {
					t.Fatalf("a pass gives %v", pass)
				}
			}
			for step := range l.Steps(size) + 1 {
				if got := collect(t, l, l.Shuffled(ctx, 1, 0, size, step)); !slices.EqualFunc(got, epoch[step:], slices.Equal) {
					t.Fatalf("resuming at step %d gives other batches", step)
				}
			}
			if slices.Equal(collect(t, l, l.Shuffled(ctx, 1, 1, size, 0))[0], epoch[0]) || slices.Equal(collect(t, l, l.Shuffled(ctx, 2, 0, size, 0))[0], epoch[0]) {
				t.Error("the order ignores the epoch or the seed")
			}
			if env.stillOpen() > 0 || env.most > 2*max(l.window, parallelFetches) || (l.Resident() == nil) != streamed {
				t.Errorf("%d files are left open, and %d were open at once", env.stillOpen(), env.most)
			}
		})
	}
}

func TestAnyTwoShardsMeetInABatch(t *testing.T) {
	l, _ := newLoader(t, true)
	met := map[[2]int32]bool{}
	for epoch := range 30 {
		for b, err := range l.Shuffled(t.Context(), 0, epoch, 8, 0) {
			if err != nil {
				t.Fatal(err)
			}
			for _, row := range b.Rows {
				met[[2]int32{b.Rows[0] / rowsPerPart, row / rowsPerPart}] = true
			}
		}
	}
	if len(met) != testParts*testParts {
		t.Errorf("%d of %d pairs met", len(met), testParts*testParts)
	}
}

func TestStreamEndsCleanly(t *testing.T) {
	l, env := newLoader(t, true)
	for range l.Shuffled(t.Context(), 0, 0, 8, 0) {
		break
	}
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	var last error
	for _, last = range l.Scan(ctx, 1) {
		cancel()
	}
	if !errors.Is(last, context.Canceled) {
		t.Errorf("a cancelled pass ends with %v", last)
	}
	env.failing = dataset.PartInput(testParts - 1)
	for _, err := range l.Scan(t.Context(), 8) {
		last = err
	}
	if !errors.Is(last, os.ErrPermission) || env.stillOpen() > 0 {
		t.Errorf("a failed pass ends with %v, and %d open files", last, env.stillOpen())
	}
}
