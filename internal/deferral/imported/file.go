package imported

import (
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"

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
	// expect settles any doubt about the number of rows.
	expect(rows int)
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

// SplitName parts a name such as all.npz:small into the file and the array in it. The array is
// empty if the name picks none.
func SplitName(name string) (path, array string) {
	const extension = ".npz"
	at := strings.LastIndex(name, extension+":")
	if _, err := os.Stat(name); at < 0 || err == nil {
		return name, ""
	}
	return name[:at+len(extension)], name[at+len(extension)+1:]
}

// Open opens a .npy file, an array of a .npz file, or a CSV file. The decimal mark is that of
// table.Options.
func Open(name string, decimal rune) (*File, error) {
	path, array := SplitName(name)
	if info, err := os.Stat(path); err != nil {
		return nil, fault.Input(fmt.Errorf("%s: %w", path, errors.Unwrap(err)))
	} else if info.IsDir() {
		return nil, fault.Inputf("%s is a folder, not a .npy, .npz or CSV file", path)
	}
	f := &File{name: name, path: path}
	var err error
	if f.stamp, err = fingerprint.StampOf(path); err != nil {
		return nil, fault.Input(err)
	}
	switch extension := strings.ToLower(filepath.Ext(path)); {
	case npy.IsArrayFile(path):
		f.contents, err = openArray(name, path, array)
	case slices.Contains([]string{".pt", ".pth", ".pkl", ".pickle", ".joblib"}, extension):
		err = fault.Inputf("%s holds pickled Python objects, which are never loaded; save the predictions with numpy.save", path)
	default:
		f.contents, err = openSheet(path, decimal)
	}
	return f, err
}

// Rows returns how many rows the file seems to have.
func (f *File) Rows() int { return f.shape()[0] }

// width returns how many values a row has.
func (f *File) width() int { return npy.Header{Shape: f.shape()[1:]}.Len() }

// Classes returns how many classes the file seems to have, or 0 if its shape does not tell.
func (f *File) Classes(tasks int) int {
	if f.width() <= tasks || f.width()%tasks != 0 {
		return 0
	}
	return f.width() / tasks
}

// unchanged refuses a file that has been written to since it was opened.
func (f *File) unchanged() error {
	if stamp, err := fingerprint.StampOf(f.path); err != nil || !slices.Equal(stamp, f.stamp) {
		return fault.Inputf("%s changed while it was being read; try again once it is complete", f.path)
	}
	return nil
}

// array is a .npy file or an array of a .npz file. It is read anew each time, as it may be large.
type array struct {
	npy.Header
	name, path string
	names      []string // the arrays to look for
}

func openArray(name, path, chosen string) (*array, error) {
	a := &array{name: name, path: path, names: []string{"probs", "probabilities", "logits", "predictions", "preds", "scores", "answers"}}
	if chosen != "" {
		a.names = []string{chosen}
	}
	if err := a.checkArchive(chosen); err != nil {
		return nil, err
	}
	r, err := npy.OpenNamed(path, a.names...)
	if err != nil {
		return nil, err
	}
	defer r.Close()
	a.Header = r.Header
	if len(a.Shape) == 0 || len(a.Shape) > 3 || a.Len() == 0 {
		return nil, fault.Inputf("%s has shape %s; predictions are (rows, classes), or (rows,) for plain answers", name, npy.FormatShape(a.Shape))
	}
	return a, nil
}

// checkArchive refuses a .npz file in which it is not clear which array is meant.
func (a *array) checkArchive(chosen string) error {
	if !npy.IsArchive(a.path) {
		return nil
	}
	archive, err := npy.OpenArchive(a.path)
	if err != nil {
		return err
	}
	defer archive.Close()
	have := archive.Names()
	switch {
	case len(have) == 0:
		return fault.Inputf("%s holds no array", a.path)
	case len(have) == 1 && chosen == "", slices.ContainsFunc(a.names, func(name string) bool { return slices.Contains(have, name) }):
		return nil
	}
	return fault.Inputf("%s has the arrays %s; choose one, as in %s:%s", a.path, strings.Join(have, ", "), filepath.Base(a.path), have[0])
}

func (a *array) shape() []int                     { return a.Shape }
func (a *array) expect(int)                       {}
func (a *array) header() (used, ignored []string) { return nil, nil }
func (a *array) where(row int) string             { return fmt.Sprintf("%s, row %d", a.name, row) }

func (a *array) narrow() bool { return a.Width <= 2 || a.Kind == npy.Float && a.Width == 4 }

func (a *array) cells() ([]string, error) {
	whole, err := npy.ReadNamed(a.path, a.names...)
	if err != nil {
		return nil, err
	}
	return whole.Strings(), nil
}

func (a *array) scan(rows int, visit func([]float64) error) error {
	if a.IsText() {
		return fault.Inputf("%s holds text, not numbers", a.name)
	}
	r, err := npy.OpenNamed(a.path, a.names...)
	if err != nil {
		return err
	}
	defer r.Close()
	if !slices.Equal(r.Shape, a.Shape) {
		return fault.Inputf("%s changed while it was being read", a.path)
	}
	for {
		part, err := r.Next(rows)
		if errors.Is(err, io.EOF) {
			return nil
		}
		if err == nil {
			err = visit(part.Float64s())
		}
		if err != nil {
			return err
		}
	}
}
