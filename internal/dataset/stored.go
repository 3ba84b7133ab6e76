package dataset

import (
	"context"
	"fmt"
	"slices"

	"handoff/internal/fault"
	"handoff/internal/format/npy"
	"handoff/internal/jobs/job"
)

// Need says what a job reads besides the splits and their labels.
type Need uint8

// The needs, which may be combined.
const (
	Examples Need = 1 << iota
	Columns       // groups, expert answers and votes
)

// The names of the inputs through which data reaches a job.
const (
	SplitInput   = "data.split"
	ColumnsInput = "data.columns"
	VectorsInput = "data.vectors"
)

// PartInput names the input that holds the i-th part of the examples.
func PartInput(i int) string { return fmt.Sprintf("data.part.%d", i) }

// formatVersion is the version of the files that WriteHeader describes.
const formatVersion = 1

const headerFile = "header.json"

type header[T any] struct {
	Version int `json:"version"`
	Content T   `json:"content"`
}

// WriteHeader writes the file that describes the others of a result, with the format's version.
func WriteHeader[T any](ctx context.Context, out job.Outputs, content T) error {
	return job.WriteJSON(ctx, out, headerFile, header[T]{formatVersion, content})
}

// ReadHeader reads what WriteHeader wrote.
func ReadHeader[T any](ctx context.Context, in job.Inputs, input string) (T, error) {
	var h header[T]
	err := job.ReadJSON(ctx, in, input, headerFile, &h)
	if err == nil && h.Version != formatVersion {
		err = fault.Final(fmt.Errorf("input %s has format version %d, and this release reads version %d", input, h.Version, formatVersion))
	}
	return h.Content, err
}

// WriteColumns writes each column that has elements as a .npy file.
func WriteColumns(ctx context.Context, out job.Outputs, columns map[string]*[]int32) error {
	for name, column := range columns {
		if len(*column) == 0 {
			continue
		}
		if err := out.Write(ctx, name+".npy", npy.Encode([]int{len(*column)}, *column)); err != nil {
			return err
		}
	}
	return nil
}

// ReadColumns fills in the columns that WriteColumns wrote.
func ReadColumns(ctx context.Context, in job.Inputs, input string, columns map[string]*[]int32) error {
	files := in.Files(input)
	for name, column := range columns {
		if !slices.Contains(files, name+".npy") {
			continue
		}
		a, err := readArray(ctx, in, input, name+".npy")
		if err != nil {
			return err
		}
		if *column, err = a.Ints(); err != nil {
			return fmt.Errorf("reading %s of input %s: %w", name, input, err)
		}
	}
	return nil
}

func readArray(ctx context.Context, in job.Inputs, input, name string) (*npy.Array, error) {
	data, err := in.Read(ctx, input, name)
	if err != nil {
		return nil, err
	}
	return npy.Decode(data)
}

type splitHeader struct {
	Info Info  `json:"info"`
	Seed int64 `json:"seed"`
}

func (d *Data) storedColumns() map[string]*[]int32 {
	columns := map[string]*[]int32{}
	for name, s := range d.Splits() {
		columns[name+".rows"] = &s.Rows
		columns[name+".labels"] = &s.Labels
		columns[name+".truth"] = &s.Truth
		columns[name+".units"] = &s.Units
	}
	return columns
}

// Write stores the data, less its side columns, as the result of a split job.
func (d *Data) Write(ctx context.Context, out job.Outputs) error {
	if err := WriteColumns(ctx, out, d.storedColumns()); err != nil {
		return err
	}
	return WriteHeader(ctx, out, splitHeader{d.Info, d.Seed})
}

// Load reads the data from a job's inputs, with the side columns if the job has them.
func Load(ctx context.Context, in job.Inputs) (*Data, error) {
	h, err := ReadHeader[splitHeader](ctx, in, SplitInput)
	if err != nil {
		return nil, err
	}
	d := &Data{Info: h.Info, Seed: h.Seed}
	if err := ReadColumns(ctx, in, SplitInput, d.storedColumns()); err != nil {
		return nil, err
	}
	if len(in.Files(ColumnsInput)) == 0 {
		return d, nil
	}
	var sides SideColumns
	if err := sides.read(ctx, in); err != nil {
		return nil, err
	}
	d.Attach(sides)
	return d, nil
}

const votesFile = "votes.npy"

func (c *SideColumns) storedColumns() map[string]*[]int32 {
	return map[string]*[]int32{"groups": &c.Groups, "answers": &c.Answers}
}

// Write stores the columns as an upload.
func (c *SideColumns) Write(ctx context.Context, out job.Outputs) error {
	if err := WriteColumns(ctx, out, c.storedColumns()); err != nil {
		return err
	}
	if c.Votes != nil {
		if err := out.Write(ctx, votesFile, npy.Encode([]int{len(c.Votes)}, c.Votes)); err != nil {
			return err
		}
	}
	return WriteHeader(ctx, out, c.Sides())
}

func (c *SideColumns) read(ctx context.Context, in job.Inputs) error {
	sides, err := ReadHeader[Sides](ctx, in, ColumnsInput)
	if err != nil {
		return err
	}
	c.GroupNames = sides.Groups
	if sides.HasVotes {
		votes, err := readArray(ctx, in, ColumnsInput, votesFile)
		if err != nil {
			return err
		}
		c.Votes = votes.Float32s()
	}
	return ReadColumns(ctx, in, ColumnsInput, c.storedColumns())
}
