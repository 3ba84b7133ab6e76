//go:build gpu

package table

import (
	"fmt"
	"io"
)

// readParquet keeps the large Parquet library out of the GPU's job runner, whose jobs read no tables.
func (t *Table) readParquet(io.Reader, io.Reader) error {
	return fmt.Errorf("%s is Parquet, which a program built with the tag gpu does not read", t.Name)
}
