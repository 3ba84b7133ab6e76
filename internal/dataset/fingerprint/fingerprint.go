// Package fingerprint remembers what was learnt by reading files, for as long as their sizes and
// modification times stay the same.
package fingerprint

import (
	"bufio"
	"crypto/sha256"
	"encoding/gob"
	"encoding/hex"
	"encoding/json"
	"errors"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"time"
)

const (
	// version rises when the same files would give other facts than before.
	version = 1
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

// Stamp is the size and the modification time of each of some files.
type Stamp []int64

// StampOf looks at files, following links.
func StampOf(paths ...string) (Stamp, error) {
	var s Stamp
	for _, path := range paths {
		info, err := os.Stat(path)
		if err != nil {
			return nil, err
		}
		s = append(s, info.Size(), info.ModTime().UnixNano())
	}
	return s, nil
}

func (s Stamp) settled() bool {
	for i := 1; i < len(s); i += 2 {
		if time.Since(time.Unix(0, s[i])).Abs() < settleTime {
			return false
		}
	}
	return true
}

type entry[T any] struct {
	Stamp Stamp
	Facts T
}

// Cache holds facts of type T about files. It is safe for concurrent use. It only saves time, so
// it carries on without its file if that is damaged or cannot be written.
type Cache[T any] struct {
	path    string
	mu      sync.Mutex
	entries map[string]entry[T]
	changed bool
}

// Open loads the cache that the given values name, from the folder dir.
func Open[T any](dir string, name ...any) *Cache[T] {
	c := &Cache[T]{path: filepath.Join(dir, Of(version, name))}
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
// they are. The stamp is from before the files were read.
func (c *Cache[T]) Get(paths []string, read func() (T, error)) (T, Stamp, error) {
	stamp, err := StampOf(paths...)
	if err != nil {
		var none T
		return none, nil, err
	}
	key := paths[0]
	if len(paths) > 1 {
		key = Of(paths)
	}
	c.mu.Lock()
	known, found := c.entries[key]
	c.mu.Unlock()
	if found && slices.Equal(known.Stamp, stamp) {
		return known.Facts, stamp, nil
	}
	settled := stamp.settled()
	facts, err := read()
	if err == nil && settled {
		c.mu.Lock()
		c.entries[key], c.changed = entry[T]{stamp, facts}, true
		c.mu.Unlock()
	}
	return facts, stamp, err
}

// Save writes the cache if it has learnt anything.
func (c *Cache[T]) Save() {
	c.mu.Lock()
	defer c.mu.Unlock()
	if !c.changed || os.MkdirAll(filepath.Dir(c.path), 0o700) != nil {
		return
	}
	f, err := os.CreateTemp(filepath.Dir(c.path), "partial-")
	if err != nil {
		return
	}
	if errors.Join(gob.NewEncoder(f).Encode(c.entries), f.Close()) != nil || os.Rename(f.Name(), c.path) != nil {
		_ = os.Remove(f.Name())
	}
}
