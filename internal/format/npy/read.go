package npy

import (
	"archive/zip"
	"bytes"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"handoff/internal/fault"
	"handoff/internal/format/limit"
)

// maxDeflateRatio is the most that the deflate format can shrink data.
const maxDeflateRatio = 1032

// Reader reads an array some rows at a time. Its errors are input errors that name the file.
type Reader struct {
	Header
	name  string
	r     io.Reader
	files []io.Closer
	left  int // rows not yet read
}

// NewReader reads the header of a .npy file of size bytes, which its messages call name. It takes
// over r, and closes it on failure.
func NewReader(name string, r io.ReadCloser, size int64) (*Reader, error) {
	h, err := readHeader(r, size)
	if err != nil {
		_ = r.Close()
		return nil, fault.Inputf("%s %w", name, err)
	}
	reader := &Reader{Header: h, name: name, r: r, files: []io.Closer{r}}
	if len(h.Shape) > 0 {
		reader.left = h.Shape[0]
	}
	return reader, nil
}

// Open opens a .npy file.
func Open(path string) (*Reader, error) {
	info, err := os.Stat(path)
	if err != nil {
		return nil, fault.Input(err)
	}
	if info.IsDir() {
		return nil, fault.Inputf("%s is a folder, not a .npy file", path)
	}
	f, err := os.Open(path)
	if err != nil {
		return nil, fault.Input(err)
	}
	return NewReader(path, f, info.Size())
}

// Close closes the file.
func (r *Reader) Close() error {
	var errs []error
	for _, f := range r.files {
		errs = append(errs, f.Close())
	}
	return errors.Join(errs...)
}

// Next returns up to rows more rows, along the first axis, and io.EOF after the last.
func (r *Reader) Next(rows int) (*Array, error) {
	if r.left == 0 {
		return nil, io.EOF
	}
	if r.fortran { // its rows are not contiguous
		whole, err := r.read(r.Header)
		if err != nil {
			return nil, err
		}
		r.Header, r.r = whole.Header, bytes.NewReader(whole.data)
	}
	part := r.Header
	part.Shape = slices.Clone(r.Shape)
	part.Shape[0] = min(rows, r.left)
	r.left -= part.Shape[0]
	return r.read(part)
}

func (r *Reader) read(h Header) (*Array, error) {
	data := make([]byte, h.Len()*h.Width)
	_, err := io.ReadFull(r.r, data)
	if err == nil && r.left == 0 {
		_, err = io.Copy(io.Discard, r.r) // an archive checks its sum at the end
	}
	if err != nil {
		return nil, fault.Inputf("%s is truncated or damaged: %v", r.name, err)
	}
	return newArray(h, data), nil
}

func readAll(r *Reader, err error) (*Array, error) {
	if err != nil {
		return nil, err
	}
	defer r.Close()
	r.left = 0
	return r.read(r.Header)
}

// ReadFile reads a .npy file.
func ReadFile(path string) (*Array, error) { return readAll(Open(path)) }

// Decode reads the bytes of a .npy file.
func Decode(data []byte) (*Array, error) {
	return readAll(NewReader("the array", io.NopCloser(bytes.NewReader(data)), int64(len(data))))
}

// Archive is an open .npz file.
type Archive struct {
	path string
	size int64
	zip  *zip.ReadCloser
}

// OpenArchive opens a .npz file, compressed or not.
func OpenArchive(path string) (*Archive, error) {
	info, err := os.Stat(path)
	if err != nil {
		return nil, fault.Input(err)
	}
	z, err := zip.OpenReader(path)
	if errors.Is(err, zip.ErrFormat) {
		return nil, fault.Inputf("%s is truncated, or is not a .npz file; write it with numpy.savez", path)
	}
	if err != nil {
		return nil, fault.Inputf("reading %s: %w", path, err)
	}
	return &Archive{path: path, size: info.Size(), zip: z}, nil
}

// Close closes the file.
func (a *Archive) Close() error { return a.zip.Close() }

// Names lists the arrays, in the order in which they were saved.
func (a *Archive) Names() []string {
	var names []string
	for _, f := range a.zip.File {
		if name, ok := strings.CutSuffix(f.Name, ".npy"); ok {
			names = append(names, name)
		}
	}
	return names
}

