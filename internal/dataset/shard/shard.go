// Package shard stores examples as records, a few megabytes of them to a file.
//
// A part is the result of one upload or job: shard files that hold nothing but records, end to
// end, and an index that says which rows they are.
package shard

import (
	"context"
	"fmt"

	"handoff/internal/dataset"
	"handoff/internal/jobs/job"
)

// targetBytes is the size that a shard stays under, unless one record is larger.
const targetBytes = 8 << 20

// Record is one example.
type Record struct {
	Row  int32
	Name string // the file that it came from, if any, for messages
	Data []byte
}

// Shard lists the records of one file.
type Shard struct {
	File  string   `json:"file"`
	Rows  []int32  `json:"rows"`
	Sizes []int32  `json:"sizes"`
	Names []string `json:"names,omitempty"`
}

// Index lists the shards of a part.
type Index struct {
	Input   string  `json:"-"` // the job input that it was read from
	Shards  []Shard `json:"shards"`
	Skipped []int32 `json:"skipped,omitempty"` // rows whose images could not be read
}

// Writer writes one part.
type Writer struct {
	out     job.Outputs
	index   Index
	current Shard
	data    []byte
}

// NewWriter starts a part.
func NewWriter(out job.Outputs) *Writer { return &Writer{out: out} }

// Add appends a copy of a record. Either all records of a part have names, or none.
func (w *Writer) Add(ctx context.Context, r Record) error {
	if len(w.data)+len(r.Data) > targetBytes {
		if err := w.flush(ctx); err != nil {
			return err
		}
	}
	if w.data == nil {
		w.data = make([]byte, 0, targetBytes)
	}
	w.data = append(w.data, r.Data...)
	w.current.Rows = append(w.current.Rows, r.Row)
	w.current.Sizes = append(w.current.Sizes, int32(len(r.Data)))
	if r.Name != "" {
		w.current.Names = append(w.current.Names, r.Name)
	}
	return ctx.Err()
}

// Skip notes that a row has no record.
func (w *Writer) Skip(row int32) { w.index.Skipped = append(w.index.Skipped, row) }

func (w *Writer) flush(ctx context.Context) error {
	if len(w.current.Rows) == 0 {
		return nil
	}
	w.current.File = fmt.Sprintf("shard-%05d", len(w.index.Shards))
	w.index.Shards = append(w.index.Shards, w.current)
	err := w.out.Write(ctx, w.current.File, w.data)
	w.current, w.data = Shard{}, w.data[:0]
	return err
}

// Close writes the last shard and the index.
func (w *Writer) Close(ctx context.Context) error {
	if err := w.flush(ctx); err != nil {
		return err
	}
	return dataset.WriteHeader(ctx, w.out, w.index)
}

// ReadIndex reads the index of the part that is the given input.
func ReadIndex(ctx context.Context, in job.Inputs, input string) (Index, error) {
	index, err := dataset.ReadHeader[Index](ctx, in, input)
	index.Input = input
	return index, err
}

// ReadParts reads the index of every part of the examples among a job's inputs.
func ReadParts(ctx context.Context, in job.Inputs) ([]Index, error) {
	var parts []Index
	for i := 0; len(in.Files(dataset.PartInput(i))) > 0; i++ {
		index, err := ReadIndex(ctx, in, dataset.PartInput(i))
		if err != nil {
			return nil, err
		}
		parts = append(parts, index)
	}
	return parts, nil
}

// Read returns the records of a shard of the given input.
func (s Shard) Read(ctx context.Context, in job.Inputs, input string) ([]Record, error) {
	data, err := in.Read(ctx, input, s.File)
	if err != nil {
		return nil, err
	}
	records := make([]Record, len(s.Rows))
	for i, row := range s.Rows {
		if i >= len(s.Sizes) || s.Sizes[i] < 0 || int(s.Sizes[i]) > len(data) {
			return nil, fmt.Errorf("%s of input %s does not match its index", s.File, input)
		}
		records[i] = Record{Row: row, Data: data[:s.Sizes[i]]}
		if i < len(s.Names) {
			records[i].Name = s.Names[i]
		}
		data = data[s.Sizes[i]:]
	}
	return records, nil
}

// Visit calls visit with the record of each of rows and its position there, in stored order.
// The rows must be distinct. It reads only the shards that it needs, one at a time.
func Visit(ctx context.Context, in job.Inputs, rows []int32, visit func(position int, data []byte) error) error {
	holdings, err := Locate(ctx, in, rows)
	if err != nil {
		return err
	}
	for _, h := range holdings {
		records, err := h.Shard.Read(ctx, in, h.Input)
		if err != nil {
			return err
		}
		for _, m := range h.Members {
			if err := visit(int(m.Position), records[m.Slot].Data); err != nil {
				return err
			}
		}
	}
	return nil
}

// Holding is a shard, and those of its records that were asked for.
type Holding struct {
	Input   string
	Shard   Shard
	Members []Member
}

// Member places a record within its shard, and within the list of rows that was asked for.
type Member struct{ Slot, Position int32 }

// Locate finds the shards that hold rows, which must be distinct. They come in stored order.
func Locate(ctx context.Context, in job.Inputs, rows []int32) ([]Holding, error) {
	parts, err := ReadParts(ctx, in)
	if err != nil {
		return nil, err
	}
	positions := make(map[int32]int32, len(rows))
	for i, row := range rows {
		positions[row] = int32(i)
	}
	var holdings []Holding
	found := 0
	for _, part := range parts {
		for _, s := range part.Shards {
			h := Holding{Input: part.Input, Shard: s}
			for slot, row := range s.Rows {
				if position, ok := positions[row]; ok {
					h.Members = append(h.Members, Member{int32(slot), position})
				}
			}
			if found += len(h.Members); len(h.Members) > 0 {
				holdings = append(holdings, h)
			}
		}
	}
	if found != len(rows) {
		return nil, fmt.Errorf("the job's inputs hold examples for %d of the %d rows asked for", found, len(rows))
	}
	return holdings, nil
}
