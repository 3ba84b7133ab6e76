// Package limit states the largest input that is read, in any format. Each figure is far above real
// use, and a reader checks it before it allocates.
package limit

// The limits.
const (
	Rows      = 20_000_000
	Columns   = 250_000
	Classes   = 100_000 // which also keeps a stray ID from being taken for a label
	LineBytes = 32 << 20
	// Cells is the most values of a table or an array that are held at once.
	Cells = 500_000_000
	// Labels is the most labels or answers in a file, over all tasks. As text they take many times their size.
	Labels = 100_000_000
	// Predictions is the most values that one model's file may have.
	Predictions = 2_000_000_000
	// ArrayBytes is the most of an array that is held at once.
	ArrayBytes = 4 << 30
	// GeneratedBytes is the most that a generated data set may take.
	GeneratedBytes = 16 << 30
)
