// Package destination writes the file or the folder that a command's --out names. It writes whole or not
// at all, and never replaces a file that Handoff did not write.
package destination

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/google/renameio/v2"

	"handoff/internal/fault"
)

// File is a single file that a command writes.
type File struct {
	Path string
	// Kind says what Replaces accepts, as "a bundle".
	Kind string
	// Replaces reports whether the regular file at Path is an earlier output of this kind. If it is
	// nil, no file is replaced.
	Replaces func(path string) bool
}

// Check refuses a path that holds something of the user's. A command may call it before long work.
func (f File) Check() error {
	_, err := os.Lstat(f.Path)
	switch {
	case errors.Is(err, fs.ErrNotExist):
		return nil
	case err != nil:
		return fault.Inputf("%s cannot be written: %w", f.Path, err)
	case f.Replaces == nil:
		return fault.Inputf("%s exists already; choose another file with --out", f.Path)
	}
	if info, err := os.Stat(f.Path); err == nil && info.Mode().IsRegular() && f.Replaces(f.Path) {
		return nil
	}
	return fault.Inputf("%s exists and is not %s; remove it, or choose another file with --out", f.Path, f.Kind)
}

// Write gives the file what content writes, and makes its folder if need be.
func (f File) Write(content func(io.Writer) error) error {
	if err := f.Check(); err != nil {
		return err
	}
	dir := filepath.Dir(f.Path)
	if err := os.MkdirAll(dir, 0o777); err != nil {
		return fault.Inputf("%s cannot be written: %w", f.Path, err)
	}
	pending, err := renameio.NewPendingFile(f.Path, renameio.WithTempDir(dir), renameio.WithPermissions(0o666))
	if err != nil {
		return fault.Inputf("%s cannot be written: %w", f.Path, errors.Unwrap(err))
	}
	defer func() { _ = pending.Cleanup() }() // the first error says more
	if err := content(pending); err != nil {
		return fmt.Errorf("writing %s: %w", f.Path, err)
	}
	if err := f.Check(); err != nil { // writing may have taken a while
		return err
	}
	if err := pending.CloseAtomicallyReplace(); err != nil {
		return fmt.Errorf("writing %s: %w", f.Path, err)
	}
	return nil
}
