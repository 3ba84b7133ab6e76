// Package fingerprint remembers what was learnt by reading files, for as long as the file system
// shows no sign that they have changed.
package fingerprint

import (
	"bufio"
	"bytes"
	"crypto/sha256"
	"encoding/gob"
	"encoding/hex"
	"encoding/json"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"time"

	"github.com/google/renameio/v2"
	"golang.org/x/sys/unix"
)

const (
	// version rises when the same files would give other facts than before.
	version = 2
	// settleTime is how old a file must be to be remembered. A newer one could change again
	// within the resolution of its file system's clock.
	settleTime = 2 * time.Second
)

// Of returns the SHA-256 of some values in their JSON form, in hexadecimal.
func Of(values ...any) string {
	h := sha256.New()
	if err := json.NewEncoder(h).Encode(values); err != nil {
		panic("fingerprint: " + err.Error()) // callers pass plain, finite data
	}
	return hex.EncodeToString(h.Sum(nil))
}

// Stamp is the state of each of some files.
type Stamp []state

// state tells a file from its earlier content. Archives and cp -p set the modification time, but no
// program can set the time of the last change, and a file that is moved into place has another inode.
type state struct {
	Size, Modified, Changed int64
	Inode                   uint64
}

// StampOf looks at files, following links.
func StampOf(paths ...string) (Stamp, error) {
	var s Stamp
	for _, path := range paths {
		var info unix.Stat_t
		err := unix.Stat(path, &info)
		for err == unix.EINTR { //nolint:errorlint // a bare errno; network file systems give it
			err = unix.Stat(path, &info)
		}
		if err != nil {
			return nil, &fs.PathError{Op: "stat", Path: path, Err: err}
		}
		s = append(s, state{Size: info.Size, Modified: info.Mtim.Nano(), Changed: info.Ctim.Nano(), Inode: info.Ino})
	}
	return s, nil
}

func (s Stamp) settledAt(now time.Time) bool {
	recent := func(nanoseconds int64) bool { return now.Sub(time.Unix(0, nanoseconds)).Abs() < settleTime }
	return !slices.ContainsFunc(s, func(f state) bool { return recent(f.Modified) || recent(f.Changed) })
}

type entry[T any] struct {
	Stamp Stamp
	Facts T
}

// Cache holds facts of type T about files. It is safe for concurrent use. It only saves time, so
// it carries on without its file if that is damaged or cannot be written.
type Cache[T any] struct {
	path    string
	now     func() time.Time
	mu      sync.Mutex
	entries map[string]entry[T]
	changed bool
}

// Open loads the cache that the given values name, from the folder dir.
func Open[T any](dir string, name ...any) *Cache[T] {
	c := &Cache[T]{path: filepath.Join(dir, Of(version, name)), now: time.Now}
	if f, err := os.Open(c.path); err == nil {
		defer f.Close()
		if gob.NewDecoder(bufio.NewReader(f)).Decode(&c.entries) == nil && c.entries != nil {
			return c
		}
	}
	c.entries = map[string]entry[T]{}
	return c
}

// Get returns the facts about some files, and calls read unless it has them for the files as
// they are.
func (c *Cache[T]) Get(paths []string, read func() (T, error)) (T, error) {
	stamp, err := StampOf(paths...)
	if err != nil {
		var none T
		return none, err
	}
	key := paths[0]
	if len(paths) > 1 {
		key = Of(paths)
	}
	c.mu.Lock()
	known, found := c.entries[key]
	c.mu.Unlock()
	if found && slices.Equal(known.Stamp, stamp) {
		return known.Facts, nil
	}
	settled := stamp.settledAt(c.now())
	facts, err := read()
	if err == nil && settled {
		c.mu.Lock()
		c.entries[key], c.changed = entry[T]{stamp, facts}, true
		c.mu.Unlock()
	}
	return facts, err
}

// Save writes the cache if it has learnt anything.
func (c *Cache[T]) Save() {
	c.mu.Lock()
	defer c.mu.Unlock()
	if !c.changed || os.MkdirAll(filepath.Dir(c.path), 0o700) != nil {
		return
	}
	var data bytes.Buffer
	if gob.NewEncoder(&data).Encode(c.entries) == nil {
		_ = renameio.WriteFile(c.path, data.Bytes(), 0o600, renameio.WithTempDir(filepath.Dir(c.path)))
	}
}

// Forget deletes the cache's file. It is for when a file's content proves the facts wrong, as it can
// on a file system that keeps no true times.
func (c *Cache[T]) Forget() { _ = os.Remove(c.path) }
