// Package dataset is what jobs see of the data: its description, and the rows of each split with
// their labels and side columns. The packages below it lead from the user's files to batches.
package dataset

// Missing stands for a masked label, and for an absent answer or group.
const Missing = -1

// Info describes a data set.
//
// Every row has an ID: the rows of the training file come first, in the file's order, and those of
// the test file follow.
type Info struct {
	Classes   []string `json:"classes"`
	Tasks     []string `json:"tasks"` // a single task has the empty name
	TrainRows int      `json:"train_rows"`
	TestRows  int      `json:"test_rows"`
	Input     Input    `json:"input"`
	Sides     `json:"-"`
	// Placeholder says that the data is absent, so that all else here is a guess, good only for
	// listing jobs.
	Placeholder bool `json:"placeholder,omitzero"`
}

// Rows returns the number of rows in all files.
func (i Info) Rows() int { return i.TrainRows + i.TestRows }

// Sides says which side columns there are. A job learns of them only if it asked for Columns.
type Sides struct {
	Groups     []string `json:"groups,omitempty"`
	HasAnswers bool     `json:"has_answers,omitzero"`
	HasVotes   bool     `json:"has_votes,omitzero"`
}

// Kind is the form of the examples.
type Kind string

// The kinds of example.
const (
	None     Kind = ""         // labels alone
	Image    Kind = "image"    // uint8, height x width x channels
	Features Kind = "features" // a float32 vector
	Tokens   Kind = "tokens"   // int32 token IDs, padded
)

// The token IDs that stand for no word.
const (
	PaddingToken = 0
	UnknownToken = 1
)

// Input is the shape of a model's input. Features and Vocabulary depend on the training rows, so
// while a sweep is planned they are upper bounds.
type Input struct {
	Kind Kind `json:"kind"`

	// A model sees Height x Width pixels, cut from a stored image that may be larger, as
	// (pixel/255 - Mean[channel]) / Std[channel].
	Height       int       `json:"height,omitzero"`
	Width        int       `json:"width,omitzero"`
	Channels     int       `json:"channels,omitzero"`
	StoredHeight int       `json:"stored_height,omitzero"`
	StoredWidth  int       `json:"stored_width,omitzero"`
	Mean         []float32 `json:"mean,omitempty"`
	Std          []float32 `json:"std,omitempty"`
	// Streamed images are read from their shards batch by batch, however few they are.
	Streamed bool `json:"streamed,omitzero"`

	Features int `json:"features,omitzero"`

	Length      int `json:"length,omitzero"`       // tokens in a row
	Vocabulary  int `json:"vocabulary,omitzero"`   // token IDs, with padding and unknown
	VectorWidth int `json:"vector_width,omitzero"` // of the pretrained word vectors; 0 without any
}

// RowLen returns the number of elements in one row of a table of examples.
func (in Input) RowLen() int {
	switch in.Kind {
	case Image:
		return in.StoredHeight * in.StoredWidth * in.Channels
	case Tokens:
		return in.Length
	}
	return in.Features
}

// Table holds examples row after row, in the one slice that suits their kind.
type Table struct {
	Rows     int
	Pixels   []uint8
	Features []float32
	Tokens   []int32
}

// NewTable returns a table of zeros.
func NewTable(in Input, rows int) *Table {
	t := &Table{Rows: rows}
	switch n := rows * in.RowLen(); in.Kind {
	case Image:
		t.Pixels = make([]uint8, n)
	case Tokens:
		t.Tokens = make([]int32, n)
	default:
		t.Features = make([]float32, n)
	}
	return t
}

// Truncate drops all but the first rows of a table that has some.
func (t *Table) Truncate(rows int) {
	t.Pixels = t.Pixels[:len(t.Pixels)/t.Rows*rows]
	t.Features = t.Features[:len(t.Features)/t.Rows*rows]
	t.Tokens = t.Tokens[:len(t.Tokens)/t.Rows*rows]
	t.Rows = rows
}

// Select returns some distinct rows, given in rising order. If they are all, it copies nothing.
func (t *Table) Select(rows []int) *Table {
	if len(rows) == t.Rows {
		return t
	}
	return &Table{Rows: len(rows), Pixels: gather(t.Pixels, t.Rows, rows), Features: gather(t.Features, t.Rows, rows), Tokens: gather(t.Tokens, t.Rows, rows)}
}