// Open opens one array.
func (a *Archive) Open(name string) (*Reader, error) {
	at := slices.IndexFunc(a.zip.File, func(f *zip.File) bool { return f.Name == name+".npy" })
	if at < 0 {
		return nil, fault.Inputf("%s has no array %s; it has [%s]", a.path, name, strings.Join(a.Names(), ", "))
	}
	f := a.zip.File[at]
	r, err := f.Open()
	if err != nil {
		return nil, fault.Inputf("reading %s in %s: %w", name, a.path, err)
	}
	size := min(f.CompressedSize64, uint64(a.size))
	if f.Method != zip.Store {
		size *= maxDeflateRatio
	}
	return NewReader(fmt.Sprintf("%s in %s", name, a.path), r, int64(min(size, f.UncompressedSize64)))
}

// Read reads one array.
func (a *Archive) Read(name string) (*Array, error) { return readAll(a.Open(name)) }

// SplitName parts a name such as all.npz:small into the file and the array in it. The array is
// empty if the name picks none.
func SplitName(name string) (path, array string) {
	const extension = ".npz"
	at := strings.LastIndex(name, extension+":")
	if at < 0 {
		return name, ""
	}
	if _, err := os.Stat(name); err == nil {
		return name, ""
	}
	return name[:at+len(extension)], name[at+len(extension)+1:]
}

// IsArrayFile reports whether a name is that of a .npy file, or IsArchive accepts it.
func IsArrayFile(path string) bool { return IsArchive(path) || hasExtension(path, ".npy") }

// IsArchive reports whether a name is that of a .npz file, or of an array in one.
func IsArchive(name string) bool {
	path, _ := SplitName(name)
	return hasExtension(path, ".npz")
}

func hasExtension(path, extension string) bool {
	return strings.EqualFold(filepath.Ext(path), extension)
}

// OpenNamed opens a user's array, and refuses one beyond the limits. It is a .npy file, or an array of
// a .npz file: the one that the path picks as FILE.npz:NAME, or the first of names that it has, or else
// its only one. At least one name must be given.
func OpenNamed(path string, names ...string) (*Reader, error) {
	r, err := openNamed(path, names)
	if err != nil || len(r.Shape) == 0 {
		return r, err
	}
	switch rowBytes := r.Len() / max(r.Shape[0], 1) * r.Width; {
	case r.Shape[0] > limit.Rows:
		return nil, r.refuse(limit.Rows, "rows")
	case len(r.Shape) == 2 && r.Shape[1] > limit.Columns:
		return nil, r.refuse(limit.Columns, "columns")
	case rowBytes > 8*limit.LineBytes:
		return nil, r.refuse(8*limit.LineBytes, "bytes in a row")
	case r.fortran && r.Len()*r.Width > limit.ArrayBytes:
		return nil, r.refuse(limit.ArrayBytes, "bytes in Fortran order; save numpy.ascontiguousarray of it")
	}
	return r, nil
}

// refuse closes the reader of an array that is too large.
func (r *Reader) refuse(most int, what string) error {
	_ = r.Close() // it was only read
	return fault.Inputf("%s has shape %s, which is beyond the limit of %d %s", r.name, FormatShape(r.Shape), most, what)
}

func openNamed(name string, names []string) (*Reader, error) {
	if !IsArchive(name) {
		return Open(name)
	}
	path, chosen := SplitName(name)
	a, err := OpenArchive(path)
	if err != nil {
		return nil, err
	}
	have := a.Names()
	switch at := slices.IndexFunc(names, func(n string) bool { return slices.Contains(have, n) }); {
	case chosen != "":
	case at >= 0:
		chosen = names[at]
	case len(have) == 1:
		chosen = have[0]
	case len(have) == 0:
		return nil, errors.Join(fault.Inputf("%s holds no array", path), a.Close())
	default:
		return nil, errors.Join(fault.Inputf("%s has no array %s, but has %s; choose one, as in %s:%s",
			path, names[0], strings.Join(have, ", "), filepath.Base(path), have[0]), a.Close())
	}
	r, err := a.Open(chosen)
	if err != nil {
		return nil, errors.Join(err, a.Close())
	}
	r.files = append(r.files, a)
	return r, nil
}

// ReadNamed reads the array that OpenNamed opens.
func ReadNamed(path string, names ...string) (*Array, error) {
	r, err := OpenNamed(path, names...)
	switch {
	case err != nil:
		return nil, err
	case r.Len() > limit.Cells:
		return nil, r.refuse(limit.Cells, "values")
	case r.Len()*r.Width > limit.ArrayBytes:
		return nil, r.refuse(limit.ArrayBytes, "bytes")
	}
	return readAll(r, nil)
}
