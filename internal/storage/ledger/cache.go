package ledger

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"handoff/internal/storage"
)

// DefaultCacheBytes is the bound on a cache that was given none.
const DefaultCacheBytes = 20 << 30

// partialPrefix begins the name of a download in progress. Old ones are deleted, from a folder that
// may hold the user's own files too.
const partialPrefix = "handoff-partial-"

// Cache is a folder of local copies of a remote store's blobs. Processes may share it.
type Cache struct {
	Dir   string `json:"dir,omitempty"`   // default: under the user's cache folder
	Bytes int64  `json:"bytes,omitempty"` // the least recently used copies go beyond this
}

// WithDefaults fills in the settings that are zero.
func (c Cache) WithDefaults() Cache {
	if c.Dir == "" {
		c.Dir = filepath.Join(LocalDir(), "blobs")
	}
	c.Bytes = cmp.Or(c.Bytes, DefaultCacheBytes)
	return c
}

// LocalDir returns the folder for what Handoff keeps on this machine outside any store.
func LocalDir() string {
	if dir, err := os.UserCacheDir(); err == nil && os.MkdirAll(filepath.Join(dir, "handoff"), 0o700) == nil {
		return filepath.Join(dir, "handoff")
	}
	return filepath.Join(os.TempDir(), fmt.Sprintf("handoff-%d", os.Getuid()))
}

func (l *Ledger) isRemote() bool { return !filepath.IsAbs(l.Location()) }

// QueueDir returns the folder in which commands on this machine find the store's embedded queue.
func (l *Ledger) QueueDir(queueID string) string {
	if l.isRemote() {
		return filepath.Join(LocalDir(), "queues", queueID)
	}
	return l.Location()
}

// spool returns an empty file without a name. It lies in the store's directory or in the cache,
// because the system's temporary folder is often held in memory.
func (l *Ledger) spool() (*os.File, error) {
	dir, mode := filepath.Join(l.Location(), "tmp"), fs.FileMode(0o777)
	if l.isRemote() {
		dir, mode = l.cache.WithDefaults().Dir, 0o700
	}
	if err := os.MkdirAll(dir, mode); err != nil {
		return nil, err
	}
	f, err := os.CreateTemp(dir, partialPrefix)
	if err == nil {
		_ = os.Remove(f.Name()) // gc or trim clears up otherwise
	}
	return f, err
}

// openBlob returns the store's own file if it is a directory, and a copy in the cache otherwise.
func (l *Ledger) openBlob(ctx context.Context, blob storage.Blob, verified bool) (*os.File, error) {
	if !isKey(blob.Digest) {
		return nil, fmt.Errorf("its digest is %w", storage.ErrDamaged)
	}
	if !l.isRemote() {
		f, err := l.store.Reader(ctx, blob.Name())
		switch {
		case errors.Is(err, fs.ErrNotExist):
			return nil, fmt.Errorf("blob %.12s is %w", blob.Digest, storage.ErrMissing)
		case err != nil:
			return nil, err
		}
		return verify(f.(*os.File), blob, verified)
	}
	cache := l.cache.WithDefaults()
	file := filepath.Join(cache.Dir, blob.Digest)
	if f, err := os.Open(file); err == nil {
		if f, err = verify(f, blob, verified); err == nil {
			_ = os.Chtimes(file, time.Time{}, time.Now()) // only the order of eviction depends on it
			return f, nil
		}
	}
	cache.trim(cache.Bytes - blob.Size)
	f, err := cache.download(ctx, l.store, blob)
	if _, local := errors.AsType[*fs.PathError](err); local {
		cache.trim(0) // the disk may be smaller than the bound
		f, err = cache.download(ctx, l.store, blob)
	}
	return f, err
}

// verify closes the file unless it holds the blob, or is already known to.
func verify(f *os.File, blob storage.Blob, verified bool) (*os.File, error) {
	if verified {
		return f, nil
	}
	if err := blob.Verify(io.NewSectionReader(f, 0, blob.Size+1)); err != nil {
		_ = f.Close()
		return nil, err
	}
	return f, nil
}

func (c Cache) download(ctx context.Context, store *storage.Store, blob storage.Blob) (*os.File, error) {
	if err := os.MkdirAll(c.Dir, 0o700); err != nil {
		return nil, err
	}
	partial, err := os.CreateTemp(c.Dir, partialPrefix)
	if err != nil {
		return nil, err
	}
	defer os.Remove(partial.Name())
	if err := errors.Join(store.CopyBlob(ctx, partial, blob), partial.Close()); err != nil {
		return nil, err
	}
	// Open it first: once it has its name, another process may evict it.
	f, err := os.Open(partial.Name())
	if err == nil {
		_ = os.Rename(partial.Name(), filepath.Join(c.Dir, blob.Digest)) // failing costs only another download
	}
	return f, err
}

// trim evicts copies until the rest fit in bytes. Files that are open stay readable.
func (c Cache) trim(bytes int64) {
	entries, _ := os.ReadDir(c.Dir) // there may be no folder yet
	var copies []fs.FileInfo
	for _, entry := range entries {
		info, err := entry.Info()
		switch {
		case err != nil:
		case isKey(info.Name()):
			copies = append(copies, info)
		case strings.HasPrefix(info.Name(), partialPrefix) && time.Since(info.ModTime()) > time.Hour:
			_ = os.Remove(filepath.Join(c.Dir, info.Name()))
		}
	}
	slices.SortFunc(copies, func(a, b fs.FileInfo) int { return b.ModTime().Compare(a.ModTime()) })
	for _, info := range copies {
		if bytes -= info.Size(); bytes < 0 {
			_ = os.Remove(filepath.Join(c.Dir, info.Name()))
		}
	}
}
