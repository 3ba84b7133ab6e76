package command

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"os"
	"path"

	"golang.org/x/sync/errgroup"

	"handoff/internal/dataset"
	"handoff/internal/dataset/loader"
	"handoff/internal/dataset/shard"
	"handoff/internal/format/npy"
)

const (
	shardsFolder    = "shards"
	parallelFetches = 4
)

// storedShard is one file of an input.
type storedShard struct{ input, file string }

// writeExamples writes each split as one array or, if its images are too many to hold, as an index
// into the shards.
func (f *folder) writeExamples(ctx context.Context) error {
	info := f.data.Info
	if info.Input.Kind == dataset.None {
		return f.writeRequests(ctx)
	}
	shards := map[storedShard]int{}
	for _, s := range f.splits {
		examples, err := loader.Open(ctx, f.in, info, s.Rows)
		if err != nil {
			return err
		}
		if table := examples.Resident(); table != nil {
			err = f.dir.Stream(s.file("x.npy"), 0o600, func(w io.Writer) error { return writeTable(w, info.Input, table) })
		} else {
			err = f.writeIndex(ctx, s, shards)
		}
		if err == nil && info.Input.Kind == dataset.Tokens {
			err = f.writeTexts(ctx, s)
		}
		if err != nil {
			return err
		}
	}
	fetches, ctx := errgroup.WithContext(ctx)
	fetches.SetLimit(parallelFetches)
	for stored, number := range shards {
		fetches.Go(func() error {
			return f.placeShard(ctx, stored, path.Join(inputsFolder, shardsFolder, fmt.Sprint(number)))
		})
	}
	return fetches.Wait()
}

func writeTable(w io.Writer, in dataset.Input, t *dataset.Table) error {
	switch in.Kind {
	case dataset.Image:
		return npy.Write(w, []int{t.Rows, in.StoredHeight, in.StoredWidth, in.Channels}, t.Pixels)
	case dataset.Tokens:
		return npy.Write(w, []int{t.Rows, in.Length}, t.Tokens)
	}
	return npy.Write(w, []int{t.Rows, in.Features}, t.Features)
}

// writeIndex writes the shard and the byte offset of each row, and numbers the shards that are new.
func (f *folder) writeIndex(ctx context.Context, s split, shards map[storedShard]int) error {
	holdings, err := shard.Locate(ctx, f.in, s.Rows)
	if err != nil {
		return err
	}
	index := make([]int64, 2*s.Len())
	for _, h := range holdings {
		stored := storedShard{h.Input, h.Shard.File}
		if _, known := shards[stored]; !known {
			shards[stored] = len(shards)
		}
		for _, m := range h.Members {
			index[2*m.Position], index[2*m.Position+1] = int64(shards[stored]), int64(m.Slot)*int64(f.data.Info.Input.RowLen())
		}
	}
	return f.dir.Write(s.file("index.npy"), npy.Encode([]int{s.Len(), 2}, index))
}

// placeShard links to the local copy of a shard, so that the jobs of one machine share it. Across
// file systems it copies.
func (f *folder) placeShard(ctx context.Context, stored storedShard, name string) error {
	from, err := f.in.Open(ctx, stored.input, stored.file)
	if err != nil {
		return err
	}
	defer from.Close()
	if os.MkdirAll(f.dir.Path(path.Dir(name)), 0o700) == nil && os.Link(from.Name(), f.dir.Path(name)) == nil {
		return nil
	}
	return f.dir.Stream(name, 0o400, func(to io.Writer) error {
		_, err := io.Copy(to, from)
		return err
	})
}

// writeTexts writes the texts as they were before tokenising, for programs with a tokeniser of their own.
func (f *folder) writeTexts(ctx context.Context, s split) error {
	texts := make([]string, s.Len())
	err := shard.Visit(ctx, f.in, s.Rows, func(position int, text []byte) error {
		texts[position] = string(text)
		return nil
	})
	if err != nil {
		return err
	}
	var encoded bytes.Buffer
	if err := json.NewEncoder(&encoded).Encode(texts); err != nil {
		return err
	}
	return f.dir.Write(s.file(textsFile), encoded.Bytes())
}
