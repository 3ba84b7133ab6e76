// Package storage keeps named objects and content-addressed blobs in a directory or an S3 bucket.
//
// An object appears whole or not at all. A missing one is reported as [fs.ErrNotExist].
package storage

import (
	"bytes"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"path"
	"slices"
	"strings"
	"time"

	"handoff/internal/fault"
)

// Object describes a stored object.
type Object struct {
	Name     string // slash-separated, relative to the store
	Size     int64
	Modified time.Time // by the store's clock
}

type backend interface {
	open(ctx context.Context, name string) (io.ReadCloser, error)
	write(ctx context.Context, name string, content *io.SectionReader, replace bool) error
	stat(ctx context.Context, name string) (Object, error)
	list(ctx context.Context, folder string) ([]Object, error)
	remove(ctx context.Context, name string) error
	place(ctx context.Context, name string) (string, error)
	warning(ctx context.Context) string
}

// Store is a directory or a prefix of an S3 bucket. Its methods may be called concurrently.
// Each makes one try: see [ErrUnavailable].
type Store struct {
	backend  backend
	location string
}

// Open opens the store at location: a directory, which the first write creates, or
// s3://bucket/prefix. For S3 it reads the AWS_ variables and profiles, and checks within a few
// seconds that the bucket can be reached with them.
func Open(ctx context.Context, location string) (*Store, error) {
	if _, err := readTimeout(); err != nil {
		return nil, err
	}
	if strings.HasPrefix(location, "s3://") {
		return openS3(ctx, location)
	}
	if scheme, _, ok := strings.Cut(location, "://"); ok {
		return nil, fault.Inputf("a store is a directory or s3://bucket/prefix, not a %s:// address", scheme)
	}
	return openDir(location)
}

// Location returns a form of the store's location that holds in any working directory.
func (s *Store) Location() string { return s.location }

// Reader returns an object's content. On a directory store it is an [*os.File].
func (s *Store) Reader(ctx context.Context, name string) (r io.ReadCloser, err error) {
	err = do(ctx, "reading", name, func() error {
		r, err = s.backend.open(ctx, name)
		return err
	})
	return r, err
}

// Get returns a whole object.
func (s *Store) Get(ctx context.Context, name string) ([]byte, error) {
	r, err := s.Reader(ctx, name)
	if err != nil {
		return nil, err
	}
	defer r.Close()
	data, err := io.ReadAll(r)
	if err != nil {
		return nil, fmt.Errorf("reading %s: %w", name, err)
	}
	return data, nil
}

// Put writes an object, replacing any of that name.
func (s *Store) Put(ctx context.Context, name string, data []byte) error {
	return s.PutFrom(ctx, name, bytes.NewReader(data), int64(len(data)))
}

// PutFrom is Put for the first size bytes of content, such as a file.
func (s *Store) PutFrom(ctx context.Context, name string, content io.ReaderAt, size int64) error {
	return do(ctx, "writing", name, func() error { return s.backend.write(ctx, name, io.NewSectionReader(content, 0, size), true) })
}

// Create writes an object only if there is none of that name, and otherwise returns
// [fs.ErrExist]. Of several racing calls exactly one succeeds.
func (s *Store) Create(ctx context.Context, name string, data []byte) error {
	content := io.NewSectionReader(bytes.NewReader(data), 0, int64(len(data)))
	return do(ctx, "creating", name, func() error { return s.backend.write(ctx, name, content, false) })
}

// Stat describes an object.
func (s *Store) Stat(ctx context.Context, name string) (object Object, err error) {
	err = do(ctx, "looking up", name, func() error {
		object, err = s.backend.stat(ctx, name)
		return err
	})
	return object, err
}

// List describes every object below a folder, such as "sweeps", sorted by name.
func (s *Store) List(ctx context.Context, folder string) (objects []Object, err error) {
	err = do(ctx, "listing", folder, func() error {
		objects, err = s.backend.list(ctx, folder)
		return err
	})
	slices.SortFunc(objects, func(a, b Object) int { return strings.Compare(a.Name, b.Name) })
	return objects, err
}

// Delete removes an object. Removing a missing one is no error.
func (s *Store) Delete(ctx context.Context, name string) error {
	return do(ctx, "deleting", name, func() error { return s.backend.remove(ctx, name) })
}

// CheckWrites tests Create under a scratch name, which it removes. Some servers and proxies ignore the condition.
func (s *Store) CheckWrites(ctx context.Context) error {
	scratch := "tmp/" + rand.Text()
	if err := s.Create(ctx, scratch, []byte("1")); errors.Is(err, fs.ErrExist) {
		return fmt.Errorf("the server of %s refuses conditional writes (If-None-Match), which Handoff needs", s.location)
	} else if err != nil {
		return err
	}
	err := s.Create(ctx, scratch, []byte("2"))
	_ = s.Delete(ctx, scratch) // gc clears up otherwise
	switch {
	case err == nil:
		return fmt.Errorf("the server of %s ignores conditional writes (If-None-Match), which Handoff needs; "+
			"a proxy on the way may drop that header", s.location)
	case errors.Is(err, fs.ErrExist):
		return nil
	}
	return err
}

// Place identifies where an object that is never rewritten lies. It is the same on every machine
// that uses the store, by whatever path or address, and differs in a copy of the store.
func (s *Store) Place(ctx context.Context, name string) (place string, err error) {
	err = do(ctx, "looking up", name, func() error {
		place, err = s.backend.place(ctx, name)
		return err
	})
	return place, err
}

// Warning says what the writes so far have shown to be wrong with the store's settings, if anything.
func (s *Store) Warning(ctx context.Context) string { return s.backend.warning(ctx) }

// do runs one operation on a name that cannot lead out of the store.
func do(ctx context.Context, doing, name string, operation func() error) error {
	if !fs.ValidPath(name) || path.Base(name) == "." {
		return fmt.Errorf("%s %q: %w", doing, name, fs.ErrInvalid)
	}
	err := ctx.Err()
	if err == nil {
		err = operation()
	}
	if err != nil {
		return fmt.Errorf("%s %s: %w", doing, name, err)
	}
	return nil
}
