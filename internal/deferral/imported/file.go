package imported

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"handoff/internal/dataset"
	"handoff/internal/dataset/fingerprint"
	"handoff/internal/fault"
	"handoff/internal/format/npy"
)

// File is a file of predictions whose shape is known, and whose values have not been looked at.
type File struct {
	name  string // as the user gave it
	path  string
	stamp fingerprint.Stamp
	contents
}

// contents is an array or a table.
type contents interface {
	// shape has the rows first.
	shape() []int
	// fit returns the contents with the rows and columns that suit what is wanted.
	fit(want Expected) (contents, error)
	// narrow reports whether a float32 holds every value exactly.
	narrow() bool
	// header returns the names of the columns in use, if they have any, and of those left out.
	header() (used, ignored []string)
	// cells returns all values as text.
	cells() ([]string, error)
	// scan visits the values, some rows at a time. The visitor may keep them.
	scan(rows int, visit func(values []float64) error) error
	// where names the row of a value for a message.
	where(row int) string
}

// Open opens a .npy file, an array of a .npz file, or a table. The decimal mark is that of
// table.Options.
func Open(ctx context.Context, name string, decimal rune) (*File, error) {
	path, _ := npy.SplitName(name)
	if info, err := os.Stat(path); err != nil {
		return nil, fault.Input(fmt.Errorf("%s: %w", path, errors.Unwrap(err)))
	} else if info.IsDir() {
		return nil, fault.Inputf("%s is a folder, not an array or a table", path)
	}
	f := &File{name: name, path: path}
	var err error
	if f.stamp, err = fingerprint.StampOf(path); err != nil {
		return nil, fault.Input(err)
	}
	switch extension := strings.ToLower(filepath.Ext(path)); {
	case npy.IsArrayFile(path):
		f.contents, err = openArray(name)
	case slices.Contains([]string{".pt", ".pth", ".pkl", ".pickle", ".joblib"}, extension):
		err = fault.Inputf("%s holds pickled Python objects, which are never loaded; save the predictions with numpy.save", path)
	default:
		f.contents, err = openSheet(ctx, path, decimal)
	}
	return f, err
}

// fitted returns the file with the rows and columns that suit what is wanted.
func (f *File) fitted(want Expected) (_ *File, err error) {
	fitted := *f
	fitted.contents, err = f.fit(want)
	return &fitted, err
}

// Rows returns how many rows the file seems to have.
func (f *File) Rows() int { return f.shape()[0] }

// width returns how many values a row has.
func (f *File) width() int { return npy.Header{Shape: f.shape()[1:]}.Len() }

// Classes returns how many classes the file seems to have, or 0 if its shape does not tell.
func (f *File) Classes(tasks int) int {
	width := f.width()
	if s, ok := f.contents.(*sheet); ok && tasks > 1 {
		width = s.choose(Expected{Tasks: tasks}).width()
	}
	if width <= tasks || width%tasks != 0 {
		return 0
	}
	return width / tasks
}

// HasColumnsFor reports whether a table of one task has a column for each of some classes, which its
// names alone did not show.
func (f *File) HasColumnsFor(classes []string) bool {
	s, ok := f.contents.(*sheet)
	return ok && f.width() < len(classes) && s.choose(Expected{Tasks: 1, Classes: classes}).width() == len(classes)
}

// ClassNames returns what a table's header calls the classes, or nil if it has no name for each.
func (f *File) ClassNames() []string {
	used, _ := f.header()
	names := dataset.WithoutAffixes(used)
	if len(names) < 2 || len(dataset.Distinct(names)) < len(names) {
		return nil
	}
	return names
}

// unchanged refuses a file that has been written to since it was opened.
func (f *File) unchanged() error {
	if stamp, err := fingerprint.StampOf(f.path); err != nil || !slices.Equal(stamp, f.stamp) {
		return fault.Inputf("%s changed while it was being read; try again once it is complete", f.path)
	}
	return nil
}
